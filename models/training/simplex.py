"""A rough minimum of a few numbers, without derivatives."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from ..arrays import Array


def minimise(cost: Callable[[Array], float], start: Array, steps: Array, calls: int) -> Array:
    simplex = start + np.vstack([0 * steps, np.diag(steps)])
    options = {"initial_simplex": simplex, "maxfev": calls, "xatol": 0.1, "fatol": np.inf}
    return minimize(cost, start, method="Nelder-Mead", options=options).x
