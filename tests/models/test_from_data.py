"""Predictions of ridge regression against real fits."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

import jaxrs
from jaxrs.models import LinearStudent
from tests.examples import close

X, Y = load_diabetes(return_X_y=True, as_frame=True)


def predicted(X, y, rows, ridge):
    columns = np.shape(X)[1]
    model = LinearStudent.from_data(X, y)
    return jaxrs.solve(model, alpha=rows / columns, weight_decay=ridge / columns)["test_mse"]


def scaled(name):
    if name == "diabetes":
        return scale(X), scale(Y)
    digits = load_digits()
    pixels = scale(digits.data, with_std=False)
    return pixels / pixels.std(), scale(1.0 * (digits.target % 2))


@pytest.mark.parametrize("name", ["diabetes", "digits"])
@pytest.mark.parametrize(("alpha", "decay"), [(0.5, 0.1), (0.5, 1), (1, 0.1), (2, 0.1), (8, 1)])
def test_real_fits(name, alpha, decay):
    inputs, labels = scaled(name)
    columns, random = inputs.shape[1], np.random.default_rng(0)
    rows = random.integers(
        len(inputs), size=(400 if name == "digits" else 4000, int(alpha * columns))
    )
    chosen, ridge = inputs[rows], decay * columns
    weights = np.linalg.solve(
        chosen.mT @ chosen + ridge * np.eye(columns), chosen.mT @ labels[rows, None]
    )[..., 0]
    theirs = Ridge(alpha=ridge, fit_intercept=False).fit(chosen[0], labels[rows[0]])
    close(weights[0], theirs.coef_)
    real = np.mean((weights @ inputs.T - labels) ** 2)
    close(predicted(inputs, labels, rows.shape[1], ridge), real, rtol=0.05)


def test_many_rows_leave_the_residual_of_least_squares():
    residual = Y - Ridge(alpha=1e-12).fit(X, Y).predict(X)
    close(predicted(X + 100, Y, 1e12, 0), np.mean(residual**2))


@pytest.mark.parametrize(("rows", "ridge"), [(4, 0), (20, 0), (20, 0.01)])
def test_constant_and_collinear_columns_add_nothing(rows, ridge):
    """Splitting a column into two of 1/√2 its size changes no ridge fit."""
    few = X.iloc[:, :8]
    padded = few.assign(constant=0.1, age=few["age"] / np.sqrt(2), twin=few["age"] / np.sqrt(2))
    zeros = few.assign(one=0, other=0)
    close(predicted(padded, Y, rows, ridge), predicted(zeros, Y, rows, ridge))


def test_columns_lost_in_rounding_give_a_warning():
    with pytest.warns(UserWarning, match="9 are lost in the rounding"):
        LinearStudent.from_data(X.assign(age=1e17 * X["age"]), Y)


def test_few_rows_give_a_warning():
    with pytest.warns(UserWarning, match="only 30 rows for 10"):
        LinearStudent.from_data(X[:30], Y[:30])


@pytest.mark.parametrize(
    ("inputs", "labels", "error", "message"),
    [
        (
            X.assign(bmi=X["bmi"].where(X.index != 7)),
            Y,
            ValueError,
            "X has 1 NaN.*row 7, column 'bmi'",
        ),
        (
            X.assign(site="north"),
            Y,
            TypeError,
            "X must hold real numbers.*column 'site' is 'north'",
        ),
        (X, pd.array([None, *Y[1:]], "Float64"), ValueError, "y has 1 NaN.*row 0"),
        (X, Y.astype(str), TypeError, "y must hold real numbers"),
        (X, Y[:-1], ValueError, "y must hold one number for each of the 442"),
        (X, Y[::-1], ValueError, "different indices"),
        (X["age"], Y, ValueError, "X must have a row for each example"),
        (X, 0 * Y + 0.1, ValueError, "y is constant"),
        ([[1, 2], [3]], [1, 2], ValueError, "X must be a regular array"),
    ],
)
def test_bad_data_are_named(inputs, labels, error, message):
    with pytest.raises(error, match=message):
        LinearStudent.from_data(inputs, labels)
