"""What models are made of. The built-in models use nothing else.

- For a free energy typed by hand: `root`, `prox`, `envelope`, `Potential`, `kinks` and
  `smooth_unless`.
- For matrices of overlaps and spectra of features: `sqrtm`, `logdet`, `bivariate_H`,
  `log_bivariate_H` and `Spectrum`.
- For many steps of symmetry breaking: `parisi` for a site's term, and `spin_glass` for a model.
- For a `Network`: subclass `Prior`, `Channel`, `Loss`, `Architecture` or `Ansatz`. A `Composition`
  puts them together.
- For a class of models of your own: `Family`, `formula_of`, `choose`, and a `Sampler`.
"""

from jaxrs._numerics.bivariate import bivariate_H, log_bivariate_H
from jaxrs._numerics.derivatives import smooth_unless
from jaxrs._numerics.kinks import kinks
from jaxrs._numerics.matrices import logdet, sqrtm
from jaxrs._numerics.scalar import root
from jaxrs._problem.family import Family
from jaxrs._problem.formulas import choose, formula_of
from jaxrs._problem.sampling import Plan, Sampler
from jaxrs.parts._composition import Composition
from jaxrs.parts._parisi.recursion import parisi
from jaxrs.parts._potential import Potential, envelope, prox
from jaxrs.parts._protocols import Ansatz, Architecture, Channel, Level, Loss, Prior
from jaxrs.parts._spectra import Spectrum
from jaxrs.parts._spin_glass import spin_glass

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
    "Spectrum",
    "bivariate_H",
    "choose",
    "envelope",
    "formula_of",
    "kinks",
    "log_bivariate_H",
    "logdet",
    "parisi",
    "prox",
    "root",
    "smooth_unless",
    "spin_glass",
    "sqrtm",
]
