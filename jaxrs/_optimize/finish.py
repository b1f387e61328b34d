"""Newton's method on the objective, which sharpens an optimum and says what kind it is."""

import numpy as np

from jaxrs._optimize.plateaus import Holds, scan
from jaxrs._optimize.walk import FARTHEST, LONGEST_STEP, Terrain, Walk, search_line
from jaxrs._problem.status import Status

_MOST_STEPS = 150
_FAINT = 1e-7  # A slope and a curvature this small beside the objective call for a scan.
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
    for _ in range(_MOST_STEPS):
        if not len(going):
            break
        active, here = rows[going], walk.now.take(rows[going])
        hessian = _hessian(terrain, walk, active, free[going] & ~holds.held[active])
        felt = np.abs(here.gradient) + np.abs(np.diagonal(hessian, axis1=1, axis2=2))
        size = np.maximum(np.abs(here.value), walk.size[active])[:, None]
        was_held = holds.held[active]
        faint = was_held | (felt <= _FAINT * size) | (np.abs(here.position) >= FARTHEST)
        again = scan(terrain, walk, active, faint & free[going], holds)
        again |= (was_held & ~holds.held[active]).any(axis=1)

        moving = free[going] & ~holds.held[active]
        step, flat = _newton(hessian, here.gradient, moving, terrain.tolerance)
        length = np.abs(step).max(axis=1)
        short = ~again & (length <= terrain.tolerance)
        status[going[short]] = np.where(flat[short], Status.NOT_UNIQUE, Status.OK)
        ended = short | (length > reach[going])

        if len(k := np.flatnonzero(short & (length > 0))):
            last = terrain.at(active[k], here.position[k] + step[k])
            walk.move(active[k[last.usable]], last.take(last.usable))
        if len(k := np.flatnonzero(~ended & ~again)):
            new, obstacle = search_line(terrain, active[k], here.take(k), step[k])
            walk.move(active[k], new)
            # A kink with no slope on one side of it is rounding noise.
            slope = np.abs((new.gradient * step[k]).sum(axis=1)) / length[k]
            rough = (obstacle == Status.OK) & (slope < _FAINT * np.abs(new.value))
            hit = (obstacle != Status.NOT_COMPUTED) & ~rough
            status[going[k[hit]]], stopped[going[k[hit]]] = obstacle[hit], step[k[hit]]
            ended[k[hit]] = True
        going = going[~ended]
    return status, stopped


def _hessian(terrain: Terrain, walk: Walk, rows: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """By central differences of the gradient or, beside a jump or a failed point, one-sided ones."""
    hessian = np.zeros((*moving.shape, moving.shape[1]))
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
    return (hessian + hessian.mT) / 2


def _newton(
    hessian: np.ndarray, gradient: np.ndarray, moving: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The step with every curvature taken as positive, and whether one of them is flat."""
    gradient, diagonal = gradient * moving, np.diagonal(hessian, axis1=1, axis2=2)
    scale = 1 / np.sqrt(np.where(moving, np.abs(diagonal) + np.abs(gradient), 1) + 1e-300)
    both = moving[:, :, None] & moving[:, None, :]
    scaled = np.where(both, scale[:, :, None] * hessian * scale[:, None, :], np.eye(len(scale.T)))
    curvatures, directions = np.linalg.eigh(scaled)
    forces = -np.einsum("rij,ri->rj", directions, scale * gradient)
    # A direction with no curvature gets the longest step, and does not crowd out the others.
    extents = np.abs(scale[:, :, None] * directions).max(axis=1)
    stiffness = np.maximum(np.abs(curvatures), np.abs(forces) * extents / LONGEST_STEP)
    amounts = forces / np.maximum(stiffness, _FLAT)
    summit = (curvatures < -_FLAT) & (np.abs(amounts) * extents < 1e3 * tolerance)
    amounts = np.where(summit, np.where(forces < 0, -0.1, 0.1) / extents, amounts)
    step = moving * scale * np.einsum("rij,rj->ri", directions, amounts)
    step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / LONGEST_STEP, 1)
    return step, (np.abs(curvatures) <= _FLAT).any(axis=1)
