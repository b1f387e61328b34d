"""Time the models of features, mixtures and committees, beside a plain NumPy iteration.

Each baseline is the damped iteration of saddle equations that were derived by hand. It solves a few
random points of the grid, from a fixed start, on one core.
"""

import argparse

import numpy as np
from scipy.special import expit, ndtr, owens_t

import jaxrs
from experiments.benchmarks.boxes import seconds
from jaxrs import models

Z = np.linspace(-8, 8, 161)
DZ = np.exp(-(Z**2) / 2) / np.exp(-(Z**2) / 2).sum()


def density(x):
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


def iterated(update, start):
    """The fixed point, to about 1e-8."""
    x = np.array(start, float)
    for _ in range(100_000):
        new = np.array(update(*x))
        if (np.abs(new - x) < 1e-10 * (np.abs(x) + 1e-2)).all():
            return new
        x = (x + new) / 2
    raise RuntimeError("the baseline has not converged")


def logistic_pull(x, response):
    """Minus the slope of the envelope of ln(1 + e⁻ˣ), and its curvature."""
    p = np.clip(0, x, x + response)
    for _ in range(100):
        pull = expit(-p)
        step = (p - x - response * pull) / (1 + response * pull * (1 - pull))
        if np.abs(step).max() < 1e-11:
            break
        p = p - step
    return pull, pull * (1 - pull) / (1 + response * pull * (1 - pull))


def features(loss, alpha, weight_decay, ratio, noise):
    linear, rest = 2 / np.pi, 1 - 2 / np.pi

    def update(R, Q, response):
        if loss == "square":
            R_hat = response_hat = alpha / (1 + response)
            Q_hat = alpha * (1 + noise + Q - 2 * R) / (1 + response) ** 2
        else:
            unseen = np.sqrt(1 + noise - R**2 / Q)
            x = R / np.sqrt(Q) * Z / unseen
            pull, curvature = logistic_pull(np.sqrt(Q) * Z, response)
            R_hat = 2 * alpha * DZ @ (density(x) * pull) / unseen
            Q_hat, response_hat = 2 * alpha * (DZ * ndtr(x)) @ np.transpose([pull**2, curvature])
        a, c = response_hat * linear, 1 / ratio
        s = (weight_decay + response_hat * rest) / a
        root = np.sqrt((s + 1 - c) ** 2 + 4 * c * s)
        g = 2 / (s + 1 - c + root)  # The mean of 1/(x + s), and next that of its square.
        h = g * (c * g + 1) / root
        x1, x2, xx = 1 - s * g, g - s * h, 1 - 2 * s * g + s**2 * h
        signal = R_hat**2 * c * linear * (linear * xx + rest * x2)
        spread = Q_hat * (linear**2 * xx + 2 * linear * rest * x2 + rest**2 * h)
        return R_hat * c * linear * x1 / a, (signal + spread) / a**2, (linear * x1 + rest * g) / a

    R, Q, _ = iterated(update, (0.1, 0.5, 1))
    return (1 + Q - 2 * R) / 2 if loss == "square" else np.arccos(R / np.sqrt(Q)) / np.pi


def mixture(alpha, weight_decay, balance, noise):
    shares, labels = np.array([balance, 1 - balance]), np.array([1.0, -1.0])

    def update(R, Q, response, bias):
        margins = (R + labels * bias)[:, None] + np.sqrt(noise * Q) * Z
        pull, curvature = logistic_pull(margins, noise * response)
        R_hat, Q_hat, response_hat = (
            alpha * shares @ x @ DZ for x in (pull, noise * pull**2, noise * curvature)
        )
        response = 1 / (weight_decay + response_hat)
        bias += (shares * labels) @ pull @ DZ / (shares @ curvature @ DZ)
        return R_hat * response, (R_hat**2 + Q_hat) * response**2, response, bias

    R, Q, _, bias = iterated(update, (0.1, 0.5, 1, 0))
    return shares @ ndtr(-(R + labels * bias) / np.sqrt(noise * Q))


