"""The forward model: what each group of features should be at a position, and how surely."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from ..arrays import Array
from ..numerics.model_error import ModelError
from ..numerics.projection import channel_rms, normal_equations
from ..numerics.robust import centred
from ..numerics.spline import Grid, Spline
from ..signals.features import Features
from ..signals.signature import noise_power, signature_inputs
from .comparison import Comparison, Events
from .free_speed import FreeSpeed
from .lattice import Lattice
from .modal_map import ModalMap
from .pick_law import PickLaw

LATTICE_INTERVALS = 26  # Nodes are then closer than a quarter of the shortest wave in the band.
NODE_ERROR = 0.05  # The nearest node is some way off, which counts as an error of the model.
OFFSET_ROUNDS = 4  # Of reweighting; more move a position by under 1 % of its error.
EVENTS_AT_ONCE = 6  # More would not stay in the processor's cache.
LARGEST_INPUT = 4  # In standard deviations, so that a wild pick does not throw the network.
TAIL_DEGREES = 3  # Of Student's t: one wild pick costs little.


@dataclass(frozen=True)
class SignatureMap:
    transfer: Spline
    """H, (sensors, s). Of modes, the third unknown is the logarithm of its stiffness."""
    error: ModelError
    weight: float = 1.0

    def _precision(self, features: Features, spectra: Array, transfer: Array) -> Array:
        assert features.covariances is not None
        return np.linalg.inv(features.covariances + self.error.covariances(spectra, transfer))

    def equations(self, features: Features, rows: Array, offsets: Array | None = None) -> Array:
        """The normal equations in any unknowns, given as to `ForceFit.jacobian`."""
        assert features.spectra is not None
        weights = features.weights[:, :, None]
        spectra, rows = features.spectra * weights, rows * weights[:, None]
        precision = self._precision(features, spectra, rows[:, -1])
        offsets = None if offsets is None else offsets * weights[:, None]
        return normal_equations(spectra, precision, rows, offsets)

    def compare(self, features: Features) -> Comparison:
        """The weights are those of the first step, which saves an inversion in each later one."""
        assert features.spectra is not None
        weights = features.weights[:, :, None]
        spectra, precision = features.spectra * weights, None

        def at(unknowns: Array, events: Events) -> Array:
            nonlocal precision
            rows = self.transfer.at(unknowns) * weights[events, None]
            if precision is None:
                precision = self.weight * self._precision(features, spectra, rows[:, -1])
            return normal_equations(spectra[events], precision[events], rows)

        return at

    def freedom(self, features: Features) -> Array:
        per_sensor = 2 * self.weight * self.error.relative.shape[-1]
        return per_sensor * (np.sign(features.weights).sum(1) - 1)

    def rough_costs(self, features: Features, lattice: Lattice) -> Array:
        """(events, nodes), with each s on its own."""
        assert features.spectra is not None and features.covariances is not None
        spectra = features.spectra * features.weights[:, :, None]
        shares = self.error.relative.diagonal(0, 1, 2).real + NODE_ERROR**2
        error = shares * channel_rms(spectra) ** 2
        trust = features.weights[:, :, None] ** 2 / (noise_power(features.covariances) + error)
        return self.weight * lattice.unexplained(features.spectra, trust).sum(0)


@dataclass(frozen=True)
class PickNoise:
    """How arrival times and peaks scatter about the forward model."""

    scales: Array
    """(groups, sensors)."""
    lateness: Array
    """(groups,): how the scale grows with the time since the first arrival."""
    skew: Array
    """(groups,): how much further picks scatter late than early."""

    def inverse_scales(self, features: Features) -> tuple[Array, Array]:
        """The scalars with nothing missing, and zero trust where they were."""
        assert features.scalars is not None
        since = features.scalars - np.fmin.reduce(features.scalars, axis=2, keepdims=True)
        trust = (features.weights[:, None] > 0) / (
            self.scales * (1 + self.lateness[:, None] * since)
        )
        return np.nan_to_num(since), np.nan_to_num(trust)

    def weigh(self, residuals: Array, trust: Array) -> tuple[Array, Array, Array]:
        """Takes out each group's common offset. Returns residuals, their weights and costs.

        `trust` is (events, groups, sensors). The rest has a last axis of places, since NumPy is
        slow along a short one.
        """
        skew = self.skew[:, None].astype(residuals.dtype)
        early, late = (each[..., None] ** 2 / TAIL_DEGREES for each in (trust * skew, trust / skew))
        mean, half_gap = (late + early) / 2, (late - early) / 2
        weights = np.broadcast_to((trust * trust)[..., None], residuals.shape)
        for _ in range(OFFSET_ROUNDS):
            offsets = np.einsum("...cn,...cn->...n", weights, residuals) / (weights.sum(-2) + 1e-30)
            residuals = residuals - offsets[..., None, :]
            sided = np.sign(residuals) * half_gap + mean
            relief = sided * residuals * residuals + 1
            weights = sided / relief
        return residuals, weights * (TAIL_DEGREES + 1), (TAIL_DEGREES + 1) * np.log(relief)


@dataclass(frozen=True)
class ScalarMap:
    expected: Spline
    """(groups, sensors)."""
    noise: PickNoise
    weights: Array
    """(groups,)."""

    def compare(self, features: Features) -> Comparison:
        scalars, trust = self.noise.inverse_scales(features)

        def at(unknowns: Array, events: Events) -> Array:
            rows = self.expected.at(unknowns).astype(float)
            weighed = self.noise.weigh((scalars[events] - rows[:, -1])[..., None], trust[events])
            rows[:, -1], weights, costs = (each[..., 0] for each in weighed)
            weights = (weights * self.weights[:, None])[:, None]
            rows -= (rows * weights).sum(3, keepdims=True) / (
                weights.sum(3, keepdims=True) + 1e-300
            )
            shape = (*rows.shape[:2], -1)
            gram = (rows * weights).reshape(shape) @ rows.reshape(shape).mT
            gram[:, -1, -1] = costs.sum(2) @ self.weights
            return gram

        return at

    def freedom(self, features: Features) -> Array:
        assert features.scalars is not None
        present = np.isfinite(features.scalars) & (features.weights[:, None] > 0)
        return np.maximum(present.sum(2) - 1, 0) @ self.weights

    def rough_costs(self, features: Features, lattice: Lattice) -> Array:
        scalars, trust = (part.astype(np.float32) for part in self.noise.inverse_scales(features))
        costs = self.noise.weigh(scalars[..., None] - lattice.by_group, trust)[2]
        return self.weights @ costs.sum(2)


@dataclass(frozen=True)
class Forward:
    signature: SignatureMap | None
    scalars: ScalarMap | None
    search: Grid
    """Where a blow is looked for when the network's answer does not fit."""
    temperature: float = 0.0
    """Above zero, the answer is the mean of all positions that fit, not the best one."""
    modes: ModalMap | None = None
    """Identified ones. They compare in the place of the signature's table, which is theirs."""
    law: PickLaw | None = None
    """Of the first group of scalars. It weighs the positions that are averaged."""
    round_mm: float = 0.0
    """The circumference, where y closes on itself."""
    speed_spread: float = 0.0
    """Of its logarithm. Above zero, each blow's picks are compared at a speed of their own."""

    @cached_property
    def _free_speed(self) -> FreeSpeed | None:
        if not (self.scalars and self.speed_spread):
            return None
        expected, pick_us = self.scalars.expected, self.scalars.noise.scales.item(0)
        usual_us = float(np.abs(centred(expected.values(self.search.nodes_mm))).mean())
        return FreeSpeed(expected, pick_us, usual_us, self.speed_spread)

    @cached_property
    def groups(self) -> list[tuple[SignatureMap | ModalMap | ScalarMap | FreeSpeed, Spline]]:
        first = self.modes or self.signature
        signature = [(first, self.signature.transfer)] if first and self.signature else []
        last = self._free_speed or self.scalars
        return [*signature, *([(last, last.expected)] if last else [])]

    @cached_property
    def lattices(self) -> list[Lattice]:
        return [Lattice(surface.values(self.search.nodes_mm)) for _, surface in self.groups]

    def rough_costs(self, features: Features) -> Array:
        costs = []
        for start in range(0, len(features), EVENTS_AT_ONCE):
            part = features.take(slice(start, start + EVENTS_AT_ONCE))
            pairs = zip(self.groups, self.lattices, strict=True)
            rough = reduce(np.add, (group.rough_costs(part, nodes) for (group, _), nodes in pairs))
            costs.append(self.modes.shortlisted(part, rough, self.search) if self.modes else rough)
        return np.concatenate(costs)

    def node_costs(self, features: Features) -> Array:
        """(events, nodes): the best that is known of how well each node fits."""
        if self.law is None or features.scalars is None:
            return self.rough_costs(features)
        return self.law.costs(np.where(features.weights > 0, features.scalars[:, 0], np.nan))

    def network_inputs(self, features: Features, sensors: int) -> Array:
        """What the inverse network sees of the first `sensors` channels."""
        if speed := self._free_speed:
            return (speed.scaled(features)[0] / speed.usual_spread_us).astype(np.float32)
        parts = []
        if self.signature:
            assert features.spectra is not None and features.covariances is not None
            parts.append(signature_inputs(features.spectra[:, :sensors], features.covariances))
        if self.scalars:
            assert features.scalars is not None
            used = self.scalars.weights > 0
            spread, scalars = self._scalar_spread[used, None], features.scalars[:, used, :sensors]
            present = np.isfinite(scalars)
            values = np.where(present, scalars, 0)
            values -= values.sum(2, keepdims=True) / np.maximum(present.sum(2, keepdims=True), 1)
            parts.append(
                (present * values / spread)
                .clip(-LARGEST_INPUT, LARGEST_INPUT)
                .reshape(len(features), -1)
            )
        return np.concatenate(parts, axis=1, dtype=np.float32)

    @cached_property
    def _scalar_spread(self) -> Array:
        return self.lattices[-1].values.std(2).mean(0) + 1e-9
