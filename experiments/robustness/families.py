"""Families of random problems whose answers are known without jaxrs.

Each truth is found in NumPy, by a dense grid or by iterating equations that were derived by hand,
and is then polished in extended precision, so that even the rounding of jaxrs can be measured
against it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import mpmath as mp
import numpy as np
from scipy import ndimage
from scipy.optimize import brentq, minimize
from scipy.special import ndtr

from experiments import typed
from jaxrs import Model, Order, gaussian_mean, log2cosh

LONG = np.longdouble
PI = np.arccos(LONG(-1))


class Family(NamedTuple):
    """`draw(random)` gives the parameters of a problem. `truth(**parameters)` gives some outputs,
    each as its value and a size that counts as large for it, or None if its own method fails."""

    model: Model
    draw: Callable
    truth: Callable


def decades(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def extended(parameters):
    return {name: np.asarray(value, LONG)[()] for name, value in parameters.items()}


def polished(equations, x, step=1e-7):
    """A root in extended precision, by Newton's method with a Jacobian in float64."""
    x = np.atleast_1d(np.asarray(x, LONG))
    for _ in range(12):
        moves = np.diag(step * np.maximum(np.abs(x), 1e-6))
        slopes = [(equations(x + d) - equations(x - d)) / (2 * d.sum()) for d in moves]
        change = np.linalg.solve(np.array(slopes, float).T, np.array(equations(x), float))
        x = x - change
        if (np.abs(change) <= 1e-17 * np.abs(x)).all():
            break
    return x


def gradient(f):
    """By the complex step, which has no cancellation."""
    return lambda x: np.array([f(*(x + 1e-60j * d)).imag * 1e60 for d in np.eye(len(x))])


def lowest(f, *grids):
    """The global minimum of f, from every well that the grids show and that could be the lowest."""
    places = np.meshgrid(*grids, indexing="ij")
    values = np.asarray(f(*places), float)
    wells = np.argwhere(values == ndimage.minimum_filter(values, 3, mode="nearest"))
    wells = sorted(wells, key=lambda k: values[*k])[:3]
    roots = [polished(gradient(f), [x[*k] for x in places]) for k in wells]
    return min(roots, key=lambda x: f(*x))


# Wells: up to two dozen on a line, and about a hundred in a plane.


def rugged(x, centre, bowl, a, k, phase, b, n, xp=jnp):
    return bowl * (x - centre) ** 2 + a * xp.cos(k * x + phase) + b * xp.sin(n * x)


def draw_wells(random, reach=0.5):
    return {
        "centre": random.uniform(-reach, reach),
        "bowl": decades(random, 2, 8),
        "a": decades(random, 0.05, 0.4),
        "k": random.uniform(8, 40),
        "phase": random.uniform(0, 6.28),
        "b": decades(random, 0.01, 0.2),
        "n": random.uniform(3, 30),
    }


def wells_truth(**parameters):
    given, grid = extended(parameters), parameters["centre"] + np.linspace(-1, 1, 2001)
    (x,) = lowest(lambda x: rugged(x, **given, xp=np), grid)
    return {"x": (x, 1), "beta_f": (rugged(x, **given, xp=np), 1)}


def plane(x, y, u, v, a, k, twist, xp=jnp):
    return (x - u) ** 2 + (y - v) ** 2 + a * (xp.cos(k * x + twist * y) + xp.cos(k * y - x))


def draw_plane(random):
    u, v = random.uniform(-3, 3, 2)
    return {
        "u": u,
        "v": v,
        "a": decades(random, 0.1, 1),
        "k": random.uniform(3, 10),
        "twist": random.uniform(-2, 2),
    }


def plane_truth(**parameters):
    grids = (parameters[name] + np.linspace(-2, 2, 161) for name in "uv")
    x, y = lowest(lambda x, y: plane(x, y, **parameters, xp=np), *grids)
    return {"x": (x, 1), "y": (y, 1), "beta_f": (plane(x, y, **extended(parameters), xp=np), 1)}


# Units: the same physics with f scaled and shifted, and with its variable rescaled.


def draw_units(random):
    scale = decades(random, 1e-15, 1e15)
    offset = scale * random.choice([0, 1]) * random.normal() * decades(random, 1, 1e7)
    return {"unit": decades(random, 1e-12, 1e10), "scale": scale, "offset": offset}