def committee(alpha):
    """It gives the eigenvalue of the mean. Owen's T function gives the bivariate probabilities."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(64)
    u, v, weights = nodes[:, None], nodes + 1e-9, np.outer(weights, weights) / (2 * np.pi)

    def update(mean, difference):
        total = 2 - mean - difference
        rho, along = (difference - mean) / total, np.sqrt([mean / total, difference / total])
        h, k, spread = along[0] * u + along[1] * v, along[0] * u - along[1] * v, np.sqrt(1 - rho**2)
        given_h, given_k = (k - rho * h) / spread, (h - rho * k) / spread
        plus = (
            (ndtr(h) + ndtr(k) - (h * k < 0)) / 2
            - owens_t(h, given_h / h)
            - owens_t(k, given_k / k)
        )
        chances = plus, ndtr(h) + ndtr(k) - 2 * plus
        of_plus = np.array([density(h) * ndtr(given_h), density(k) * ndtr(given_k)])
        slopes = of_plus, np.array([density(h), density(k)]) - 2 * of_plus
        hats = [
            sum(
                count * np.sum(weights * (slope[0] + sign * slope[1]) ** 2 / (abs(chance) + 1e-15))
                for count, slope, chance in zip((2, 1), slopes, chances, strict=True)
            )
            * alpha
            / total
            for sign in (1, -1)
        ]
        return [hat / (1 + hat) for hat in hats]

    return iterated(update, (0.3, 0.1))[0]


def plane(count, **fixed):
    return {
        "alpha": np.linspace(0.2, 5, count),
        "weight_decay": np.geomspace(1e-2, 1, count),
        **fixed,
    }


# The model, its grid, the baseline, and the output that they share.
BOXES = {
    "features, square": (
        models.RandomFeatures,
        plane(1000, ratio=0.3, noise=0.25),
        lambda **point: features("square", **point),
        "gen_error",
    ),
    "features, logistic": (
        lambda: models.RandomFeatures("sign", "logistic"),
        plane(200, ratio=0.3, noise=0),
        lambda **point: features("logistic", **point),
        "gen_error",
    ),
    "mixture, logistic": (
        lambda: models.GaussianMixture("logistic"),
        plane(200, balance=0.3, noise=1),
        mixture,
        "gen_error",
    ),
    "committee": (models.Committee, {"alpha": np.linspace(0.1, 5, 10_000)}, committee, "q_mean"),
}


def box(title, count=10, turns=5):
    """The sweep and the baseline take turns, since a machine's speed drifts."""
    build, grid, baseline, output = BOXES[title]
    model, options = build(), jaxrs.Options(progress=False, outputs=[output])
    first, _ = seconds(lambda: jaxrs.sweep(model, **grid, options=options))
    random, rows = np.random.default_rng(0), []

    def turn():
        sweeping, result = seconds(lambda: jaxrs.sweep(model, **grid, options=options))
        values = result[output]
        chosen = [values[tuple(random.integers(values.shape))] for _ in range(count)]
        points = [{name: float(one[name]) for name in grid} for one in chosen]
        iterating, theirs = seconds(lambda: [baseline(**point) for point in points])
        miss = np.abs(np.array(chosen) / theirs - 1).max()
        rows.append((sweeping / values.size, iterating / count, miss))
        return result["ok"]

    ok = [turn() for _ in range(turns)][-1]
    ours, theirs, misses = np.transpose(rows)
    ratios = theirs / ours
    print(
        f"{title:<20}{np.median(ours) * 1e6:8.1f} µs a point, against "
        f"{np.median(theirs) * 1e3:.1f} ms: {np.median(ratios):,.0f} times, "
        f"from {ratios.min():.0f} to {ratios.max():.0f}. First call {first:.0f} s. "
        f"{int(ok.sum()):,} of {ok.size:,} ok. Largest difference {misses.max():.0e}",
        flush=True,
    )


def calls():
    soft, hard = models.SoftCommittee(5), models.Committee(2)
    jobs = {
        "trace of two sign units, α from 1 to 4": lambda: jaxrs.trace(hard, alpha=(1, 4)),
        "solve of five soft units, load 46": lambda: jaxrs.solve(soft, load=46),
    }
    for title, job in jobs.items():
        first, later = seconds(job)[0], np.median([seconds(job)[0] for _ in range(3)])
        print(f"{title}: {later:.2f} s. First call {first:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("titles", nargs="*", help=f"among {', '.join(BOXES)}, and calls")
    for chosen in parser.parse_args().titles or [*BOXES, "calls"]:
        calls() if chosen == "calls" else box(chosen)
