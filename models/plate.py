"""A specimen as it may differ from its drawing, and its modes."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .arrays import Array
from .rig import Plate
from .ritz import FIELD_DEGREE, Ritz, laminate_stiffness

TWIN_TERMS = 200
FINE_TERMS = 1000
BENDING_ENTRIES = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
THICKNESS_DEGREES = tuple(
    (x, total - x) for total in range(1, FIELD_DEGREE + 1) for x in range(total, -1, -1)
)

# A specimen is one vector, which is all zeros for the drawing. Scales are logarithms.
STIFFNESS = 0
MASS = 1
BENDING = slice(2, 8)
EDGE_ROTATION = slice(8, 12)
EDGE_DEFLECTION = slice(12, 16)
SUPPORTS = 16
DAMPING = 17
DAMPING_SLOPE = 18
SHEAR = 19
THICKNESS = slice(20, 20 + len(THICKNESS_DEGREES))
RIB_LINE = slice(THICKNESS.stop, THICKNESS.stop + 3)  # rad; offset and width in short sides
RIB_SIZE = slice(RIB_LINE.stop, RIB_LINE.stop + 4)  # roots of the parts of `Ritz.rib`
SPECIMEN_SIZE = RIB_SIZE.stop

# Springs against deflection in D / L³ and against rotation in D / L. No real clamp is rigid
# and no real hinge is loose, so the drawing's words stand for finite springs.
EDGE_SPRINGS = {"clamped": (1e6, 100.0), "simply-supported": (1e6, 0.1), "free": (1e-4, 1e-4)}
SUPPORT_SPRING = 1e5
TYPICAL_DAMPING = 0.015
# Specimens of one batch differ from each other by this share of how they differ from the drawing.
BATCH_SHARE = 0.5


@dataclass(frozen=True)
class Modes:
    ritz: Ritz
    natural_rad_s: Array
    """Natural frequencies in rad/s, rising."""
    damping: Array
    vectors: Array
    """(terms, modes), of unit modal mass."""
    eigenvalues: Array
    rigid: int
    """How many of the modes are a free plate's rigid motions."""

    @classmethod
    def of(
        cls, ritz: Ritz, eigenvalues: Array, vectors: Array, rigid: int, specimen: Array
    ) -> "Modes":
        natural_rad_s = np.sqrt(np.abs(eigenvalues) + 1e-6)
        order = np.maximum(natural_rad_s / natural_rad_s[rigid], 1)
        # Transverse shear softens a mode in proportion to its wavenumber squared.
        natural_rad_s /= np.sqrt(np.maximum(1 + specimen[SHEAR] * order, 0.5))
        damping = TYPICAL_DAMPING * np.exp(specimen[DAMPING]) * order ** specimen[DAMPING_SLOPE]
        return cls(ritz, natural_rad_s, damping.clip(max=0.5), vectors, eigenvalues, rigid)

    @property
    def first_rad_s(self) -> float:
        """Of the first elastic mode."""
        return float(self.natural_rad_s[self.rigid])

    @property
    def floating(self) -> bool:
        return self.rigid > 0

    def shapes(self, points_mm: Array, order_x: int = 0, order_y: int = 0) -> Array:
        return self.ritz.at(points_mm, order_x, order_y) @ self.vectors

    def receptance(self, s: Array) -> Array:
        """(s, modes): each mode's response in mm per N."""
        s, natural = s[:, None], self.natural_rad_s
        return 1e3 / (s * s + 2 * self.damping * natural * s + natural**2)


