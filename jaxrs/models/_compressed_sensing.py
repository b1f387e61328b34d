"""Bayes-optimal compressed sensing, after Krzakala, Mézard, Sausset, Sun and Zdeborová (2012).

With V the mean squared error and Δ the noise, the entropy of the measurements is

    βf = (α/2) ln[2πe (V + Δ)] + I(w; √q̂ w + z) − V q̂/2,

where I is the mutual information of one weight and an observation of it with standard noise z.
"""

from jaxrs.models._network import Network


class CompressedSensing(Network):
    """Bayes-optimal recovery of a sparse signal from αN noisy linear measurements.

    A fraction `density` of the weights is standard normal, and the rest are 0. Each measurement has
    Gaussian noise of variance `noise`. The output `mse` is the squared error of one component.
    """

    _NAMED_BY = ""

    def __init__(self) -> None:
        super().__init__("gauss_bernoulli", "linear", setting="bayes")
