"""The linear student in 120 digits: Dunmur's closed forms, and saddle equations by bisection.

A zero penalty or temperature is taken as 1e-60, so no limit is worked out by hand.
"""

import functools

import mpmath as mp

mp = mp.mp.clone()
mp.dps = 120
TINY = mp.mpf(10) ** -60

ACTIVATIONS = {"tanh": mp.tanh, "sign": mp.sign}


@functools.cache
def moments(teacher, spread, noise, breaks=()):
    """a = <x g> and b = <g²>, for a teacher whose field is spread · (x + √noise z)."""
    if teacher == "linear":
        return spread, spread**2 * (1 + noise)
    g, width = ACTIVATIONS.get(teacher, teacher), spread * mp.sqrt(1 + noise)
    ends = sorted(
        {-12, -3, 0, 3, 12, *(x / width for x in (-5, 5, *breaks) if abs(x) < 12 * width)}
    )
    with mp.workdps(25):
        a = mp.quad(lambda z: mp.npdf(z) * z * g(width * z), ends)
        b = mp.quad(lambda z: mp.npdf(z) * g(width * z) ** 2, ends)
    return a / mp.sqrt(1 + noise), b


def root(increasing, high):
    """By bisection, to 100 digits of `high`."""
    low = mp.zero
    for _ in range(340):
        middle = (low + high) / 2
        low, high = (middle, high) if increasing(middle) < 0 else (low, middle)
    return low


def weight_decay(alpha, weight_decay, temperature=0, noise=0, gain=1, teacher="linear", breaks=()):
    """Equations 3.20 to 3.37."""
    alpha, lam, T, v, gain = map(mp.mpf, (alpha, weight_decay, temperature, noise, gain))
    lam = lam or TINY
    (a, b), (a0, b0) = (moments(teacher, gain, x, breaks) for x in (v, mp.zero))
    e = b / a**2 - 1
    phi = (1 + alpha + lam + mp.sqrt((1 + alpha + lam) ** 2 - 4 * alpha)) / 2
    d, X, r = phi**2 - alpha, 1 / (phi - 1), alpha * a / phi
    q1 = alpha * a**2 * ((e - lam) / d + 1 / phi)
    return {
        "gen_error": (q1 + T * X - 2 * r * a0 + b0) / 2,
        "gen_error_noisy": a**2 * (e * phi**2 + (phi - alpha) ** 2) / (2 * d) + T * X / 2,
        "train_error": a**2 * (lam**2 + e * (phi - 1) ** 2) / (2 * d) + T / (2 * phi),
        "cost": a**2 * lam * (1 - (lam - e) / (phi - alpha)) / 2 + T / (2 * alpha),
        "R": r * gain,
        "q0": q1 + T * X,
        "q1": q1,
        "cosine": r / mp.sqrt(q1 + T * X),
        "response": X,
        "effective_gain": a,
        "effective_noise": e,
    }


def blocks(alpha, fractions, penalty, teacher_variance, input_variance, temperature=0, noise=0):
    """A linear teacher of gain 1."""
    alpha, T, e = map(mp.mpf, (alpha, temperature, noise))
    total = mp.fsum(fractions)
    rows = [
        (f / total, (mp.mpf(lam) or TINY) / s, f / total * t * s)
        for f, lam, t, s in zip(fractions, penalty, teacher_variance, input_variance, strict=True)
    ]
    c = root(lambda c: c + sum(f * c / (ell + c) for f, ell, _ in rows) - alpha, alpha)

    def summed(term):
        return sum(term(f, c / (ell + c), ell / (ell + c), p) for f, ell, p in rows)

    signal, X = summed(lambda f, u, n, p: p), summed(lambda f, u, n, p: f * u / c)
    bias = summed(lambda f, u, n, p: p * n**2)
    E = (signal * e + bias) * alpha / (c + summed(lambda f, u, n, p: f * u * n))
    V = E / alpha * summed(lambda f, u, n, p: f * u**2)
    ground = c * (signal * e + summed(lambda f, u, n, p: p * n)) / 2
    volume = (summed(lambda f, u, n, p: -f * mp.log(n)) + alpha * mp.log1p(X) - c * X) / 2
    return {
        "gen_error": (bias + V + T * X) / 2,
        "bruce_saad_error": E,
        "train_error": (E / (1 + X) ** 2 + T * X / (1 + X)) / 2,
        "cost": (ground + T / 2) / alpha,
        "R": summed(lambda f, u, n, p: p * u),
        "q1": summed(lambda f, u, n, p: p * u**2) + V,
        "response": X,
        "f": ground + T * volume,
    }


def sphere(alpha, temperature=0, noise=0, gain=1, teacher="linear"):
    """Section 2.11."""
    alpha, T, v, gain = map(mp.mpf, (alpha, temperature, noise, gain))
    T = T or TINY
    (a, b), (a0, b0) = (moments(teacher, gain, x) for x in (v, mp.zero))

    def state(u):
        r, E = alpha * a * u, (b - a**2 + a**2 * (1 - alpha * u) ** 2) / (1 - alpha * u**2)
        return r, E, r**2 + alpha * u**2 * E, u / (1 - u)

    u = root(lambda u: state(u)[2] + T * state(u)[3] - 1, min(1, 1 / mp.sqrt(alpha)))
    r, E, q1, X = state(u)
    return {
        "gen_error": (1 - 2 * r * a0 + b0) / 2,
        "bruce_saad_error": E,
        "train_error": (E * (1 - u) ** 2 + T * u) / 2,
        "q0": 1,
        "q1": q1,
        "cosine": r,
        "response": X,
        "f": (alpha * (T * mp.log1p(X) + E * (1 - u)) - T * mp.log(T * X) - (q1 - r**2) / X) / 2,
    }
