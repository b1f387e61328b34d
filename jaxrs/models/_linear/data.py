"""A data set as a teacher: its principal components, its least-squares rule and the residual."""

import decimal
import numbers
import warnings
from typing import Any

import numpy as np
import pandas as pd

_ROWS_A_COLUMN = 10  # With fewer, the residual of least squares is over a tenth too small.


def parameters_of(X: Any, y: Any) -> dict[str, Any]:
    """The blocks and the noise under which a Gaussian problem has the data's second moments."""
    inputs, labels = _numbers("X", X), _numbers("y", y)
    if inputs.ndim != 2 or not inputs.shape[1]:
        raise ValueError(f"X must have a row for each example, not shape {inputs.shape}")
    rows, columns = inputs.shape
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"y must hold one number for each of the {rows} rows of X: {labels.shape}")
    tables = all(isinstance(given, pd.DataFrame | pd.Series) for given in (X, y))
    if tables and not X.index.equals(y.index):
        raise ValueError("X and y have different indices: align them, or pass y.to_numpy()")
    if rows < 2:
        raise ValueError(f"X needs at least 2 rows, not {rows}")
    inputs, labels = _centred("X", inputs), _centred("y", labels.ravel())

    # Zero rows complete the basis where there are fewer examples than columns.
    table = np.pad(np.column_stack([inputs, labels]), ((0, max(columns + 1 - rows, 0)), (0, 0)))
    triangle: Any = np.linalg.qr(table / np.sqrt(rows), mode="r")
    left, spreads, _ = np.linalg.svd(triangle[:columns, :columns])
    parts = left.T @ triangle[:columns, columns]
    rounding = max(rows, columns) * np.finfo(float).eps
    live = spreads > rounding * spreads[0]
    lengths = np.linalg.norm(triangle[:, :columns], axis=0)
    levelled = triangle[:, :columns] / np.where(lengths > 0, lengths, 1)
    if lost := max(np.linalg.matrix_rank(levelled, rtol=1e3 * rounding) - live.sum(), 0):
        warnings.warn(
            f"the columns of X differ so much in size that {lost} are lost in the rounding of the "
            "largest, and count as constant: scale them",
            UserWarning,
            stacklevel=3,
        )
    signal = np.sum(parts[live] ** 2)
    residual = np.sum(parts[~live] ** 2) + triangle[columns, columns] ** 2
    if signal <= 1e-28 * residual:
        raise ValueError("y is uncorrelated with every column of X, so there is no rule to learn")
    if rows < _ROWS_A_COLUMN * live.sum():
        warnings.warn(
            f"X has only {rows} rows for {live.sum()} independent columns. Least squares then fits "
            "noise, so the error on new data is underestimated, and the best penalty too",
            UserWarning,
            stacklevel=3,
        )
    return {
        "input_variance": np.where(live, spreads**2, 0),
        "teacher_variance": np.where(live, columns * (parts / np.where(live, spreads, 1)) ** 2, 0),
        "noise": float(residual / signal),
    }


def _centred(name: str, values: np.ndarray) -> np.ndarray:
    varies = np.ptp(values, axis=0) > 0
    if not varies.any():
        raise ValueError(f"{name} is constant, so there is no rule to learn")
    values = values - values[0]  # Exactly, for a large offset.
    return values - values.mean(axis=0)


def _numbers(name: str, given: Any) -> np.ndarray:
    if hasattr(given, "toarray"):
        given = given.toarray()
    try:
        array = np.asarray(given)
    except ValueError:
        raise ValueError(f"{name} must be a regular array: its rows differ in length") from None
    if not array.ndim:
        raise TypeError(f"{name} must be an array or a DataFrame, not {given!r:.60}")
    headings = given.columns if isinstance(given, pd.DataFrame) else None

    def place(index: Any) -> str:
        if len(index) != 2:
            return f"row {index[0]}"
        return (
            f"row {index[0]}, column {index[1] if headings is None else repr(headings[index[1]])}"
        )

    missing = np.asarray(pd.isna(array)) | np.ma.getmaskarray(given if np.ma.isMA(given) else array)
    if array.dtype.kind not in "biuf":
        for index in map(tuple, np.argwhere(~missing)):
            if not isinstance(array[index], numbers.Real | decimal.Decimal | np.bool_):
                shown = repr(np.asarray(array[index]).item())
                raise TypeError(f"{name} must hold real numbers, but {place(index)} is {shown}")
    values = np.where(missing, np.nan, array).astype(float)
    if len(bad := np.argwhere(~np.isfinite(values))):
        raise ValueError(
            f"{name} has {len(bad)} NaN or infinite values, the first at {place(bad[0])}: "
            "drop or fill them"
        )
    return values
