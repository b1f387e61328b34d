"""Means, standard errors and verdicts from samples; and their limit of infinite size."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from jaxrs._problem.options import check_count
from jaxrs._problem.status import Status

STDERR, USED, DISAGREEMENT = "_stderr", "_used", "disagreement"

VERDICTS = ("ok", "status", DISAGREEMENT)
"""What a sampler may return besides its outputs."""

# Bounds on the disagreement of independent starts, which is relative.
_NEGLIGIBLE = 0.005  # A mean below this passes, however well it is known.
_LARGE = 0.05  # One above this fails, however poorly.
_STUCK = 0.2  # So does one sample above this.
_SIGNIFICANT = 4  # Standard errors.


def summarise(drawn: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The mean and the standard error of each output of one point, and its `status`."""
    outputs = {k: v for k, v in drawn.items() if k not in VERDICTS and not k.endswith(USED)}
    status = _status(drawn, outputs)
    summary: dict[str, Any] = {"status": status}
    for name, values in outputs.items():
        mean, error = _mean(values if status == Status.OK else np.nan * values)
        summary |= {name: mean, name + STDERR: error}
    if DISAGREEMENT in drawn:
        summary[DISAGREEMENT] = np.abs(_mean(drawn[DISAGREEMENT])[0]).max()
    return summary | {name: values[0] for name, values in drawn.items() if name.endswith(USED)}


def _mean(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(invalid="ignore", over="ignore"):
        return values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(values))


def _status(drawn: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray]) -> Status:
    """One failure flags the point, since the samples that succeed are no fair choice."""
    if "status" in drawn and drawn["status"].any():
        code = drawn["status"][drawn["status"] != 0][0]
        return Status(int(code)) if code in list(Status) else Status.NOT_CONVERGED
    if "ok" in drawn and not (drawn["ok"] == 1).all():
        return Status.NOT_CONVERGED
    gaps = drawn.get(DISAGREEMENT, np.zeros(2))
    lacking = [np.isnan(values) for values in outputs.values()]
    spoilt = any((x.any(axis=0) != x.all(axis=0)).any() for x in lacking)
    if spoilt or all(x.all() for x in lacking) or not np.isfinite(gaps).all():
        return Status.NOT_FINITE
    mean, error = _mean(gaps)
    allowed = np.minimum(_NEGLIGIBLE + _SIGNIFICANT * error, _LARGE)
    apart = (np.abs(mean) > allowed).any() or (np.abs(gaps) > _STUCK).any()
    return Status.NOT_EQUILIBRATED if apart else Status.OK


def extrapolate(runs: xr.Dataset, /, *, degree: int = 1, power: float = 1.0) -> xr.Dataset:
    """The limit N → ∞ of a simulation at several sizes.

    Each output is fitted by a polynomial in 1/N, with the weights that its standard errors give.
    Where the sizes scatter about the fit by more than those allow, the error of the limit is
    widened by √(χ²/degrees of freedom). An output that some sizes lack is fitted to the rest.

    Args:
        runs: From `simulate`, with more sizes than `degree`. Take two more to test the fit.
        degree: Of the polynomial.
        power: The fit is in 1/N to this power. The energy of the SK model needs 2/3.

    Returns:
        The same variables with no `size`. A point that is flagged at any size stays flagged:
        leave such a size out with `runs.sel`.
    """
    if not isinstance(runs, xr.Dataset) or "size" not in runs.coords or "status" not in runs:
        raise TypeError(f"extrapolate takes the Dataset that simulate returns, not {runs!r:.60}")
    check_count("degree", degree, 0)
    if not 0 < power < np.inf:
        raise ValueError(f"power must be a positive number, such as 2/3, not {power!r}")
    if "size" not in runs.dims or len(np.unique(runs["size"])) <= degree:
        raise ValueError(
            f"a fit of degree {degree} in 1/N needs at least {degree + 1} different sizes, and "
            f"this simulation has {len(np.unique(runs['size']))}: give simulate a list of them"
        )
    result = runs.drop_dims("size")
    status, sizes = runs["status"].max("size", keep_attrs=True), runs["size"].values
    for name in [str(x) for x in runs.data_vars if f"{x}{STDERR}" in runs]:
        fitted = xr.apply_ufunc(
            lambda means, errors: _limit((sizes.min() / sizes) ** power, means, errors, degree),
            runs[name],
            runs[name + STDERR],
            input_core_dims=[["size"]] * 2,
            output_core_dims=[[]] * 2,
            vectorize=True,
            keep_attrs=True,
        )
        result[name], result[name + STDERR] = (x.where(status == Status.OK) for x in fitted)
    result["ok"], result["status"] = runs["ok"].all("size"), status
    return result.assign_attrs(
        sizes=sizes, degree=degree, **({} if power == 1 else {"power": power})
    )


def _limit(
    x: np.ndarray, means: np.ndarray, errors: np.ndarray, degree: int
) -> tuple[float, float]:
    if np.isinf(means[0]) and (means == means[0]).all():
        return means[0], np.nan
    known = np.isfinite(means + errors)
    if len(np.unique(x[known])) <= degree:
        return np.nan, np.nan
    x, means, errors = x[known], means[known], errors[known]
    # A size at which all the samples happened to agree must not outweigh the others.
    scale = np.where(errors > 0, errors, errors[errors > 0].min() if errors.any() else 1)
    design = np.vander(x, degree + 1, increasing=True) / scale[:, None]
    inverse = np.linalg.pinv(design)
    coefficients = inverse @ (means / scale)
    misfit = np.sum((design @ coefficients - means / scale) ** 2) / max(len(x) - degree - 1, 1)
    return coefficients[0], np.linalg.norm(inverse[0]) * np.sqrt(max(misfit, errors.any()))
