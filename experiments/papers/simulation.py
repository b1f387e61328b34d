"""The theory beside finite networks: `python -m experiments.papers.simulation [FOLDER]`.

Each line gives the largest miss as a share of what is allowed: 3 standard errors plus a percentage
of the theory. So a value below 1 is agreement.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import jaxrs
from experiments.papers.drawing import folder_of_figures
from jaxrs import Options, models

LOADS = {"alpha": [0.5, 2.0], "temperature": [0.0, 0.3], "noise": 0.2}
BLOCKS = {"fractions": [0.3, 0.7], "input_variance": [2, 0.5], "teacher_variance": [0.5, 1.5]}
MATRICES = {
    "penalty_matrix": [[1, 0.3], [0.3, 0.4]],
    "input_covariance": [[1, -0.5], [-0.5, 2]],
    "teacher_covariance": [[2, 0.7], [0.7, 0.5]],
}
LINEAR = {
    "weight decay": ("linear", "gaussian", {"weight_decay": 0.3}),
    "tanh teacher": ("tanh", "gaussian", {"weight_decay": 0.3, "gain": 1.5}),
    "sign teacher": ("sign", "gaussian", {"weight_decay": 0.3}),
    "ridgeless": ("linear", "gaussian", {"weight_decay": 0, "temperature": 0}),
    "scaled decay": (
        "linear",
        "gaussian",
        {"weight_decay": 0, "temperature": 0, "scaled_decay": 1},
    ),
    "blocks": ("linear", "blocks", BLOCKS | {"penalty": [0.2, 1]}),
    "one block free": ("tanh", "blocks", BLOCKS | {"penalty": [0, 1], "alpha": [0.8, 2.0]}),
    "dense": ("linear", "dense", MATRICES),
    "teacher's input noise": (
        "tanh",
        "gaussian",
        {"weight_decay": 0.3, "teacher_input_noise": 0.3},
    ),
    "student's input noise": ("linear", "dense", MATRICES | {"data_input_noise": np.eye(2) / 4}),
    "sphere": ("linear", "spherical", {"alpha": [0.3, 2.0]}),
    "rank one": ("linear", "rank_one", {"weight_decay": 0.5, "coupling": [-0.4, 2]}),
}
PERCEPTRON = {"alpha": [0.5, 1, 1.5, 2], "temperature": 0.5, "gamma": 0.9}
WHOLE_TEACHERS = [17, 34, 47, 64]  # Sizes at which N/γ² is within 0.2% of an integer.

failures = []


def miss(runs, theory, share, names=None):
    """The largest difference over what is allowed, and the output that has it."""
    assert runs["ok"].all()
    assert theory["ok"].all()
    found = {}
    for name in names or [x for x in theory if f"{x}_stderr" in runs]:
        allowed = 3 * runs[f"{name}_stderr"] + share * abs(theory[name]) + 1e-12
        found[name] = float((abs(runs[name] - theory[name]) / allowed).fillna(0).max())
    worst = max(found, key=found.get)
    return found[worst], worst


def report(title, result, agrees=True):
    print(f"{title:<48}{result[0]:6.2f}  {result[1]}")
    if (result[0] < 1) != agrees:
        failures.append(title)


def linear_student(ax):
    for title, (teacher, prior, own) in LINEAR.items():
        model, point = models.LinearStudent(teacher, prior=prior), LOADS | own
        if prior == "rank_one":
            runs = jaxrs.extrapolate(jaxrs.simulate(model, size=[400, 600, 1000], **point))
        else:
            runs = jaxrs.simulate(model, size=400, **point)
        report(f"linear student, {title}", miss(runs, jaxrs.sweep(model, **point), 0.02))
    model, point = models.LinearStudent("tanh"), LOADS | {"weight_decay": 0.3}
    runs = jaxrs.simulate(model, size=400, options=Options(method="langevin"), **point)
    report("linear student, trained", miss(runs, jaxrs.sweep(model, **point), 0.02))
    wrong = jaxrs.sweep(model, **point | {"noise": 0.3})
    report("the same against a wrong noise, which must fail", miss(runs, wrong, 0.02), False)

    point = {"alpha": [0.5, 1, 2], "noise": 0.5, "weight_decay": 0.02}
    runs = jaxrs.simulate(model, size=200, time=np.geomspace(0.1, 300, 16), **point)
    jaxrs.plot.simulation(runs, "gen_error", theory=model, ax=ax).set_title("Training")


def perceptron(ax):
    net, names = models.BinaryPerceptron(), ["R", "q", "gen_error", "train_error"]
    limit = jaxrs.extrapolate(jaxrs.simulate(net, size=WHOLE_TEACHERS, samples=128, **PERCEPTRON))
    report("binary perceptron", miss(limit, jaxrs.sweep(net, **PERCEPTRON), 0.01, names))
    wrong = jaxrs.sweep(net, **PERCEPTRON | {"gamma": 0.8})
    report("the same against a wrong γ, which must fail", miss(limit, wrong, 0.01, names), False)
    jaxrs.plot.simulation(limit, "gen_error", theory=net, ax=ax).set_title("Binary perceptron")

    exact, sampled = (
        jaxrs.simulate(net, size=20, samples=64, options=Options(method=method), **PERCEPTRON)
        for method in ("enumeration", "tempering")
    )
    report("tempering against enumeration, N = 20", miss(sampled, exact, 0, names))


def tree(ax):
    net, point = models.TreeCommittee(), {"alpha": [0.5, 1], "temperature": 0.5}
    point |= {
        "gamma": 1,
        "delta": 0.75**0.5,
    }  # Each unit of the teacher has a whole number of inputs.
    theory, distances = jaxrs.sweep(net, **point), []
    for units in (1, 3, 9):
        runs = jaxrs.simulate(net, size=81, hidden_units=units, samples=48, **point)
        distances.append(float((runs["R"] - theory["R"]).mean(skipna=False)))
        error = float(np.sqrt((runs["R_stderr"] ** 2).sum()) / 2)
        print(
            f"tree with K = {units}: R exceeds that of K = ∞ by {distances[-1]:.3f} ± {error:.3f}"
        )
        ax.errorbar(runs["alpha"], runs["R"], runs["R_stderr"], fmt="o", label=f"$K$ = {units}")
    curve = jaxrs.sweep(net, **point | {"alpha": np.linspace(0, 1.1)})
    ax.plot(curve["alpha"], curve["R"], color="0.3", label=r"$K = \infty$")
    ax.set(xlabel=r"$\alpha$", ylabel="$R$", title="Tree committee")
    ax.legend(frameon=False)
    if not (np.diff(np.abs(distances)) < 0).all():
        failures.append("tree")


def tanh_student():
    net = models.Network("gaussian", "tanh", "square", activation="tanh")
    point = {"alpha": 10, "noise": 0.5, "weight_decay": 0, "temperature": 1e-3}
    runs, theory = jaxrs.simulate(net, size=200, samples=96, **point), jaxrs.sweep(net, **point)
    report("tanh student", miss(runs, theory, 0.02))
    print(f"    R = {runs['R']:.3f} ± {runs['R_stderr']:.3f}, and in theory {theory['R']:.4f}")


def inference(left, right):
    logistic = {"alpha": [0.5, 1, 2, 4], "weight_decay": [0.01, 1], "flip": 0.1}
    sensing = {"alpha": [0.2, 0.5, 0.7, 1], "noise": [0.001, 0.1], "density": 0.2}
    for title, model, size, point, shown, ax in (
        ("Logistic regression", models.LogisticRegression(), 400, logistic, "gen_error", left),
        ("Compressed sensing", models.CompressedSensing(), 1000, sensing, "mse", right),
    ):
        runs = jaxrs.simulate(model, size=size, **point)
        report(title.lower(), miss(runs, jaxrs.sweep(model, **point), 0.02))
        jaxrs.plot.simulation(runs, shown, theory=model, ax=ax).set_title(title)
    right.set_yscale("log")


if __name__ == "__main__":
    with folder_of_figures(__doc__, "results") as folder:
        figure, axes = plt.subplot_mosaic("aabbcc;.ddee.", figsize=(12, 7), layout="constrained")
        linear_student(axes["a"])
        perceptron(axes["b"])
        tree(axes["c"])
        tanh_student()
        inference(axes["d"], axes["e"])
        figure.savefig(folder / "simulation.png", dpi=130)
    sys.exit(f"Failed: {'; '.join(failures)}" if failures else 0)