def magnet(x, T, field, unit, scale, offset):
    return scale * ((x / unit) ** 2 / (2 * T) - log2cosh((x / unit + field) / T)) + offset


def draw_magnet(random):
    field = random.choice([-1, 1]) * decades(random, 1e-4, 1)
    return {"T": decades(random, 0.1, 5), "field": field} | draw_units(random)


def magnet_truth(**parameters):
    T, field, unit, scale, offset = extended(parameters).values()
    size = brentq(lambda m: m - np.tanh(float((m + abs(field)) / T)), 0, 1.1, xtol=1e-15)
    (m,) = polished(lambda m: m - np.tanh((m + field) / T), size * np.sign(field))
    beta_f = scale * (m**2 / (2 * T) - np.log(2 * np.cosh((m + field) / T))) + offset
    return {"x": (m * unit, unit), "beta_f": (beta_f, scale)}


def landau(x, a, b, field, unit, scale, offset):
    m = x / unit
    return scale * (a * m**2 + b * m**4 + m**6 - field * m) + offset


def draw_landau(random):
    field = random.choice([-1, 1]) * decades(random, 1e-4, 1)
    return {"a": random.uniform(-1, 2), "b": random.uniform(-3, 1), "field": field} | draw_units(
        random
    )


def landau_truth(**parameters):
    a, b, field, unit, scale, offset = extended(parameters).values()
    (m,) = lowest(lambda m: landau(m, a, b, field, 1, 1, 0), np.linspace(-2, 2, 801))
    return {
        "x": (m * unit, unit),
        "beta_f": (scale * landau(m, a, b, field, 1, 1, 0) + offset, scale),
    }


def glass(x, T, field, unit, scale, offset):
    site = gaussian_mean(lambda z: log2cosh((jnp.sqrt(x / unit) * z + field) / T))
    return scale * (-((1 - x / unit) ** 2) / (4 * T**2) - site) + offset


def draw_glass(random):
    field = random.choice([0, 1]) * decades(random, 1e-3, 1)
    return {"T": decades(random, 0.2, 3), "field": field} | draw_units(random)


def normal_rule(count, crowding=0):
    """The trapezoidal rule in s, where z = s or, with `crowding`, z = sinh(s)/crowding."""
    reach = np.arcsinh(LONG(11 * crowding)) if crowding else LONG(11)
    s = np.arange(-count, count + 1) * reach / count
    z, slope = (np.sinh(s) / crowding, np.cosh(s)) if crowding else (s, 1)
    weights = slope * np.exp(-(z**2) / 2)
    return z, weights / weights.sum()


def glass_truth(**parameters):
    T, field, unit, scale, offset = extended(parameters).values()
    z, weights = normal_rule(300)

    def excess(q):
        return weights @ np.tanh((np.sqrt(q) * z + field) / T) ** 2 - q

    q = LONG(0)
    if field or T < 1:
        (q,) = polished(excess, brentq(lambda q: float(excess(q)), 1e-12, 1, xtol=1e-16))
    site = weights @ np.log(2 * np.cosh((np.sqrt(q) * z + field) / T))
    return {
        "x": (q * unit, unit),
        "beta_f": (scale * (-((1 - q) ** 2) / (4 * T**2) - site) + offset, scale),
    }


# A sparse prior, whose integrands dip sharply at low noise.

_CROWDED, _ROUGH = normal_rule(2500, 1e4), [x.astype(float) for x in normal_rule(400, 1e4)]


def draw_spike(random):
    return {"density": decades(random, 0.005, 0.9), "scaled_noise": decades(random, 1e-4, 5)}


