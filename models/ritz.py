"""Ritz matrices of a rectangular Kirchhoff plate, in products of Legendre polynomials. SI units."""

import math

import numpy as np
from numpy.polynomial import legendre

from .arrays import Array
from .rig import Plate

# The derivative orders in x and y, and the factor, of the three curvatures.
CURVATURES = ((2, 0, 1.0), (0, 2, 1.0), (1, 1, 2.0))
FIELD_DEGREE = 4


def laminate_stiffness(plate: Plate) -> tuple[Array, Array]:
    """Laminate theory's A in N/m, and its D in N m less what coupling relieves."""
    material = plate.material
    if material.E_GPa is not None and material.nu is not None:
        along = across = material.E_GPa
        poisson, shear = material.nu, material.E_GPa / (2 + 2 * material.nu)
    else:
        along, across = material.E1_GPa or 0.0, material.E2_GPa or 0.0
        poisson, shear = material.nu12 or 0.0, material.G12_GPa or 0.0
    compliance = [
        [1 / along, -poisson / along, 0],
        [-poisson / along, 1 / across, 0],
        [0, 0, 1 / shear],
    ]
    ply = 1e9 * np.linalg.inv(compliance)
    angles_deg, ply_mm = plate.plies
    faces_m = (np.arange(len(angles_deg) + 1) - len(angles_deg) / 2) * ply_mm / 1e3
    turned = []
    for angle in np.radians(angles_deg):
        c, s = math.cos(angle), math.sin(angle)
        strain = np.array(
            [[c * c, s * s, c * s], [s * s, c * c, -c * s], [-2 * c * s, 2 * c * s, c * c - s * s]]
        )
        turned.append(strain.T @ ply @ strain)
    stretch, coupling, bending = (
        np.tensordot(np.diff(faces_m**power) / power, turned, 1) for power in (1, 2, 3)
    )
    return stretch, bending - coupling @ np.linalg.solve(stretch, coupling)


class Axis:
    """Orthonormal polynomials along one side."""

    def __init__(self, length_m: float, count: int) -> None:
        self.half_m, self.count = length_m / 2, count
        unit = np.diag(np.sqrt((2 * np.arange(count) + 1) / length_m))
        self._series = [legendre.legder(unit, order, 1 / self.half_m) for order in range(3)]
        self.nodes, weights = legendre.leggauss(count + 6)
        self.weights = weights * self.half_m
        inside = np.array([self.at(self.nodes * self.half_m, order) for order in range(3)])
        field = legendre.legvander(self.nodes, FIELD_DEGREE) * self.weights[:, None]
        # By the orders of the two derivatives and the degree of the polynomial that weights them.
        self.integrals = np.einsum("aqi,bqj,qd->abdij", inside, inside, field)
        ends = np.array([self.at(self.half_m * np.array([-1, 1]), order) for order in range(2)])
        self.ends = ends[..., :, None] * ends[..., None, :]

    def at(self, places_m: Array, order: int = 0) -> Array:
        series = self._series[order]
        return legendre.legvander(places_m / self.half_m, len(series) - 1) @ series


class Ritz:
    def __init__(self, size_mm: tuple[float, float], terms: int) -> None:
        """About `terms` basis functions, shared between the sides by their lengths."""
        stretch = (size_mm[0] / size_mm[1]) ** 0.25
        self.x = Axis(size_mm[0] / 1e3, max(6, round(math.sqrt(terms) * stretch)))
        self.y = Axis(size_mm[1] / 1e3, max(6, round(math.sqrt(terms) / stretch)))

    def at(self, points_mm: Array, order_x: int = 0, order_y: int = 0) -> Array:
        """(points, terms): the basis, or a derivative of it per metre."""
        along_x = self.x.at(points_mm[:, 0] / 1e3, order_x)
        along_y = self.y.at(points_mm[:, 1] / 1e3, order_y)
        return (along_x[:, :, None] * along_y[:, None, :]).reshape(len(points_mm), -1)

    def assemble(self, along_x: Array, along_y: Array) -> Array:
        """The sum of Kronecker products of two stacks of matrices, as one matrix product."""
        nx, ny = self.x.count, self.y.count
        pairs = along_x.reshape(-1, nx * nx).T @ along_y.reshape(-1, ny * ny)
        return pairs.reshape(nx, nx, ny, ny).transpose(0, 2, 1, 3).reshape(nx * ny, nx * ny)

    def bending(self, stiffness: Array, field: Array) -> Array:
        """`field` scales the stiffness over the plate: the coefficients of a Legendre series."""
        along_x, along_y = [], []
        for i, (x_i, y_i, factor_i) in enumerate(CURVATURES):
            for j, (x_j, y_j, factor_j) in enumerate(CURVATURES):
                along_x.append(stiffness[i, j] * factor_i * factor_j * self.x.integrals[x_i, x_j])
                along_y.append(field @ self.y.integrals[y_i, y_j].reshape(len(field), -1))
        return self.assemble(np.array(along_x), np.array(along_y))

    def mass(self, field: Array) -> Array:
        along_y = field @ self.y.integrals[0, 0].reshape(len(field), -1)
        return self.assemble(self.x.integrals[0, 0], along_y)

    def edge_springs(self, springs: Array) -> Array:
        """`springs` is (2, 4): against deflection and against rotation, for each edge."""
        at_x = np.tensordot(springs[:, :2], self.x.ends, 2)
        at_y = np.tensordot(springs[:, 2:], self.y.ends, 2)
        return self._along_each(at_x, at_y)

    def slopes(self) -> Array:
        """The integral of the squared slope, which stretches the mid-plane."""
        return self._along_each(self.x.integrals[1, 1, 0], self.y.integrals[1, 1, 0])

    def _along_each(self, in_x: Array, in_y: Array) -> Array:
        return self.assemble(
            np.array([in_x, np.eye(len(in_x))]), np.array([np.eye(len(in_y)), in_y])
        )

    def rib(self, angle_rad: float, offset_mm: float, width_mm: float, stiffness: Array) -> Array:
        """The matrices of a strip across the plate, per metre of width: as a beam in bending and
        in torsion, as a plate of this stiffness, and as a mass."""
        c, s = math.cos(angle_rad), math.sin(angle_rad)
        direction = np.array([c, s])
        half_mm = 1e3 * np.array([self.x.half_m, self.y.half_m])
        lines_mm, lengths_m = [], []
        for across in (-0.3, 0.3):
            foot_mm = (offset_mm + across * width_mm) * np.array([-s, c])
            crossings = np.array([-half_mm - foot_mm, half_mm - foot_mm]) / (direction + 1e-12)
            start_mm, end_mm = crossings.min(0).max(), crossings.max(0).min()
            length_mm = max(end_mm - start_mm, 0)
            lines_mm.append(
                foot_mm + np.outer(start_mm + (self.x.nodes + 1) * length_mm / 2, direction)
            )
            lengths_m.append(self.x.weights / self.x.weights.sum() * length_mm / 2e3)
        points_mm = np.vstack(lines_mm).clip(-half_mm, half_mm)
        roots = np.sqrt(np.hstack(lengths_m))[:, None]
        xx, yy, xy = bends = np.array(
            [roots * factor * self.at(points_mm, x, y) for x, y, factor in CURVATURES]
        )
        shapes = (
            c * c * xx + s * s * yy + c * s * xy,
            c * s * (yy - xx) + (c * c - s * s) * xy / 2,
            np.tensordot(np.linalg.cholesky(stiffness).T, bends, 1).reshape(-1, xx.shape[1]),
            roots * self.at(points_mm),
        )
        return np.array([shape.T @ shape for shape in shapes])