class PlateModel:
    def __init__(self, plate: Plate, terms: int) -> None:
        self.plate, self.ritz = plate, Ritz(plate.size_mm, terms)
        self.bending_N_m = laminate_stiffness(plate)[1]
        self.rigidity_N_m = math.sqrt(self.bending_N_m[0, 0] * self.bending_N_m[1, 1])
        self.mass_kg_m2 = plate.material.density_kg_m3 * plate.height_mm / 1e3
        self.short_side_m = min(plate.size_mm) / 1e3
        # Rigid motions are held by the free edges' token springs, far below this eigenvalue.
        long_side_m = max(plate.size_mm) / 1e3
        self.rigid_below = 0.3 * self.rigidity_N_m / self.mass_kg_m2 / long_side_m**4
        self._pins = self.ritz.at(np.array(plate.supports_mm)) if plate.supports_mm else None
        self._rib = lru_cache(maxsize=4)(self._rib_matrices)

    def edge_springs(self, specimen: Array) -> Array:
        """(2, 4): against deflection in D / L³ and against rotation in D / L."""
        drawn = np.array([EDGE_SPRINGS[edge] for edge in self.plate.edges]).T
        changes = np.array([specimen[EDGE_DEFLECTION], specimen[EDGE_ROTATION]])
        return drawn * np.exp(changes.clip(-12, 12))

    def _rib_matrices(self, angle_rad: float, offset: float, width: float) -> Array:
        side_mm = self.short_side_m * 1e3
        return self.ritz.rib(
            angle_rad, offset * side_mm, width * side_mm, self.bending_N_m / self.rigidity_N_m
        )

    def matrices(self, specimen: Array) -> tuple[Array, Array]:
        """Stiffness and mass."""
        change, taper = np.zeros((3, 3)), np.zeros((FIELD_DEGREE + 1, FIELD_DEGREE + 1))
        rows, columns = zip(*BENDING_ENTRIES, strict=True)
        change[rows, columns] = change[columns, rows] = specimen[BENDING]
        scale = np.sqrt(np.diag(self.bending_N_m))
        taper[tuple(zip(*THICKNESS_DEGREES, strict=True))] = specimen[THICKNESS]
        even = np.zeros_like(taper)
        even[0, 0] = 1
        bending_N_m = self.bending_N_m + change * np.outer(scale, scale)
        stiffness = self.ritz.bending(bending_N_m, even + 3 * taper)
        units = self.rigidity_N_m / self.short_side_m ** np.array([[3], [1]])
        stiffness += self.ritz.edge_springs(units * self.edge_springs(specimen))
        if self._pins is not None:
            spring = SUPPORT_SPRING * math.exp(min(specimen[SUPPORTS], 12))
            stiffness += (
                spring * self.rigidity_N_m / self.short_side_m**2 * self._pins.T @ self._pins
            )
        mass = self.mass_kg_m2 * self.ritz.mass(even + taper)
        if specimen[RIB_SIZE].any():
            beam = self._rib(*specimen[RIB_LINE].tolist())
            sizes = specimen[RIB_SIZE] ** 2 * self.short_side_m
            stiffness += self.rigidity_N_m * np.tensordot(sizes[:3], beam[:3], 1)
            mass += self.mass_kg_m2 * sizes[3] * beam[3]
        return stiffness * math.exp(specimen[STIFFNESS]), mass * math.exp(specimen[MASS])

    def modes(self, specimen: Array) -> Modes:
        """Raises LinAlgError for a specimen that cannot exist."""
        stiffness, mass = self.matrices(specimen)
        unmix = np.linalg.inv(np.linalg.cholesky(mass))
        squares, vectors = np.linalg.eigh(unmix @ stiffness @ unmix.T)
        if squares[0] < -self.rigid_below:
            raise np.linalg.LinAlgError("the stiffness is not positive")
        return Modes.of(
            self.ritz,
            squares,
            unmix.T @ vectors,
            int(np.searchsorted(squares, self.rigid_below)),
            specimen,
        )


@lru_cache(maxsize=4)
def plate_model(plate: Plate, terms: int = TWIN_TERMS) -> PlateModel:
    return PlateModel(plate, terms)


@lru_cache(maxsize=1)
def local_flexibility(plate: Plate) -> tuple[Ritz, Array]:
    """The dent around a point load that the twin's basis is too smooth for, in mm per N.

    It is far too stiff to ring, so it is the difference of two static solutions.
    """
    coarse, fine = plate_model(plate), PlateModel(plate, FINE_TERMS)

    def flexibility(model: PlateModel) -> Array:
        stiffness, mass = model.matrices(np.zeros(SPECIMEN_SIZE))
        return 1e3 * np.linalg.inv(stiffness + 1e4 * model.rigid_below * mass)

    index = np.arange(fine.ritz.x.count * fine.ritz.y.count).reshape(fine.ritz.x.count, -1)
    shared = index[: coarse.ritz.x.count, : coarse.ritz.y.count].ravel()
    missing = flexibility(fine)
    missing[np.ix_(shared, shared)] -= flexibility(coarse)
    return fine.ritz, missing


def specimen_spread() -> Array:
    """The covariance of real specimens about their drawing."""
    deviation = np.zeros(SPECIMEN_SIZE)
    deviation[[STIFFNESS, MASS, SUPPORTS]] = 0.08, 0.03, 1.5
    deviation[[DAMPING, DAMPING_SLOPE, SHEAR]] = 0.6, 0.25, 0.003
    deviation[BENDING] = 0.04, 0.04, 0.06, 0.02, 0.01, 0.01
    deviation[EDGE_ROTATION], deviation[EDGE_DEFLECTION] = 0.5, 0.7
    deviation[THICKNESS] = [0.02 / sum(degrees) ** 2 for degrees in THICKNESS_DEGREES]
    spread = np.diag(deviation**2)
    # One fixture holds all edges, so they tend to be soft or stiff together.
    spread[EDGE_ROTATION, EDGE_ROTATION] += 0.9**2
    spread[EDGE_DEFLECTION, EDGE_DEFLECTION] += 1.5**2
    return spread
