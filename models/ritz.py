"""Ritz matrices of a rectangular Kirchhoff plate, in products of Legendre polynomials. SI units."""

import math

import numpy as np
from numpy.polynomial import legendre

from .arrays import Array
from .rig import Plate

# The derivative orders in x and y, and the factor, of the three curvatures.
CURVATURES = ((2, 0, 1.0), (0, 2, 1.0), (1, 1, 2.0))


def bending_stiffness(plate: Plate) -> Array:
    """The 3 x 3 matrix D of laminate theory, in N m, less what stretching relieves."""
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
    return bending - coupling @ np.linalg.solve(stretch, coupling)


class Axis:
    """Orthonormal polynomials along one side."""

    def __init__(self, length_m: float, count: int) -> None:
        self.half_m, self.count = length_m / 2, count
        unit = np.diag(np.sqrt((2 * np.arange(count) + 1) / length_m))
        self._series = [legendre.legder(unit, order, 1 / self.half_m) for order in range(3)]
        self.nodes, weights = legendre.leggauss(count + 6)
        self.weights = weights * self.half_m
        self._at_nodes = [self.at(self.nodes * self.half_m, order) for order in range(3)]

    def at(self, places_m: Array, order: int = 0) -> Array:
        series = self._series[order]
        return legendre.legvander(places_m / self.half_m, len(series) - 1) @ series

    def integral(self, left: int, right: int, degree: int = 0) -> Array:
        """Of two derivatives' products, weighted by a Legendre polynomial."""
        weights = self.weights * legendre.legval(self.nodes, [0] * degree + [1])
        return self._at_nodes[left].T * weights @ self._at_nodes[right]

    def at_end(self, side: int, order: int) -> Array:
        values = self.at(np.array([side * self.half_m]), order)
        return values.T @ values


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

    def bending(self, stiffness: Array, degrees: tuple[int, int] = (0, 0)) -> Array:
        """For a bending stiffness that varies over the plate as a product of two polynomials."""
        return sum(  # type: ignore[return-value]
            np.kron(
                stiffness[i, j] * factor_i * factor_j * self.x.integral(x_i, x_j, degrees[0]),
                self.y.integral(y_i, y_j, degrees[1]),
            )
            for i, (x_i, y_i, factor_i) in enumerate(CURVATURES)
            for j, (x_j, y_j, factor_j) in enumerate(CURVATURES)
            if stiffness[i, j]
        )

    def mass(self, degrees: tuple[int, int] = (0, 0)) -> Array:
        return np.kron(self.x.integral(0, 0, degrees[0]), self.y.integral(0, 0, degrees[1]))

    def edge_spring(self, edge: int, order: int) -> Array:
        """A unit spring along an edge, against deflection (order 0) or rotation (order 1)."""
        side = 1 if edge % 2 else -1
        if edge < 2:
            return np.kron(self.x.at_end(side, order), np.eye(self.y.count))
        return np.kron(np.eye(self.x.count), self.y.at_end(side, order))

    def slopes(self) -> Array:
        """The integral of the squared slope, which stretches the mid-plane."""
        along_x = np.kron(self.x.integral(1, 1), np.eye(self.y.count))
        return along_x + np.kron(np.eye(self.x.count), self.y.integral(1, 1))

    def beam(self, angle_rad: float, offset_mm: float) -> Array:
        """A unit beam across the plate: its bending, twisting, cross-bending and mass matrices."""
        c, s = math.cos(angle_rad), math.sin(angle_rad)
        direction, foot_mm = np.array([c, s]), offset_mm * np.array([-s, c])
        half_mm = 1e3 * np.array([self.x.half_m, self.y.half_m])
        crossings = np.array([-half_mm - foot_mm, half_mm - foot_mm]) / (direction + 1e-12)
        start_mm, end_mm = crossings.min(0).max(), crossings.max(0).min()
        half_length_mm = max(end_mm - start_mm, 0) / 2
        nodes, weights = self.x.nodes, self.x.weights / self.x.half_m * half_length_mm / 1e3
        points_mm = foot_mm + np.outer(start_mm + (nodes + 1) * half_length_mm, direction)
        points_mm = points_mm.clip(-half_mm, half_mm)
        xx, yy, xy = (self.at(points_mm, x, y) for x, y, _ in CURVATURES)
        shapes = (
            c * c * xx + s * s * yy + 2 * c * s * xy,
            c * s * (yy - xx) + (c * c - s * s) * xy,
            s * s * xx + c * c * yy - 2 * c * s * xy,
            self.at(points_mm),
        )
        return np.array([shape.T * weights @ shape for shape in shapes])
