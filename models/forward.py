"""The forward model: what each group of features should be at a position, and how surely."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array, dot_along
from .features import Features
from .signature import project, with_model_error
from .surface import Grid, Surface

LATTICE_INTERVALS = 26
TAIL_DEGREES = 3  # Of Student's t: one wild pick costs little.

Comparison = Callable[[Array], Array]
"""From the unknowns to the normal equations, with the residual last and the cost in the corner."""


@dataclass(frozen=True)
class SignatureMap:
    transfer: Surface
    """H, (sensors, s). A twin's third unknown is the logarithm of its stiffness."""
    error: Array
    """The covariance over s of its relative error."""
    weight: float = 1.0

    def compare(self, features: Features) -> Comparison:
        assert features.spectra is not None and features.covariances is not None
        weights, covariances = features.weights[:, :, None], features.covariances
        spectra, precision = features.spectra * weights, None

        def normal_equations(unknowns: Array) -> Array:
            nonlocal precision
            rows = self.transfer.at(unknowns) * weights[:, None]
            if precision is None:
                total = with_model_error(covariances, spectra, rows[:, -1], self.error)
                precision = self.weight * np.linalg.inv(total)
            return project(spectra, precision, rows)

        return normal_equations

    def freedom(self, features: Features) -> Array:
        return 2 * self.weight * len(self.error) * ((features.weights > 0).sum(1) - 1)

    def rough_costs(self, features: Features, lattice: Array) -> Array:
        """(events, nodes), with each s on its own."""
        assert features.spectra is not None and features.covariances is not None
        weights = features.weights**2
        power = np.einsum("ec,eck->ek", weights, np.abs(features.spectra) ** 2)
        # The nearest node is some way off, which counts as an error of the model.
        error = (self.error.diagonal().real + 0.05**2) * power / weights.shape[1]
        trust = 1 / (features.covariances.diagonal(0, 1, 2).real + error)
        by_s = lattice.transpose(2, 1, 0)
        weighted = (features.spectra * weights[:, :, None]).conj().transpose(2, 0, 1)
        explained = np.abs(weighted @ by_s) ** 2 / (weights @ np.abs(by_s) ** 2 + 1e-300)
        return self.weight * np.einsum("ek,ken->en", trust, power.T[:, :, None] - explained)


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
        """Takes out each group's common offset. Returns residuals, their weights and costs."""
        skew = self.skew[:, None].astype(residuals.dtype)
        early, late = (trust * skew) ** 2, (trust / skew) ** 2
        weights = trust * trust
        for _ in range(4):
            total = np.einsum("...c->...", weights) + 1e-30
            residuals = (
                residuals - (np.einsum("...c,...c->...", weights, residuals) / total)[..., None]
            )
            sided = np.where(residuals > 0, late, early)
            relief = 1 + sided * residuals * residuals / TAIL_DEGREES
            weights = sided / relief
        return residuals, weights * (1 + 1 / TAIL_DEGREES), (TAIL_DEGREES + 1) * np.log(relief)


@dataclass(frozen=True)
class ScalarMap:
    expected: Surface
    """(groups, sensors)."""
    noise: PickNoise
    weights: Array
    """(groups,)."""

    def compare(self, features: Features) -> Comparison:
        scalars, trust = self.noise.inverse_scales(features)

        def normal_equations(unknowns: Array) -> Array:
            rows = self.expected.at(unknowns).astype(float)
            rows[:, -1], weights, costs = self.noise.weigh(scalars - rows[:, -1], trust)
            weights = (weights * self.weights[:, None])[:, None]
            rows -= (rows * weights).sum(3, keepdims=True) / (
                weights.sum(3, keepdims=True) + 1e-300
            )
            shape = (*rows.shape[:2], -1)
            gram = (rows * weights).reshape(shape) @ rows.reshape(shape).mT
            gram[:, -1, -1] = costs.sum(2) @ self.weights
            return gram

        return normal_equations

    def freedom(self, features: Features) -> Array:
        assert features.scalars is not None
        present = np.isfinite(features.scalars) & (features.weights[:, None] > 0)
        return np.maximum(present.sum(2) - 1, 0) @ self.weights

    def rough_costs(self, features: Features, lattice: Array) -> Array:
        scalars, trust = (
            part.astype(np.float32)[:, None] for part in self.noise.inverse_scales(features)
        )
        return np.einsum("engc,g->en", self.noise.weigh(scalars - lattice, trust)[2], self.weights)


@dataclass(frozen=True)
class Forward:
    signature: SignatureMap | None
    scalars: ScalarMap | None
    search: Grid
    """Where a blow is looked for when the network's answer does not fit."""
    temperature: float = 0.0
    """Above zero, the answer is the mean of all positions that fit, not the best one."""

    @cached_property
    def groups(self) -> list[tuple[SignatureMap | ScalarMap, Surface]]:
        signature = [(self.signature, self.signature.transfer)] if self.signature else []
        return [*signature, *([(self.scalars, self.scalars.expected)] if self.scalars else [])]

    @cached_property
    def lattices(self) -> list[Array]:
        return [surface.values(self.search.nodes_mm) for _, surface in self.groups]

    def rough_costs(self, features: Features) -> Array:
        costs = []
        for start in range(0, len(features), 16):
            part = features.take(slice(start, start + 16))
            pairs = zip(self.groups, self.lattices, strict=True)
            costs.append(sum(group.rough_costs(part, nodes) for (group, _), nodes in pairs))
        return np.concatenate(costs)

    def network_inputs(self, features: Features, sensors: int) -> Array:
        """What the inverse network sees of the first `sensors` channels."""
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
            parts.append((present * values / spread).clip(-4, 4).reshape(len(features), -1))
        return np.concatenate(parts, axis=1, dtype=np.float32)

    @cached_property
    def _scalar_spread(self) -> Array:
        return self.lattices[-1].std(2).mean(0) + 1e-9


def signature_inputs(spectra: Array, covariances: Array) -> Array:
    """Three diagonals of u u^H at every other s, fading where there is only noise."""
    spectra, sensors = spectra[:, :, ::2], spectra.shape[1]
    noise = covariances.diagonal(0, 1, 2)[:, ::2]
    power = (dot_along(spectra, spectra, axis=1) + 2 * sensors * noise).real
    scaled = spectra.conj() * (sensors / power)[:, None]
    ring = np.concatenate([spectra, spectra[:, :2]], axis=1)
    products = [scaled * ring[:, step : step + sensors] for step in range(3)]
    return np.concatenate(products, axis=1).reshape(len(spectra), -1).view(np.float64)
