"""Newton's method on the objective, which sharpens an optimum and says what kind it is."""

import numpy as np

from jaxrs._optimize.plateaus import Holds, scan
from jaxrs._optimize.valleys import Valleys
from jaxrs._optimize.walk import FARTHEST, LONGEST_STEP, Terrain, Walk, search_line
from jaxrs._problem.status import Status

_MOST_STEPS = 150
_MOST_IDLE_STEPS = (
    30  # In a row, with no slope that could lower the objective by more than rounding.
)
_FAINT = 1e-5  # A slope this small beside the objective calls for a scan, except in a clear bowl.
_FLAT = 1e-6  # An eigenvalue of the Hessian, once its diagonal is scaled to 1.
_NEAR = 0.05


def finish(
    terrain: Terrain,
    walk: Walk,
    rows: np.ndarray,
    holds: Holds,
    free: np.ndarray,
    unfinished: np.ndarray | bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise over the `free` coordinates. An `unfinished` row must be near its optimum already.

    Returns the status of each row, which leaves the `holds` out of account, and the step that an
    obstacle stopped, if one did.
    """
    status = np.full(len(rows), Status.NOT_CONVERGED)
    stopped, going = np.zeros(free.shape), np.arange(len(rows))
    reach = np.where(unfinished, _NEAR, np.inf) * np.ones(len(rows))
    valleys, idle = Valleys(terrain, walk, holds), np.zeros(len(rows))
    for _ in range(_MOST_STEPS):
        if not len(going):
            break
        active, here = rows[going], walk.now.take(rows[going])
        was_held = holds.held[active]
        hessian, rough = _hessian(terrain, walk, active, free[going] & ~was_held)
        size = np.maximum(np.abs(here.value), walk.size[active])[:, None]
        slope, bend = (np.abs(x) / size for x in (here.gradient, np.diagonal(hessian, 0, 1, 2)))
        faint = ~(slope > _FAINT) & (rough | ~(slope < bend / 10) | ~(bend > terrain.noise))
        faint |= was_held | (np.abs(here.position) >= FARTHEST)
        scan(terrain, walk, active, faint & free[going], holds)

        # The Hessian says nothing of what the scan has moved or released.
        before, here = here, walk.now.take(active)
        changed = (here.position != before.position) | (was_held & ~holds.held[active])
        again, moving = changed.any(axis=1), free[going] & ~holds.held[active] & ~changed
        step, flat, downhill = _newton(hessian, here.gradient, moving, terrain.tolerance)
        length = np.abs(step).max(axis=1)
        short = ~again & (length <= terrain.tolerance)
        status[going[short]] = Status.OK
        ended = short | (length > reach[going])

        if len(k := np.flatnonzero(short & (length > 0))):
            last = terrain.at(active[k], here.position[k] + step[k])
            walk.move(active[k[last.usable]], last.take(last.usable))
            ended[k] = last.status != Status.OUT_OF_DOMAIN
        searching = ~ended & (short | (length > terrain.tolerance))
        if len(k := np.flatnonzero(ended & short & flat)):
            stiffness = (bend * size * moving).max(axis=1)
            status[going[k]] = valleys.follow(active[k], downhill[k], stiffness[k])
            ended[k] = status[going[k]] != Status.NOT_COMPUTED
        if len(k := np.flatnonzero(searching)):
            new, obstacle = search_line(terrain, active[k], here.take(k), step[k], short[k])
            walk.move(active[k], new)
            # A kink with hardly any slope beside it is rounding noise.
            steep = np.abs((new.gradient * step[k]).sum(axis=1)) > _FAINT * length[k] * abs(
                new.value
            )
            hit = (obstacle != Status.NOT_COMPUTED) & (steep | (obstacle != Status.OK))
            status[going[k[hit]]], stopped[going[k[hit]]] = obstacle[hit], step[k[hit]]
            ended[k[hit]] = True
        idle[going] = (idle[going] + 1) * (slope * moving < 100 * terrain.noise).all(axis=1)
        adrift = ~ended & (idle[going] >= _MOST_IDLE_STEPS)
        status[going[adrift]] = Status.NOT_UNIQUE
        going = going[~(ended | adrift)]
    status[going] = Status.NOT_CONVERGED
    return status, stopped


def _hessian(
    terrain: Terrain, walk: Walk, rows: np.ndarray, moving: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By central differences of the gradient or, beside a jump or a failed point, one-sided ones.

    Also returns the coordinates whose two sides disagree.
    """
    hessian, rough = np.zeros((*moving.shape, moving.shape[1])), np.zeros_like(moving)
    pairs = np.argwhere(moving)
    for part in np.array_split(pairs, len(pairs) * moving.shape[1] // 2**18 + 1):
        owner, axis = part.T
        if not len(owner):
            break
        here, columns = walk.now.take(rows[owner]), []
        for shift in (terrain.difference, -terrain.difference):
            positions = here.position.copy()
            positions[np.arange(len(owner)), axis] += shift
            probe = terrain.sample(rows[owner], positions)
            change = (probe.gradient - here.gradient) * moving[owner] / shift
            columns.append(np.where(probe.usable[:, None], change, np.inf))
        forward, backward = (np.abs(column).max(axis=1, keepdims=True) for column in columns)
        gentler = np.nan_to_num(np.where(forward < backward, *columns), posinf=0)
        smooth = np.maximum(forward, backward) < 1.1 * np.minimum(forward, backward)
        hessian[owner, axis] = np.where(smooth, (columns[0] + columns[1]) / 2, gentler)
        ahead, behind = (column[np.arange(len(owner)), axis] for column in columns)
        rough[owner, axis] = ~(np.abs(ahead - behind) < 0.01 * np.abs(ahead + behind))
    return (hessian + hessian.mT) / 2, rough


def _newton(
    hessian: np.ndarray, gradient: np.ndarray, moving: np.ndarray, tolerance: float
) -> tuple[np.ndarray, ...]:
    """The step with every curvature taken as positive, whether one of them is flat, and the way
    down along those that are, which the step leaves out."""
    gradient, diagonal = gradient * moving, np.diagonal(hessian, axis1=1, axis2=2)
    own = np.where(moving, np.maximum(np.abs(diagonal), np.abs(gradient)), 1) + 1e-300
    scale, identity = own**-0.5, np.eye(moving.shape[1], dtype=bool)
    # A coordinate far from rest counts as convex, or its faults would spread to fainter ones.
    resting = np.abs(gradient) < 1e3 * tolerance * own
    kept = moving[:, :, None] & moving[:, None, :] & (~identity | resting[:, None, :])
    scaled = np.where(kept, scale[:, :, None] * hessian * scale[:, None, :], identity)
    curvatures, directions = np.linalg.eigh(scaled)
    forces = -np.einsum("rij,ri->rj", directions, scale * gradient)
    # A direction with no curvature gets the longest step, and does not crowd out the others.
    extents = np.abs(scale[:, :, None] * directions).max(axis=1)
    stiffness = np.maximum(np.abs(curvatures), np.abs(forces) * extents / LONGEST_STEP)
    flat = stiffness <= _FLAT
    amounts = forces * ~flat / np.maximum(stiffness, _FLAT)
    summit = (curvatures < -_FLAT) & (np.abs(amounts) * extents < 1e3 * tolerance)
    amounts = np.where(summit, np.where(forces < 0, -0.1, 0.1) / extents, amounts)
    step = moving * scale * np.einsum("rij,rj->ri", directions, amounts)
    clipped = np.clip(step, -LONGEST_STEP, LONGEST_STEP)
    step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / LONGEST_STEP, 1)
    step = np.where(((clipped - step) * gradient).sum(axis=1, keepdims=True) < 0, clipped, step)
    downhill = moving * scale * np.einsum("rij,rj->ri", directions, forces * flat)
    return step, flat.any(axis=1), downhill / (np.abs(downhill).max(axis=1, keepdims=True) + 1e-300)
