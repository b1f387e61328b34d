"""What models are made of. The built-in models use nothing else.

- For a free energy typed by hand: `root`, `prox`, `envelope`, `Potential`, `kinks` and
  `smooth_unless`.
- For a `Network`: subclass `Prior`, `Channel`, `Loss`, `Architecture` or `Ansatz`. A `Composition`
  puts them together.
- For a class of models of your own: `Family`, `formula_of`, `choose`, and a `Sampler`.
"""

from jaxrs._numerics.derivatives import smooth_unless
from jaxrs._numerics.kinks import kinks
from jaxrs._numerics.scalar import root
from jaxrs._problem.family import Family
from jaxrs._problem.formulas import choose, formula_of
from jaxrs._problem.sampling import Plan, Sampler
from jaxrs.parts._composition import Composition
from jaxrs.parts._potential import Potential, envelope, prox
from jaxrs.parts._protocols import Ansatz, Architecture, Channel, Level, Loss, Prior

__all__ = [
    "Ansatz",
    "Architecture",
    "Channel",
    "Composition",
    "Family",
    "Level",
    "Loss",
    "Plan",
    "Potential",
    "Prior",
    "Sampler",
    "choose",
    "envelope",
    "formula_of",
    "kinks",
    "prox",
    "root",
    "smooth_unless",
]
