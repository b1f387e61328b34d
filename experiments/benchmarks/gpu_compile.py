"""Compile every kind of sweep kernel for an H100, with no GPU present, and say what a batch costs.

It needs JAX's CUDA plugin and NVIDIA's compiler, which `make gpu-compile` installs. The counts are
read from the compiled program. They are no timings.

A launch is an operation that runs on the card. The host waits at each test of a loop whose length
is not known beforehand, and at each branch. Such a loop is counted as turning three times, which is
what one over a rule of 96 nodes does, or once if it is one that only surrounds other loops.
"""

import argparse
import collections
import os
import re

os.environ |= {"JAX_PLATFORMS": "cpu", "JAXRS_CACHE": "off"}

import jax
import numpy as np
from jax.experimental import topologies

from experiments import typed
from jaxrs import Options, models
from jaxrs._compile.kernel import bytes_taken
from jaxrs._problem.arguments import gather, posed
from jaxrs._solve.solver import solver_for
from jaxrs._sweep import device
from jaxrs._sweep.batched import Accelerated, Batched
from jaxrs._sweep.grid import Grid

H100 = {
    "threads_per_block_limit": 1024,
    "threads_per_warp": 32,
    "threads_per_core_limit": 2048,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "memory_bandwidth": 3_352_320_000_000,
    "device_memory_size": 84_942_979_072,
    "l2_cache_size": 50 * 2**20,
    **{f"block_dim_limit_{x}": n for x, n in zip("xyz", (2**31 - 1, 65535, 65535), strict=True)},
    **{f"thread_dim_limit_{x}": n for x, n in zip("xyz", (1024, 1024, 64), strict=True)},
    "cuda_compute_capability": "{ major: 9 }",
    "driver_version": '"13.0.0"',
    "runtime_version": '"13.0.0"',
}
MODELS = {
    "built-in perceptron": models.BinaryPerceptron,
    "typed perceptron": lambda: typed.perceptron,
    "typed spike": lambda: typed.spike,
    "typed features": lambda: typed.features,
    "frozen perceptron": lambda: models.BinaryPerceptron("frozen"),
    "RS tree": models.TreeCommittee,
    "typed mixture": lambda: typed.mixture,
    "typed kernel": lambda: typed.kernel,
    "typed committee": lambda: typed.soft_committee_unconstrained(3),
    "high-T perceptron": lambda: models.BinaryPerceptron("high_t"),
    "1RSB SK": lambda: models.SK("1rsb"),
    "spherical perceptron": models.SphericalPerceptron,
    "Hopfield": models.Hopfield,
    "dense linear student": lambda: models.LinearStudent("tanh", prior="dense"),
    "compressed sensing": models.CompressedSensing,
    "logistic regression": models.LogisticRegression,
}
TURNS = 3
ROW = "{:<22}{:>7}  {:<12}{:>13}{:>10}{:>12}"
FREE = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast", "copy-done", "async-done")
CALLED = r"(?:body|condition|to_apply|true_computation|false_computation)=(%[\w.\-]+)"


def card():
    about = " ".join(f"{name}: {value}" for name, value in H100.items())
    config = (
        f'gpu_device_info {{ {about} }} platform_name: "CUDA" '
        'dnn_version_info { major: 9 minor: 12 } device_description_str: "NVIDIA H100 80GB HBM3"'
    )
    machine = topologies.get_topology_desc("h100", "cuda", target_config=config, topology="1x1x1")
    return machine.devices[0]


def counts(text):
    """The launches and the waits of one run of a compiled program."""
    programs = {
        "ENTRY" if found[1] else found[2]: found[3].splitlines()
        for found in re.finditer(r"^(ENTRY )?(%[\w.\-]+) [^\n]*\{\n(.*?)^\}", text, re.M | re.S)
    }

    def cost(name):
        total = collections.Counter()
        for line in programs[name]:
            operation = re.search(r"[})\]] ([a-z][\w\-]*)\(", line)[1]
            if operation == "while":
                turn = sum(map(cost, re.findall(CALLED, line)), collections.Counter())
                known = re.search(r'known_trip_count":\{"n":"(\d+)"', line)
                turns = int(known[1]) if known else 1 if turn["waits"] else TURNS
                total += {key: turns * value for key, value in turn.items()}
                total["waits"] += 0 if known else turns + 1
            elif operation in ("conditional", "call"):
                branches = re.search(r"branch_computations=\{(.*?)\}", line)
                names = branches[1].split(", ") if branches else re.findall(CALLED, line)
                total += max(map(cost, names), key=lambda branch: branch["launches"])
                total["waits"] += operation == "conditional"
            elif operation not in FREE:
                total["launches"] += 1
        return total

    return cost("ENTRY")


def kernels(model, points, with_cpu):
    """The batch that a sweep of so many points would take, and each of its kernels."""
    point = {name: 0.5 for name in model.parameters if name not in model._definition.defaults}
    point |= {name: np.eye(2) for name in model.parameters if name == "penalty_matrix"}
    grid = Grid(posed(model), gather(posed(model), None, point))
    solver = solver_for(
        posed(model), {k: field.shape for k, field in grid.fields.items()}, Options()
    )
    given = solver.tasks, solver.ladder(False), grid, device.accelerator_batch(solver, points)
    machine, tasks, chart = Accelerated(*given), solver.tasks, solver.chart
    found, params = [*machine.kernels()], next(machine.kernels())[2][1]
    stages = {
        "survey": (tasks.survey, 0),
        "own starts": (tasks.own_starts, 0),
        "placing": (
            tasks.placing(solver.has_complete_starts),
            chart.points.size + chart.variables.size,
        ),
    }
    for title, (stage, width) in stages.items():
        if stage.width:
            shapes = np.empty((machine.batch, width)), params, np.zeros(2 * (width > 0))
            found.append((title, machine.mapped(stage), shapes))
    if with_cpu:
        found += [("CPU's work", *rest) for _, *rest in Batched(*given, 1).kernels()]
    return machine.batch, found


def main(titles, points, with_cpu):
    h100 = card()
    print(f"jax {jax.__version__}, for sweeps of {points:,} points")
    print(ROW.format("", "batch", "kernel", "bytes a lane", "launches", "host waits"))
    for title in titles or MODELS:
        batch, found = kernels(MODELS[title](), points, with_cpu)
        for name, kernel, shapes in found:
            compiled = kernel.lower(*shapes, device=h100).compile()
            text = compiled.as_text()
            if re.search(r'custom_call_target="[^"]*(callback|lapack)', text):
                raise SystemExit(f"the kernel {name} of the {title} calls back to the host")
            cost, size = counts(text), bytes_taken(compiled) / batch
            figures = (f"{x:,.0f}" for x in (size, cost["launches"], cost["waits"]))
            print(ROW.format(title, batch, name, *figures), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("titles", nargs="*", help=f"some of: {', '.join(MODELS)}")
    parser.add_argument("--points", type=int, default=10**6, help="the size of the sweep")
    parser.add_argument("--with-cpu", action="store_true", help="add the kernel that a CPU runs")
    main(**vars(parser.parse_args()))
