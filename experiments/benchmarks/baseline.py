"""The speed baseline: the RS binary perceptron solved the usual way.

Saddle equations derived by hand, `scipy.integrate.quad` for each integral, and damped fixed-point
iteration, one parameter point at a time. It shares no code with jaxrs, so the benchmark also
checks the two against each other.
"""

import math
import random
import time

from scipy.integrate import quad


def tail(x: float) -> float:
    return 0.5 * math.erfc(x / math.sqrt(2))


def gaussian_mean(f, feature: float) -> float:
    points = [min(max(feature, -8.0), 8.0)]
    value = quad(
        lambda u: f(u) * math.exp(-u * u / 2),
        -9,
        9,
        points=points,
        epsabs=1e-11,
        epsrel=1e-11,
        limit=200,
    )
    return value[0] / math.sqrt(2 * math.pi)


def solve(
    alpha: float, temperature: float, gamma: float, damping: float = 0.2, tol: float = 1e-9
) -> tuple[float, float]:
    """Return (R, q) on the branch reached from small overlaps. Needs temperature > 0."""
    floor = 1 / math.expm1(1 / temperature)
    R, q = 0.1, 0.2
    for _ in range(5000):
        spread = q - (gamma * R) ** 2
        a, b, c = gamma * R / math.sqrt(spread), math.sqrt(q / (1 - q)), math.sqrt(spread / (1 - q))
        q_hat = (
            alpha
            / (math.pi * (1 - q))
            * gaussian_mean(
                lambda u: tail(a * u) * math.exp(-((b * u) ** 2)) / (floor + tail(b * u)) ** 2, 0.0
            )
        )
        R_hat = (
            alpha
            * gamma
            / (math.pi * math.sqrt(1 - q))
            * gaussian_mean(lambda u: math.exp(-((c * u) ** 2) / 2) / (floor + tail(c * u)), 0.0)
        )
        s = math.sqrt(q_hat)
        new_R = gaussian_mean(lambda u: math.tanh(R_hat + s * u), -R_hat / s)
        new_q = gaussian_mean(lambda u: math.tanh(R_hat + s * u) ** 2, -R_hat / s)
        if max(abs(new_R - R), abs(new_q - q)) < tol:
            return new_R, new_q
        R, q = new_R + damping * (R - new_R), new_q + damping * (q - new_q)
    raise RuntimeError(f"no fixed point at alpha={alpha}, temperature={temperature}, gamma={gamma}")


def seconds_per_point(count: int = 200) -> float:
    """Mean time over points drawn from the benchmark box."""
    rng = random.Random(0)
    points = [
        (rng.uniform(0.1, 8), rng.uniform(0.25, 2), rng.uniform(0.5, 0.95)) for _ in range(count)
    ]
    start = time.perf_counter()
    for point in points:
        solve(*point)
    return (time.perf_counter() - start) / count


if __name__ == "__main__":
    print(f"{seconds_per_point():.5f} s per point")
