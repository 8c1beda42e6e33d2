"""Compares a blow's signature with identified modes.

Each interpolated shape is off by an amount of its own, which is solved for under its prior. A
shape that the taps are too far apart to trace thereby says nothing, and spoils no other.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array
from ..numerics.gauss_newton import eliminate, gauss_newton
from ..numerics.projection import channel_power
from ..numerics.spline import Grid, Spline
from ..signals.features import Features
from ..signals.signature import noise_power
from ..structures.identified import IdentifiedModes
from .comparison import ALL, Comparison, Events
from .lattice import Lattice
from .pulse import Pulse, Pulses

FREE = 100  # A pulse's size, time and width are free, so their prior is this wide.
RAISED_FROM = 2  # Times the expected power of the residual, over a stretch of the band.
PULLING = 50  # The chi-square that a blow from the other side must gain, as it is rare.
EVENTS_AT_ONCE = 32
STIFFNESS_STEP, STIFFNESS_REACH = 1e-4, 0.02  # The second is as far as first order holds.
SHORTLIST = 12
LINEAR_WITHIN = 3e-3  # Of the span, and of the stiffness.
LEAST_FACTOR = 0.02  # Of the usual one. Beyond a held edge, an interpolated one is negative.
NODE_ERROR = 0.05  # Of H, at the lattice's nearest node.


def noise_of(features: Features) -> Array:
    """(events, sensors, s). It is vast for a sensor that is left out."""
    assert features.covariances is not None
    return noise_power(features.covariances) / (features.weights[:, :, None] ** 2 + 1e-30)


def flat(values: Array) -> Array:
    """From complex (..., sensors, s) to one real axis."""
    values = np.ascontiguousarray(values).reshape(*values.shape[:-2], -1)
    return values.view(values.real.dtype)


def _whitened(rows: Array, variances: Array, transfer: Array, excess: Array) -> Array:
    """What the force has beyond the pulse is taken out too, as far as its variance allows."""
    whitening = variances[:, None] ** -0.5
    along, rows = transfer * whitening, (rows * whitening).astype(np.complex64)
    strength = channel_power(along) + 1e-300
    taken = along * ((1 - (1 + excess[:, None] * strength) ** -0.5) / strength)[:, None] ** 0.5
    taken = taken.astype(np.complex64)
    rows -= taken * np.einsum("eck,erck->erk", taken[:, 0].conj(), rows)[:, :, None]
    return 2**0.5 * flat(rows).astype(float)


@dataclass(frozen=True)
class ModalMap:
    s: Array
    """Per sample."""
    modes: IdentifiedModes
    shapes: Spline
    factors: Spline
    """What all shapes were divided by, to make them smoother. Only the force needs it."""
    errors: Array
    """(modes, modes): rows of how the shapes may be wrong at a position left out."""
    unexplained: Array
    """(sensors, s): the variance of what no mode explains of H."""

    @cached_property
    def pulses(self) -> Pulses:
        return Pulses(self.s)

    @cached_property
    def variances(self) -> Array:
        """(sensors, s): of H, with the shapes' errors."""
        changes = np.tensordot(self.errors, self.modes.responses(self.s), 1)
        return self.unexplained + (np.abs(changes) ** 2).sum(0)

    @cached_property
    def _usual_power(self) -> Array:
        shapes = self.shapes.values(self.shapes.grid.nodes_mm[::7])
        return (np.abs(np.tensordot(shapes, self.modes.responses(self.s), 1)) ** 2).mean(
            0
        ) + self.variances

    def sizes(self, transfer: Array) -> Array:
        """(events, 1, 1): H's mean square, against the usual one. Its errors grow with it, or the
        place where the structure is stiffest would fit any blow."""
        return (np.abs(transfer) ** 2 / self._usual_power).mean((1, 2), keepdims=True) + 1e-12

    def responses(self, log_stiffness: Array) -> Array:
        """(events, modes, sensors, s). A stiffer structure answers as this one does at lower s."""
        return self.modes.responses(np.outer(np.exp(-log_stiffness / 2), self.s))

    def transfer(self, unknowns: Array) -> Array:
        shapes = self.shapes.values(unknowns[:, :2])
        return np.einsum("em,emck->eck", shapes, self.responses(unknowns[:, 2]))

    def pulse(self, spectra: Array, noise: Array, transfer: Array) -> tuple[Pulse, Array]:
        """The force that this H implies, and its power without the scatter from s to s."""
        trust = np.where(noise < 1e20 * noise.min(1, keepdims=True), 1 / self.variances, 0)
        power = (np.abs(spectra) ** 2 * trust).sum(1)
        sizes = self.sizes(transfer)
        power /= ((np.abs(transfer) ** 2 / sizes + self.variances) * trust).sum(1)
        power = np.exp(np.log(power + 1e-300) @ self.pulses.smoothing)
        weighted = transfer.conj() / (noise + power[:, None] * self.variances)
        precision = (weighted * transfer).real.sum(1) + 1e-300
        return self.pulses.fit((weighted * spectra).sum(1) / precision, precision), power

    def force(self, features: Features, unknowns: Array) -> Array:
        """(events, s), of blows at these places and stiffnesses."""
        assert features.spectra is not None
        pulse = self.pulse(features.spectra, noise_of(features), self.transfer(unknowns))[0]
        return pulse.force / self.gains(unknowns)

    def gains(self, unknowns: Array) -> Array:
        """(events, 1)."""
        return self.factors.values(unknowns[:, :2]).clip(LEAST_FACTOR)

    def _equations(self, spectra: Array, noise: Array, unknowns: Array) -> Array:
        responses = self.responses(unknowns[:, 2])
        shapes, size = self.shapes.at(unknowns[:, :2]), (len(unknowns), -1, *spectra.shape[1:])
        rows = (shapes @ flat(responses)).view(complex).reshape(size)
        transfer = rows[:, -1:]
        stiffer = self.transfer(unknowns + (0, 0, STIFFNESS_STEP))[:, None]
        pulse, power = self.pulse(spectra, noise, transfer[:, 0])
        force, plain = pulse.force[:, None, None], pulse.plain[:, None, None]
        shifts = (self.errors @ flat(responses)).view(complex).reshape(size) * force
        rows = np.concatenate(
            [
                shifts * self.sizes(transfer[:, 0])[:, None] ** 0.5,
                FREE * transfer * self.pulses.changes[:, None] * plain,
                rows[:, :2] * force,
                (stiffer - transfer) / STIFFNESS_STEP * force,
                spectra[:, None] - transfer * plain,
            ],
            axis=1,
        )
        variances, nuisance = noise + power[:, None] * self.unexplained, rows.shape[1] - 4
        real = _whitened(rows, variances, transfer, pulse.excess)
        own, left = real[:, :nuisance], real[:, -1:].mT
        left = left - own.mT @ np.linalg.solve(own @ own.mT + np.eye(nuisance), own @ left)
        # A stretch of a channel that no choice of shapes explains counts less.
        powers = (left.reshape(*spectra.shape, 2) ** 2).mean(3) @ self.pulses.smoothing
        raised = np.maximum(powers / RAISED_FROM, 1)
        real = _whitened(rows, variances * raised, transfer, pulse.excess)
        equations = eliminate(real @ real.mT, nuisance, 1.0)
        equations[:, -1, -1] += 2 * RAISED_FROM * np.log(raised).sum((1, 2))
        equations[:, -1, -1] += pulse.oddness + PULLING * pulse.pulls
        return equations

    def compare(self, features: Features) -> Comparison:
        """An event that has hardly moved keeps its equations, since few need many steps."""
        spectra, noise = features.spectra, noise_of(features)
        assert spectra is not None
        known, known_at = np.zeros((len(noise), 4, 4)), np.full((len(noise), 3), np.inf)
        near = LINEAR_WITHIN * np.array([*[self.shapes.grid.span_mm] * 2, 1])

        def at(unknowns: Array, events: Events) -> Array:
            moved = ~(np.abs(unknowns - known_at[events]) < near).all(1)
            stale = np.arange(len(known))[events][moved]
            known_at[stale] = unknowns[moved]
            for start in range(0, len(stale), EVENTS_AT_ONCE):
                rows = stale[start : start + EVENTS_AT_ONCE]
                known[rows] = self._equations(spectra[rows], noise[rows], known_at[rows])
            shift = np.tile(np.eye(4), (len(unknowns), 1, 1))
            shift[:, :3, 3] = known_at[events] - unknowns
            return shift.mT @ known[events] @ shift

        return at

    def freedom(self, features: Features) -> Array:
        return 2.0 * len(self.s) * (features.weights > 0).sum(1)

    def rough_costs(self, features: Features, lattice: Lattice) -> Array:
        """(events, nodes), with each s on its own and any force."""
        assert features.spectra is not None
        spectra, sizes = features.spectra, lattice.mean_powers
        power = channel_power(spectra / np.sqrt(sizes) * features.weights[:, :, None]) / len(sizes)
        trust = 1 / (noise_of(features) + power[:, None] * (self.variances + NODE_ERROR**2 * sizes))
        return np.log(np.maximum(lattice.unexplained(spectra, trust), 0) + len(sizes)).sum(0)

    def shortlisted(self, features: Features, rough_costs: Array, lattice: Grid) -> Array:
        """The full costs at the best few minima of the rough ones, and infinite costs elsewhere.

        With any force allowed, a place half a wave away may fit better than the right one."""
        costs = rough_costs.reshape(len(features), *np.add(lattice.intervals, 6))
        padded = np.pad(costs, ((0, 0), (1, 1), (1, 1)), "edge")
        around = sliding_window_view(padded, (3, 3), axis=(1, 2)).min((3, 4))
        minima = np.where(costs > around, costs + np.ptp(costs), costs).reshape(len(costs), -1)
        nodes = np.argsort(minima, axis=1)[:, :SHORTLIST]
        events = np.arange(len(features)).repeat(SHORTLIST)
        unknowns = np.column_stack([lattice.nodes_mm[nodes.ravel()], np.zeros(len(events))])
        equations = self.compare(features.take(events))(unknowns, ALL)
        reach = np.r_[(lattice.high_mm - lattice.low_mm) / lattice.intervals, STIFFNESS_REACH]
        step = gauss_newton(equations, np.diag(reach**-2))
        full = np.full(rough_costs.shape, np.inf)
        full[events, nodes.ravel()] = equations[:, -1, -1] - np.vecdot(step.change, step.gradient)
        return full
