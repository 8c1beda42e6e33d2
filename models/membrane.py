"""The stretching of a plate's mid-plane, as quadratic forms in its modes.

Each form G resists modal displacements q, in m, with the forces (q G q) G q.
"""

import math

import numpy as np
from numpy.polynomial import legendre

from .arrays import Array
from .plate import Modes, PlateModel
from .ritz import CURVATURES, laminate_stiffness

STRETCHING_MODES = 40
STRESS_TERMS = 5
NODES = 24
# Between edges that slide freely in the plane (0) and edges that cannot move (1).
USUAL_RESTRAINT = 0.1


def membrane_forms(model: PlateModel, modes: Modes) -> Array:
    """(forms, modes, modes). The last is the even tension that immovable edges would add, after
    Berger. The others are von Kármán's stretching between edges that slide."""
    plate, vectors = model.plate, modes.vectors[:, :STRETCHING_MODES]
    half_m = np.array(plate.size_mm) / 2e3
    nodes, weights = legendre.leggauss(NODES)
    points_mm = np.stack(np.meshgrid(nodes, nodes, indexing="ij"), -1).reshape(-1, 2) * half_m * 1e3
    areas_m2 = np.outer(weights, weights).ravel() * half_m.prod()

    # Airy stress functions that leave the edges free of stress, each of unit strain energy.
    series = [
        legendre.legmul(legendre.poly2leg([1, 0, -2, 0, 1]), [0] * n + [1])
        for n in range(STRESS_TERMS)
    ]
    along = [
        np.array([legendre.legval(nodes, legendre.legder(c, order)) for c in series]).T
        for order in range(3)
    ]
    bends = [
        np.kron(along[x], along[y]) / half_m[0] ** x / half_m[1] ** y for x, y, _ in CURVATURES
    ]
    stresses = np.array([bends[1], bends[0], -bends[2]])
    compliance = np.linalg.inv(laminate_stiffness(plate)[0])
    energy = np.einsum("anj,ab,bnk,n->jk", stresses, compliance, stresses, areas_m2, optimize=True)
    airy = np.kron(along[0], along[0]) @ np.linalg.inv(np.linalg.cholesky(energy)).T

    xx, yy, xy = (model.ritz.at(points_mm, x, y) @ vectors for x, y, _ in CURVATURES)
    weighted = (airy * areas_m2[:, None]).T[:, None]
    halves = (weighted * xx.T) @ yy - (weighted * xy.T) @ xy
    held = [edge != "free" for edge in plate.edges]
    directions = (all(held[:2]) + all(held[2:])) / 2
    size_m4 = (plate.height_mm / 1e3) ** 2 * 4 * half_m.prod()
    even = (
        math.sqrt(6 * directions * model.rigidity_N_m / size_m4)
        * vectors.T
        @ model.ritz.slopes()
        @ vectors
    )
    return np.concatenate([(halves + halves.mT) / math.sqrt(2), even[None]])


def restrained(forms: Array, restraint: float) -> Array:
    return np.concatenate([forms[:-1], math.sqrt(restraint) * forms[-1:]])
