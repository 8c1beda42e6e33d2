"""The order of a twin's calibration: the few physical parameters, then the update of its modes."""

from dataclasses import replace
from functools import cache

import numpy as np

from ...numerics.threads import map_in_threads
from ...structures.twin import Twin
from ...structures.update import ModalUpdate
from ..signature_error import error_shape
from .fit import Prior, TwinFit, TwinFitter

# A drawing's relative error of gain and of shape, until the blows have said.
DRAWING_ERROR = (0.02, 0.03)
# Below this relative error, a twin is as good as the sensors' linearity.
GOOD_TWIN = 0.003
LEFT_BY_MISPLACED_SITES = 0.3
# Times the usual update. The least is as good as none.
UPDATE_SIZES = np.geomspace(1 / 64, 4, 9)
STILL_GAINING = 0.8  # A round that leaves more of the error than this is the last.


def start(fitter: TwinFitter, twin: Twin, prior: Prior) -> TwinFit:
    return TwinFit(twin, prior, error_shape(fitter.s, *DRAWING_ERROR), 0 * fitter.labels_mm)


def fit_physics(fitter: TwinFitter, fit: TwinFit, rate_hz: float) -> TwinFit:
    """Fits, learns how well that went, and fits again with the weights that follow."""
    fit = fitter.descend(fitter.with_error(fit), 6)
    twin = fit.twin.with_remainder()
    fit = replace(fit, twin=twin, prior=Prior(fit.prior.centre, twin.spread(rate_hz)))
    for _ in range(2):
        fit = fitter.descend(fitter.with_error(fit), 4)
        fit = fitter.with_scatter(fit)
    fit = fitter.with_error(fitter.descend(fit, 2))
    if fit.relative_error < GOOD_TWIN:
        return fit
    # Misplaced sites explain nearly all of the error, where a flaw of the twin leaves much.
    loose = fitter.descend(replace(fit, error=fit.error.times(1 / 25)), 0)
    for _ in range(2):
        loose = fitter.with_error(fitter.descend(fitter.with_scatter(loose, of_sites=True), 4))
        if loose.relative_error > fit.relative_error / 2:
            break
    is_explained = loose.relative_error < min(
        GOOD_TWIN, LEFT_BY_MISPLACED_SITES * fit.relative_error
    )
    return loose if is_explained else fit


def fit_update(fitter: TwinFitter, fit: TwinFit, rate_hz: float) -> tuple[TwinFit, float]:
    """Also gives the update's size, which is the likeliest (MacKay 1992)."""
    twin, size = fit.twin, 1.0
    if not twin.parameters[twin.of_update].any():
        twin = replace(
            twin, update=ModalUpdate.about(twin.structure, twin.basis, twin.update.count)
        )

    @cache
    def prior_of(size: float) -> Prior:
        return Prior(fit.prior.centre, twin.spread(rate_hz, size))

    fit = fitter.descend(replace(fit, twin=twin, prior=prior_of(size)), 0)
    for steps in (3, 3, 2):
        costs = map_in_threads(fit.marginal_cost, map(prior_of, UPDATE_SIZES))
        size, before = float(UPDATE_SIZES[np.argmin(costs)]), fit.relative_error
        fit = fitter.descend(replace(fit, prior=prior_of(size)), steps)
        fit = fitter.descend(fitter.with_error(fit, left_out=True), 0)
        if fit.relative_error > STILL_GAINING * before:
            break
    return fitter.descend(fitter.with_scatter(fit, fit.scatter_mm[1] > 0.01), 2), size
