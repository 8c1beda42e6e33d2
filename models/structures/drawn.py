"""Modes from a drawing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..numerics.threads import beside, map_in_threads
from ..rig import Area, Plate
from . import specimen as p
from .basis import ModalBasis, modes_from
from .membrane import membrane_forms
from .outlines import Outline
from .ritz import DERIVATIVES, Projection, V, W, assemble
from .shell import Shell
from .structure import Sensitivities, Structure

# Ritz functions per field. With them the modes in the signature's band are within 0.1 % on a
# plain plate, and within 1 % where blades or curvature make the shapes rougher.
PLAIN_TERMS, ROUGH_TERMS = 200, 360
FINE_SHARE = 3.0
# Shell theory is of no use on a block, and a film is held by its tension and not by bending.
LEAST_SLENDERNESS, MOST_SLENDERNESS = 4, 10_000
DIFFERENCE_STEP = 1e-6
EDGE_NAMES = ("lowest x", "highest x", "lowest y", "highest y")


@dataclass(frozen=True)
class RitzShapes:
    outline: Outline
    vectors: Array
    """(5, functions of x, functions of y, modes)."""
    strains: Array
    """Of the middle surface and its curvatures, as combinations of DERIVATIVES."""
    height_m: float
    fields: Sequence[int]
    """Those in use. The others' vectors are zero."""

    def derivative(self, points_mm: Array, field: int, order_x: int, order_y: int) -> Array:
        (x_axis, y_axis), points_m = self.outline.axes, self.outline.nearest(points_mm / 1e3)
        along_x, along_y = x_axis.at(points_m[:, 0], order_x), y_axis.at(points_m[:, 1], order_y)
        functions = (along_x[:, :, None] * along_y[:, None]).reshape(len(points_m), -1)
        return functions @ self.vectors[field].reshape(functions.shape[1], -1)

    def deflections(self, points_mm: Array) -> Array:
        return self.derivative(points_mm, W, 0, 0)

    def face_values(self, points_mm: Array, on_struck_face: Array) -> Array:
        points = self.outline.scattered(points_mm / 1e3, np.ones(len(points_mm))).points
        along_x, along_y = points.functions
        fields, in_x, in_y = np.transpose(DERIVATIVES)
        functions = along_x[in_x][..., None] * along_y[in_y]
        values = np.zeros((len(points_mm), len(DERIVATIVES), self.vectors.shape[-1]))
        for field in self.fields:
            vectors = self.vectors[field]
            values[:, fields == field] = np.tensordot(functions[fields == field], vectors).swapaxes(
                0, 1
            )
        z_m = np.where(on_struck_face, -0.5, 0.5)[:, None, None] * self.height_m
        strains = (self.strains[:3] + z_m * self.strains[3:]) @ values
        return np.hstack([values[:, None, DERIVATIVES.index((W, 0, 0))], strains])


