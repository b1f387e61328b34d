"""Time `trace` and `phase_diagram` once compiled, and one fold beside JaxCont, if installed."""

import statistics
import time

import jax.numpy as jnp
import numpy as np

import jaxrs

SPAN = (1.0, 1.6)


def timed(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def jaxcont_fold():
    """The same fold from saddle equations derived by hand, with q = R and a start that is given."""
    import jaxcont

    z, weights = np.polynomial.hermite_e.hermegauss(120)
    weights = weights / weights.sum()

    def equations(unknowns, alpha, _):
        q, q_hat = unknowns
        implied = alpha / jnp.pi / jnp.sqrt(1 - q)
        implied *= weights @ jnp.exp(-q * z**2 / 2 - jaxrs.log_H(jnp.sqrt(q) * z))
        return jnp.stack([weights @ jnp.tanh(q_hat + jnp.sqrt(q_hat) * z) - q, implied - q_hat])

    state = jaxrs.solve(jaxrs.models.BinaryPerceptron(), alpha=SPAN[0], temperature=0, gamma=1)
    problem = jaxcont.bif_problem(equations, jnp.array([state["q"], state["q_hat"]]), SPAN[0])
    settings = jaxcont.ContinuationPar(ds=0.05, max_steps=100, newton_tol=1e-10)

    def job():
        result = jaxcont.continuation(
            problem, p_span=SPAN, settings=settings, events=[jaxcont.Fold()]
        )
        return [float(event.p) for event in result.events]

    return job


def main():
    frozen, symmetric = (jaxrs.models.BinaryPerceptron(ansatz) for ansatz in ("frozen", "rs"))
    jobs = {
        "trace, frozen, γ = 0.999": lambda: jaxrs.trace(
            frozen, alpha=(0.1, 4), temperature=0, gamma=0.999
        ).critical("first_order"),
        "diagram of figure 4": lambda: (
            jaxrs.phase_diagram(frozen, alpha=(0.1, 4), temperature=(0, 1), gamma=0.999)
            .to_xarray()["line"]
            .values[-1:]
            + 1
        ),
        "RS fold": lambda: jaxrs.trace(symmetric, alpha=SPAN, temperature=0, gamma=1).critical(
            "spinodal"
        ),
    }
    try:
        jobs["RS fold, JaxCont"] = jaxcont_fold()
    except ImportError:
        print("JaxCont is not installed: `pip install jaxcont` adds the comparison.")
    first = {name: timed(job) for name, job in jobs.items()}
    # They take turns, so that a busy spell of the machine slows all alike.
    rounds = [{name: timed(job)[0] for name, job in jobs.items()} for _ in range(7)]
    warm = {name: statistics.median(times[name] for times in rounds) for name in jobs}
    for name, (cold, result) in first.items():
        print(f"{name:<28}{warm[name]:7.3f} s   first call {cold:5.1f} s   {np.round(result, 9)}")
    if "RS fold, JaxCont" in warm:
        print(f"{'against JaxCont':<28}{warm['RS fold, JaxCont'] / warm['RS fold']:7.0f} times")


if __name__ == "__main__":
    main()