def spike_truth(**parameters):
    """By the state evolution of Lesieur, Krzakala and Zdeborová (2017), from both ends."""

    def parts(m, density, scaled_noise, rule):
        (z, weights), noise = rule, scaled_noise * density**2
        A = m / noise
        odds = np.log(density / (1 - density)) - np.log1p(A) / 2
        signal, absent = odds + A * z**2 / 2, odds + A * z**2 / (2 * (1 + A))
        mean = weights @ (z**2 * np.exp(-np.logaddexp(0, -signal)))
        logs = (1 - density) * np.logaddexp(0, absent) + density * np.logaddexp(0, signal)
        return density * A / (1 + A) * mean, m**2 / (4 * noise) - np.log1p(
            -density
        ) - weights @ logs

    density, given = parameters["density"], extended(parameters)
    grid = density / (1 + np.exp(-np.linspace(-17, 17, 137)))

    def excess(m):
        return parts(m, **parameters, rule=_ROUGH)[0] / m - 1

    signs = np.sign([excess(m) for m in grid])
    found = {LONG(0): LONG(0)} if parameters["scaled_noise"] > 1 else {}
    for k in np.flatnonzero((signs[:-1] > 0) & (signs[1:] < 0)):
        rough = brentq(excess, grid[k], grid[k + 1], xtol=1e-18)
        (m,) = polished(lambda m: parts(m, **given, rule=_CROWDED)[0] - m, rough)
        found[m] = parts(m, **given, rule=_CROWDED)[1]
    m = min(found, key=found.get)
    return {"m": (m, density), "mse": (1 - m / given["density"], 1e-4), "beta_f": (found[m], 1)}


# Convex learning problems, by the iterations that their papers give.


def draw_mixture(random):
    return {
        "alpha": decades(random, 0.1, 20),
        "balance": random.uniform(0.1, 0.9),
        "noise": decades(random, 0.3, 3),
        "weight_decay": decades(random, 1e-3, 1),
    }


def mixture_truth(**parameters):
    """The hinge loss has Gaussian means in closed form. The bias is solved for at each step."""

    def moments(mean, spread, V, cdf, exp):
        """Of the clipped margin u = clip(1 − h, 0, V)/V: its mean, its square, and its slope."""
        d = 1 - mean
        a, b = -d / spread, (V - d) / spread
        inside, above = cdf(b) - cdf(a), cdf(-b)
        low, high = (exp(-(x**2) / 2) * norm for x in (a, b))
        first = d * inside + spread * (low - high)
        second = (d**2 + spread**2) * inside + spread * (d * low - (V + d) * high)
        return first / V + above, second / V**2 + above, inside / V

    def update(m, q, V, bias, alpha, balance, noise, weight_decay, *functions):
        plus, minus = (moments(m + s * bias, (noise * q) ** 0.5, V, *functions) for s in (1, -1))
        m_hat, second, slope = (
            alpha * (balance * x + (1 - balance) * y) for x, y in zip(plus, minus, strict=True)
        )
        stiffness = weight_decay + noise * slope
        new = m_hat / stiffness, (m_hat**2 + noise * second) / stiffness**2, noise / stiffness
        return *new, balance * plus[0] - (1 - balance) * minus[0]

    norm, given = (2 * np.pi) ** -0.5, (*parameters.values(), ndtr, np.exp)
    x = np.array([0.5, 1.0, 1.0])
    for _ in range(3000):
        reach = 2 + x[0] + x[2] + 8 * (parameters["noise"] * x[1]) ** 0.5
        bias = brentq(lambda bias, x=x: update(*x, bias, *given)[3], -reach, reach)
        change = np.log(update(*x, bias, *given)[:3] / x)
        x = x * np.exp(change / 2)
        if np.abs(change).max() < 1e-5:
            break
    else:
        return None

    def equations(y):
        if not (y[1:3] > 0).all():
            raise FloatingPointError("Newton's method has left the domain")
        exact = [mp.mpf(float(v)) + mp.mpf(float(v - LONG(float(v)))) for v in y]
        new = update(*exact, *map(mp.mpf, parameters.values()), mp.ncdf, mp.exp)
        return np.array([float(a - b) for a, b in zip(new, [*exact[:3], 0], strict=True)])

    with mp.workdps(25):
        norm = 1 / mp.sqrt(2 * mp.pi)
        try:
            m, q, V, bias = polished(equations, [*x, bias])
        except FloatingPointError:  # The bias is all but undetermined, so its step is huge.
            return None
    return {"m": (m, 1), "q": (q, 1), "V": (V, 1), "bias": (bias, 1)}


def draw_kernel(random):
    return {
        "examples": decades(random, 1, 3000),
        "ridge": decades(random, 1e-10, 1),
        "decay": random.uniform(1.2, 3),
        "source": random.uniform(0.2, 1),
    }


