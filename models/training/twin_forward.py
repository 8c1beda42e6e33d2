"""A twin and its refinement as a forward model."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, dot_along
from ..features import Features
from ..forward import LATTICE_INTERVALS, Forward, SignatureMap
from ..surface import Grid, Surface
from ..twin import Twin
from .examples import sites_of, sum_by
from .radial import Radial, spread_out

TABLE_INTERVALS = 24
STIFFNESS_STEP = 0.1


def plate_grid(twin: Twin, intervals: int = TABLE_INTERVALS) -> Grid:
    """All of the plate, so that a blow outside the area is found there; but a held edge itself
    does not move, and has no signature."""
    area, half_mm = twin.rig.area, 0.97 * np.array(twin.plate.plate.size_mm) / 2
    return Grid.over(
        np.minimum(-half_mm, area.low_mm), np.maximum(half_mm, area.high_mm), intervals
    )


class Refinement:
    """What a twin gets wrong at the calibration sites, as a share of its signature's size."""

    def __init__(
        self, transfer: Array, features: Features, landed_mm: Array, labels_mm: Array
    ) -> None:
        """`transfer` is the twin's, where each blow landed."""
        assert features.spectra is not None and features.covariances is not None
        sites_mm, site = sites_of(labels_mm)
        unit, weights = transfer / size_of(transfer), features.weights[:, :, None]
        force = dot_along(unit * weights**2, features.spectra, axis=1) / (
            np.abs(unit * weights) ** 2
        ).sum(1)
        noise = features.covariances.diagonal(0, 1, 2).real
        trust = np.abs(force) ** 2 / noise
        misses = (features.spectra / force[:, None] - unit) * (weights > 0)
        total = sum_by(site, trust, len(sites_mm))
        kept = spread_out(sites_mm)
        self.values = (sum_by(site, misses * trust[:, None], len(total)) / total[:, None])[kept]
        self.centres_mm = (sum_by(site, landed_mm, len(total)) / np.bincount(site)[:, None])[kept]
        self.noise = 1 / total[kept]

    def band(self, k: int) -> tuple[Array, Array, Array]:
        return self.centres_mm, self.values[:, :, k], self.noise[:, k]

    def shapes(self) -> list[Radial]:
        return [Radial.likeliest(*self.band(k)) for k in range(self.values.shape[2])]

    def at(self, shapes: list[Radial], points_mm: Array) -> Array:
        return np.stack(
            [shape.predict(*self.band(k), points_mm) for k, shape in enumerate(shapes)], 2
        )


def twin_forward(twin: Twin, s: Array, error: Array) -> Forward:
    grid = plate_grid(twin)
    # A stiffer plate answers at s as this one does at a lower s.
    scaled = np.outer(np.exp(STIFFNESS_STEP * np.array([1, 0, -1]) / 2), s).ravel()
    responses = (
        twin.transfer(scaled, grid.nodes_mm)
        * np.tile(twin.electronics(s), 3)
        / twin.electronics(scaled)
    )
    softer, middle, stiffer = np.split(responses, 3, axis=2)
    slope, bend = (stiffer - softer) / 2, (stiffer + softer) / 2 - middle
    layers = np.stack([middle, slope / STIFFNESS_STEP, bend / STIFFNESS_STEP**2], 1)
    return Forward(SignatureMap(grid.fit(layers), error), None, plate_grid(twin, LATTICE_INTERVALS))


def corrected(forward: Forward, change: Array) -> Forward:
    """`change` is added to the transfer function, and is given at its grid's nodes."""
    assert forward.signature
    surface = forward.signature.transfer
    coefficients = surface.coefficients.copy()
    coefficients[:, :, :1] += surface.grid.fit(change[:, None]).coefficients
    return replace(
        forward, signature=replace(forward.signature, transfer=Surface(surface.grid, coefficients))
    )


def size_of(transfer: Array) -> Array:
    return np.sqrt((np.abs(transfer) ** 2).mean(1, keepdims=True))
