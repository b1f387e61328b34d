"""The objective's Hessian by finite differences, and a Newton step from it that goes downhill."""

from typing import NamedTuple

import numpy as np

from jaxrs._optimize.iterates import LONGEST_STEP, TINY, Problem, Sample

_MOST_AT_ONCE = 2**18  # Elements of the Hessians that are differenced in one call.
# If one side's differences are larger than the other's by this factor, it has a jump.
_SMOOTH = 1.1
_ROUGH = 0.01  # The relative disagreement of the two sides at which a curvature is not trusted.
_FLAT = 1e-6  # An eigenvalue of the Hessian, once its diagonal is scaled to 1.
_AT_REST = 1e3  # A step of fewer tolerances than this leaves a coordinate nearly where it is.
_OFF_A_SUMMIT = 0.1  # The step from a stationary point along a direction of negative curvature.


class Step(NamedTuple):
    """Newton's step for each row, which leaves out any direction that is flat."""

    change: np.ndarray
    is_flat: np.ndarray  # Whether there is such a direction.
    downhill: np.ndarray  # The way down along those directions, with a largest element of 1.


def differenced(
    problem: Problem, rows: np.ndarray, at: Sample, moving: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian in the `moving` coordinates, and those in which it is too rough to be trusted.

    The differences of the gradient are central or, beside a jump or a failed point, one-sided.
    """
    hessian, rough = np.zeros((*moving.shape, moving.shape[1])), np.zeros_like(moving)
    pairs = np.argwhere(moving)
    for part in np.array_split(pairs, len(pairs) * moving.shape[1] // _MOST_AT_ONCE + 1):
        if not len(part):
            break
        row, axis = part.T
        here, along, sides = at.take(row), axis[:, None] == np.arange(moving.shape[1]), []
        for shift in (problem.increment, -problem.increment):
            probe = problem.sample(rows[row], here.position + shift * along)
            change = (probe.gradient - here.gradient) * moving[row] / shift
            sides.append(np.where(probe.usable[:, None], change, np.inf))
        forward, backward = (np.abs(side).max(axis=1, keepdims=True) for side in sides)
        gentler = np.nan_to_num(np.where(forward < backward, *sides), posinf=0)
        smooth = np.maximum(forward, backward) < _SMOOTH * np.minimum(forward, backward)
        hessian[row, axis] = np.where(smooth, (sides[0] + sides[1]) / 2, gentler)
        ahead, behind = (side[along] for side in sides)
        rough[row, axis] = ~(np.abs(ahead - behind) < _ROUGH * np.abs(ahead + behind))
    return (hessian + hessian.mT) / 2, rough


def newton_step(
    hessian: np.ndarray, gradient: np.ndarray, moving: np.ndarray, tolerance: float
) -> Step:
    """The saddle-free Newton step (Dauphin et al. 2014), which takes each eigenvalue as positive.

    Near a bound a coordinate's slope and curvature both fall exponentially, so the coordinates
    differ by many orders of magnitude. Each is first scaled by the larger of its two.
    """
    gradient, diagonal = gradient * moving, np.diagonal(hessian, axis1=1, axis2=2)
    own = np.where(moving, np.maximum(np.abs(diagonal), np.abs(gradient)), 1) + TINY
    scale, identity = own**-0.5, np.eye(moving.shape[1], dtype=bool)
    # A coordinate far from rest counts as convex, or its errors would spread to fainter ones.
    resting = np.abs(gradient) < _AT_REST * tolerance * own
    kept = moving[:, :, None] & moving[:, None, :] & (~identity | resting[:, None, :])
    scaled = np.where(kept, scale[:, :, None] * hessian * scale[:, None, :], identity)
    eigenvalues, eigenvectors = np.linalg.eigh(scaled)

    def in_coordinates(components: np.ndarray) -> np.ndarray:
        return moving * scale * np.einsum("rij,rj->ri", eigenvectors, components)

    slopes = np.einsum("rij,ri->rj", eigenvectors, scale * gradient)
    lengths = np.abs(scale[:, :, None] * eigenvectors).max(axis=1)  # Of each, in the coordinates.
    # A direction with no curvature gets the longest step, and does not crowd out the others.
    curvatures = np.maximum(np.abs(eigenvalues), np.abs(slopes) * lengths / LONGEST_STEP)
    flat = curvatures <= _FLAT
    components = -slopes * ~flat / np.maximum(curvatures, _FLAT)
    summit = (eigenvalues < -_FLAT) & (np.abs(components) * lengths < _AT_REST * tolerance)
    off_it = np.where(slopes > 0, -_OFF_A_SUMMIT, _OFF_A_SUMMIT) / lengths
    step = _shortened(in_coordinates(np.where(summit, off_it, components)), gradient)
    downhill = in_coordinates(-slopes * flat)
    return Step(step, flat.any(axis=1), downhill / (_length(downhill) + TINY))


def _shortened(step: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """A step within `LONGEST_STEP`: clipped or else scaled down, whichever descends more."""
    clipped = np.clip(step, -LONGEST_STEP, LONGEST_STEP)
    scaled = step / np.maximum(_length(step) / LONGEST_STEP, 1)
    return np.where(((clipped - scaled) * gradient).sum(axis=1, keepdims=True) < 0, clipped, scaled)


def _length(steps: np.ndarray) -> np.ndarray:
    return np.abs(steps).max(axis=1, keepdims=True)
