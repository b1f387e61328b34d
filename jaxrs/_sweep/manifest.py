"""What a store records of the call that made it, and how another call differs from that."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from jaxrs._problem import identity
from jaxrs._sweep.grid import Grid
from jaxrs._sweep.work import Work

PARTS = ("jaxrs_model", "jaxrs_grid", "jaxrs_settings")
"""The attributes that hold it, as JSON."""

_USUAL: dict[str, Any] = {"tolerance": 1e-8}
"""The settings of a store that does not name them."""


def manifest(work: Work, grid: Grid, are_chosen: bool) -> dict[str, str]:
    """All that the results depend on. How the work was shared out is no part of it.

    `are_chosen` tells whether the call named its outputs.
    """
    model = _identity(work, grid, [range(size) for size in grid.shape])
    model |= {"outputs_are_chosen": True} if are_chosen else {}
    coordinates = {str(name): _summary(x) for name, x in grid.coords.items()}
    layout = {"sizes": [[str(dim), n] for dim, n in grid.sizes.items()], "coords": coordinates}
    settings = {name: getattr(work.options, name) for name in ("state", "starts", "nodes")}
    if work.options.tolerance != _USUAL["tolerance"]:
        settings["tolerance"] = float(work.options.tolerance)
    settings["outputs"] = sorted(work.layout.shapes)
    settings["init"] = {
        name: _summary(xr.Variable([*x.dims, *range(len(x.shape))], x.values))
        for name, x in sorted((grid.inits or {}).items())
    }
    parts = zip(PARTS, (model, layout, settings), strict=True)
    return {name: json.dumps(part, default=int) for name, part in parts}


def before_growth(
    work: Work, grid: Grid, stored: Mapping[str, Any], places: Sequence[Sequence[int]]
) -> dict[str, str]:
    """The manifest that this call would have on a store's grid, which lies at these places."""
    model = json.dumps(_identity(work, grid, places), default=int)
    return manifest(work, grid, False) | {"jaxrs_model": model, "jaxrs_grid": stored["jaxrs_grid"]}


def unchosen_outputs(stored: Mapping[str, Any]) -> set[str]:
    """Those of a store, unless the call that made it named them."""
    if not stored.keys() >= {*PARTS} or "outputs_are_chosen" in json.loads(stored["jaxrs_model"]):
        return set()
    return {*json.loads(stored["jaxrs_settings"])["outputs"]}


def _identity(work: Work, grid: Grid, places: Sequence[Sequence[int]]) -> dict[str, Any]:
    """That of the model, probed at points that are spread over these places of each dimension."""
    shape, points = [*map(len, places)], []
    for probe in np.linspace(0, math.prod(shape) - 1, identity.PROBES).astype(int):
        place = [x[int(k)] for x, k in zip(places, np.unravel_index(probe, shape), strict=True)]
        points.append(grid.point(int(np.ravel_multi_index(place, grid.shape)) if place else 0))
    return identity.identity(work.solver.landscape, points)


def differences(stored: Mapping[str, Any], wanted: Mapping[str, str]) -> list[str]:
    """In words."""
    (old_model, old_grid, old_settings), (model, grid, settings) = (
        [json.loads(side[name]) for name in PARTS] for side in (stored, wanted)
    )
    found = []
    for name in dict.fromkeys([*old_grid["coords"], *grid["coords"]]):
        old, new = (side["coords"].get(name) for side in (old_grid, grid))
        if old != new:
            found.append(_changed(name, old, new))
    if not found and old_grid["sizes"] != grid["sizes"]:
        old, new = (", ".join(dim for dim, _ in side["sizes"]) for side in (old_grid, grid))
        found.append(f"its dimensions are in the order {old}, and not {new}")
    if old_model["name"] != model["name"] or not found:  # Its probes depend on the grid.
        found = [*filter(None, [identity.difference(old_model, model)])]
    settings = _USUAL | settings
    for name, old in (_USUAL | old_settings).items():
        if name == "init" and old != settings[name]:
            found.append("it was made with another init")
        elif old != settings[name]:
            found.append(f"it has Options({name}={old}), and not {settings[name]}")
    return found


def _summary(variable: xr.Variable) -> dict[str, Any]:
    values = variable.values
    numeric = values.dtype.kind in "biuf"
    digest = hashlib.sha256()
    for part in np.array_split(values.ravel(), values.size // 2**20 + 1):
        digest.update(
            (part + 0.0).astype("<f8").tobytes() if numeric else repr(part.tolist()).encode()
        )
    shown = f"{values.flat[0]}"
    if values.size > 1:
        shown = f"{values.size:,} values from {values.flat[0]} to {values.flat[-1]}"
    return {"dims": [*map(str, variable.dims)], "shown": shown, "sha256": digest.hexdigest()}


def _changed(name: str, old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> str:
    if old is None or new is None:
        return f"it has no {name}" if old is None else f"it has {name}, which is not given now"
    if old["shown"] != new["shown"]:
        return f"its {name} is {old['shown']}, and not {new['shown']}"
    if old["dims"] != new["dims"]:
        return f"its {name} lies along {old['dims']}, and not {new['dims']}"
    return f"its {name} has other values between the same ends"