_LOGS = np.log(np.arange(1, 10001).astype(LONG))


def kernel_truth(**parameters):
    """The one equation of Bordelon, Canatar and Pehlevan (2020), for the effective ridge κ."""
    n, ridge, decay, source = extended(parameters).values()
    eigenvalues, power = np.exp(-decay * _LOGS), np.exp((-1 - 2 * source * decay) * _LOGS)

    def excess(kappa, eigenvalues=eigenvalues):
        return ridge / kappa + (eigenvalues / (kappa + n * eigenvalues)).sum() - 1

    rough = eigenvalues.astype(float)
    start = np.exp(brentq(lambda x: float(excess(np.exp(x), rough)), -30, 5))
    (kappa,) = polished(excess, start, 1e-9)
    learnt = n * eigenvalues / (kappa + n * eigenvalues)
    mse = (power * (kappa / (kappa + n * eigenvalues)) ** 2).sum() / (1 - (learnt**2).sum() / n)
    return {"m": ((power * learnt).sum(), 1), "V": (kappa / ridge - 1, 1), "mse": (mse, 1e-4)}


# A thin domain: the soft committee is finite in about 1/K of the cube.


def committee(R, S, C, K, load, xp=jnp):
    pi = PI if xp is np else np.pi
    angles = (K - 1) * (xp.arcsin(C / 2) - 2 * xp.arcsin(S / 2)) - 2 * xp.arcsin(R / 2)
    volume = xp.log(1 + (K - 1) * C - (R + (K - 1) * S) ** 2) + (K - 1) * xp.log(
        1 - C - (R - S) ** 2
    )
    return load * K * (1 + 3 * angles / pi) / 3 - volume / 2


def draw_committee(random):
    return {"K": float(random.integers(3, 21)), "load": decades(random, 5, 300)}


def committee_truth(K, load):
    """Minimised in coordinates that fill its domain, from unspecialised and specialised starts."""

    def overlaps(y):
        along, across = np.tanh(y[:2])
        C = (np.exp(y[2]) - 1) / (np.exp(y[2]) + K - 1)
        total, gap = along * np.sqrt(1 + (K - 1) * C), across * np.sqrt(1 - C)
        return gap + (total - gap) / K, (total - gap) / K, C

    def f(*x):
        return committee(*x, LONG(K), LONG(load), xp=np)

    def height(y):
        return np.nan_to_num(float(f(*overlaps(y))), nan=1e30)

    with np.errstate(all="ignore"):
        ends = [minimize(height, [1.5, y, 0]).x for y in (1, 2.5)]
        along, spread = minimize(lambda y: height([y[0], 0, y[1]]), [3, 0], method="Nelder-Mead").x
    R, S, C = polished(gradient(f), overlaps(min([*ends, [along, 0, spread]], key=height)))
    return {"R": (R, 1), "S": (S, 1), "C": (C, 1), "beta_f": (f(R, S, C), 1)}


def _free(names, role="min", lower=None, upper=None):
    return dict.fromkeys(names, Order(lower, upper, role))


FAMILIES = {
    "wells in an interval": Family(
        Model(rugged, _free("x", "min", -1.5, 1.5)), draw_wells, wells_truth
    ),
    "wells on the line": Family(
        Model(rugged, _free("x")), lambda random: draw_wells(random, 30), wells_truth
    ),
    "wells in the plane": Family(Model(plane, _free("xy")), draw_plane, plane_truth),
    "magnet, any units": Family(Model(magnet, _free("x")), draw_magnet, magnet_truth),
    "magnet within ±1e12": Family(
        Model(magnet, _free("x", "min", -1e12, 1e12)), draw_magnet, magnet_truth
    ),
    "Landau, any units": Family(Model(landau, _free("x")), draw_landau, landau_truth),
    "SK, any units": Family(Model(glass, _free("x", "max", 0)), draw_glass, glass_truth),
    "sparse spike": Family(typed.spike, draw_spike, spike_truth),
    "hinge loss": Family(typed.mixture, draw_mixture, mixture_truth),
    "kernel ridge": Family(typed.kernel, draw_kernel, kernel_truth),
    "soft committee": Family(
        Model(committee, _free("RSC", "min", -1, 1)), draw_committee, committee_truth
    ),
}