class DrawnStructure(Structure):
    stiffness, laws = p.STIFFNESS, p.LAWS

    def __init__(self, plate: Plate, area: Area, fineness: float = 1.0) -> None:
        """`fineness` scales the number of Ritz functions; above 1, that of a plain plate."""
        length_mm, self.thickness_mm = max(plate.extent_mm), plate.height_mm
        if not LEAST_SLENDERNESS <= length_mm / plate.height_mm <= MOST_SLENDERNESS:
            raise InputError(
                f"plate: it is {length_mm:g} mm long and {plate.height_mm:g} mm thick, and its "
                f"modes can be worked out for {LEAST_SLENDERNESS} to {MOST_SLENDERNESS:,} times as "
                "long as thick; check the units"
            )
        self._plate, self._area = plate, area
        usual = ROUGH_TERMS if area.radius_mm or plate.stiffeners else PLAIN_TERMS
        terms = max(min(fineness, 1) * usual, fineness * PLAIN_TERMS)
        self.shell = shell = Shell(plate, area, round(terms))
        self.spread = p.specimen_spread(
            shell.stretches, bool(area.radius_mm), len(plate.stiffeners), plate.core is not None
        )
        self.high_mm = 1e3 * shell.outline.size_m / 2
        self.low_mm = -self.high_mm
        self.mass_kg = shell.wall.mass_kg_m2 * float(shell.outline.surface.weights.sum())
        self.contact_modulus_GPa = plate.material.constants[1]
        # Any elastic mode lies above this: a cantilever's first is 40 times as high.
        rigidity_N_m = np.linalg.eigvalsh(shell.wall.bending[:2, :2])[0]
        self._rigid_below = 0.3 * rigidity_N_m / shell.wall.mass_kg_m2 / (length_mm / 1e3) ** 4
        self._eigenpairs = lru_cache(maxsize=3)(self._solve)

    def _solve(self, key: bytes) -> tuple[Array, RitzShapes]:
        """All fields but the deflection follow it statically (Guyan 1965)."""
        specimen, shell = np.frombuffer(key), self.shell
        energies = shell.energies(specimen)
        stiffness, mass = map_in_threads(partial(assemble, fields=shell.fields), energies)
        stiffness += self._rigid_below * mass  # So that a free structure's is regular too.
        nx, ny = (axis.count for axis in shell.outline.axes)
        kept, swapped = nx * ny, [0, 0]
        if self._area.radius_mm and not self._area.closes(self._plate.extent_mm[1]):
            # An open panel deflects alike when it twists and when it turns about its normal. What
            # tells them apart is the part of v that grows along x, so that is kept too.
            kept += 1
            swapped = [(shell.fields.index(V) * nx + 1) * ny, -kept]
        for matrix in (stiffness, stiffness.T, mass, mass.T):
            matrix[swapped] = matrix[swapped[::-1]]
        rest, own = slice(-kept), slice(-kept, None)
        following = -np.linalg.solve(stiffness[rest, rest], stiffness[rest, own])
        with beside(lambda: mass[:, rest] @ following + mass[:, own]) as of_mass:
            condensed = stiffness[own, own] + stiffness[own, rest] @ following
            # In terms of flexibility, where rounding spares the low modes.
            unmix = np.linalg.inv(np.linalg.cholesky(condensed))
        inertia = of_mass.result()
        flexibilities, vectors = np.linalg.eigh(
            unmix @ (following.T @ inertia[rest] + inertia[own]) @ unmix.T
        )
        flexibilities = np.maximum(flexibilities[::-1], 1e-15 * flexibilities[-1])
        vectors = unmix.T @ vectors[:, ::-1] / np.sqrt(flexibilities)
        vectors = np.vstack([following @ vectors, vectors])
        vectors[swapped] = vectors[swapped[::-1]]
        every = np.zeros((5, nx, ny, kept))
        every[list(shell.fields)] = vectors.reshape(-1, *every.shape[1:])
        shapes = RitzShapes(
            shell.outline,
            every,
            shell.kinematics(specimen).strains[:6],
            shell.height_m,
            shell.fields,
        )
        return 1 / flexibilities - self._rigid_below, shapes

    def _unscaled(self, specimen: Array) -> tuple[Array, RitzShapes]:
        specimen = specimen.astype(float)
        specimen[[p.STIFFNESS, p.MASS]] = specimen[p.LAWS] = 0
        return self._eigenpairs(specimen.tobytes())

    def basis(self, specimen: Array) -> ModalBasis:
        eigenvalues, shapes = self._unscaled(specimen)
        stiffer, heavier = np.exp(specimen[[p.STIFFNESS, p.MASS]])
        shapes = replace(shapes, vectors=shapes.vectors / math.sqrt(heavier))
        rigid = int(np.searchsorted(eigenvalues, self._rigid_below))
        return modes_from(eigenvalues * stiffer / heavier, rigid, shapes, specimen[p.LAWS])

    def sensitivities(self, specimen: Array, wanted: Array, modes: int) -> Sensitivities:
        eigenvalues, shapes = self._unscaled(specimen)
        project = Projection(shapes.vectors[..., :modes], self.shell.fields)
        before = self.shell.energies(specimen)
        changes = np.zeros((2, len(wanted), modes, modes))

        def add_change(row: int) -> None:
            nudged = specimen.copy()
            nudged[wanted[row]] += DIFFERENCE_STEP
            for which, terms in enumerate(self.shell.energies(nudged)):
                for term, old in zip(terms, before[which], strict=True):
                    if not term.equals(old):
                        changes[which, row] += project.change(term, old) / DIFFERENCE_STEP

        map_in_threads(add_change, range(len(wanted)))
        changes[0, wanted == p.STIFFNESS] = np.diag(eigenvalues[:modes])
        changes[1, wanted == p.MASS] = np.eye(modes)
        return Sensitivities(
            changes[0] * math.exp(specimen[p.STIFFNESS] - specimen[p.MASS]), changes[1]
        )

    def draw(self, random: np.random.Generator) -> Array:
        """The flat plate's parameters come first and by themselves, so that a seed gives the same
        plate whatever else the drawing has."""
        flat, stretching, specimen = (
            slice(p.THICKNESS.stop),
            slice(p.STRETCHING, None),
            self.nominal,
        )
        for part in (flat, stretching):
            specimen[part] = random.multivariate_normal(specimen[part], self.spread[part, part])
        return specimen

    @cached_property
    def _fine(self) -> DrawnStructure:
        return DrawnStructure(self._plate, self._area, FINE_SHARE)

    def fine_basis(self, specimen: Array) -> ModalBasis:
        return self._fine.basis(specimen)

    def membrane_forms(self, basis: ModalBasis) -> Array:
        if self._area.radius_mm or self._plate.stiffeners or basis.floating:
            return super().membrane_forms(basis)
        assert isinstance(basis.shapes, RitzShapes)
        return membrane_forms(self.shell, basis, basis.shapes.derivative)

    def on_surface(self, points_mm: Array) -> Array:
        return 1e3 * self.shell.outline.nearest(points_mm / 1e3)

    def describe(self, specimen: Array, deviations: Array) -> list[str]:
        lines = []
        for axis, slope, deviation in zip(
            "xy", specimen[p.THICKNESS], deviations[p.THICKNESS], strict=False
        ):
            if abs(slope) > 3 * deviation:
                lines.append(
                    f"thickness changes by {200 * slope:+.1f} ± {400 * deviation:.1f} % from "
                    f"lowest to highest {axis}."
                )
        springs = self.shell.edge_springs(specimen)[:, 1]
        for index in sorted(self.shell.outline.edges):
            # The share of a rigid clamp's end moment that this spring gives a strip.
            ends = springs[index] * np.exp(
                2 * deviations[p.EDGE_ROTATION][index] * np.array([-1, 1])
            )
            if springs[index]:
                lines.append(
                    "the {} edge at {} holds {:.0f} to {:.0f} % of a rigid clamp's moment.".format(
                        self._plate.edges[index], EDGE_NAMES[index], *(100 * ends / (ends + 2))
                    )
                )
        return lines
