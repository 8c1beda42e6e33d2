"""The normal equations of a calibration, and with them where each tap really landed.

Each blow is shifted from its site, and each site from its label. Those shifts are eliminated, as
the points are in bundle adjustment (Triggs et al. 2000), so that only the parameters are left.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...numerics.groups import sum_by

Scatter = tuple[float, float]
"""In mm: of each blow about its site, and of each site about its label."""


class Reduced(NamedTuple):
    left: Array
    right: Array
    """(records + sites, 2, parameters + 1). The shifts take their product off the equations."""
    folds: Array
    shifts: Array
    """(records, 2, parameters + 1). Times (-change, 1), it is each blow's shift from its label."""
    log_volume: float
    """What the shifts add to twice the negative logarithm of the marginal likelihood."""

    def taken_off(self, fold: int | None = None) -> Array:
        rows = slice(None) if fold is None else self.folds == fold
        return np.tensordot(self.left[rows], self.right[rows], ((0, 1), (0, 1)))


@dataclass(frozen=True)
class Equations:
    """In each record's shift, and in the parameters, with the residual last."""

    of_shifts: Array
    """(records, 2, 2 + parameters + 1)."""
    by_fold: Array
    """The block of the parameters and the residual, summed over each fold's records."""
    site: Array
    fold: Array
    trust: Array
    """The weight that each record was given. An outlier's is below 1."""

    @cached_property
    def total(self) -> Array:
        return self.by_fold.sum(0)

    def reduced(self, scatter_mm: Scatter) -> Reduced:
        own, rest = self.of_shifts[:, :, :2], self.of_shifts[:, :, 2:]
        site_fold = np.zeros(self.site.max() + 1, int)
        site_fold[self.site] = self.fold
        blows, blow_volume = _solved(own, self.of_shifts, scatter_mm[0])
        # The site's shift acts on a record as the blow's own does.
        by_site = sum_by(self.site, self.of_shifts - own @ blows, len(site_fold))
        sites, site_volume = _solved(by_site[:, :, :2], by_site[:, :, 2:], scatter_mm[1])
        left = np.concatenate([rest, by_site[:, :, 2:]])
        right, folds = np.concatenate([blows[:, :, 2:], sites]), np.r_[self.fold, site_fold]
        shifts = blows[:, :, 2:] + (np.eye(2) - blows[:, :, :2]) @ sites[self.site]
        return Reduced(left, right, folds, shifts, blow_volume + site_volume)


def _solved(own: Array, rest: Array, scatter_mm: float) -> tuple[Array, float]:
    normal = own * scatter_mm**2 + np.eye(2)
    return np.linalg.solve(normal, rest * scatter_mm**2), float(np.linalg.slogdet(normal)[1].sum())
