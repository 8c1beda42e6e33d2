"""For a twin that fits poorly: looks for misplaced sites, a rib, or an uneven plate."""

from dataclasses import replace
from itertools import product

import numpy as np

from ..arrays import Array
from ..plate import EDGE_ROTATION, RIB_LINE, RIB_SIZE, STIFFNESS, THICKNESS
from .signature_error import learn_error
from .twin_fit import TwinFit, TwinFitter

POOR_MISS = 0.003
LEFT_BY_MISPLACED_SITES = 0.3
LEAST_SITES = 6
RIB = np.arange(RIB_LINE.start, RIB_SIZE.stop)
RIB_SPREAD = np.array([0.05, 0.1, 0.03, 1.0, 0.5, 0.5, 0.3])
RIB_START = (0.05, 0.35, 0.2, 0.35, 0.15)
# A fit finds a rib from about half this far away, in short sides.
LINE_SPACING = 0.14
UNEVEN_THICKNESS = 0.04
CLEARLY_LIKELIER = 2.0  # Per record, in the logarithm of the likelihood.


def explain_more(fitter: TwinFitter, quick: TwinFitter, drawn: TwinFit, fit: TwinFit) -> TwinFit:
    """`quick` has a few of the fitter's records, and `drawn` is where the fit began."""
    if fit.miss < POOR_MISS:
        return fit
    if loose := _with_loose_sites(fitter, fit):
        return loose
    fit = fitter.settle(replace(fit, movable="nothing"), 1)
    if len(fitter.sites_mm) < LEAST_SITES:
        return fit
    fit = _likelier(
        fitter, fit, fitter.settle(replace(_best_rib(fitter, quick, drawn), movable="nothing"), 2)
    )
    if fit.miss > POOR_MISS:
        uneven = fit.spread.copy()
        uneven[THICKNESS, THICKNESS] = UNEVEN_THICKNESS**2 * np.eye(
            THICKNESS.stop - THICKNESS.start
        )
        fit = _likelier(fitter, fit, fitter.settle(replace(fit, spread=uneven), 1))
    return fit


def _with_loose_sites(fitter: TwinFitter, fit: TwinFit) -> TwinFit | None:
    """Misplaced sites explain nearly all of the miss, where a flaw of the twin leaves much."""
    loose = fitter.settle(
        fitter.with_scatter(replace(fit, movable="sites", error=fit.error / 25)), 2
    )
    return loose if loose.miss < min(POOR_MISS, LEFT_BY_MISPLACED_SITES * fit.miss) else None


def _likelier(fitter: TwinFitter, fit: TwinFit, rival: TwinFit) -> TwinFit:
    costs = [
        learn_error(
            fitter.s, fitter.features, each.twin.transfer(fitter.s, fitter.landed_mm(each))
        )[1]
        for each in (fit, rival)
    ]
    return rival if costs[1] < costs[0] - CLEARLY_LIKELIER else fit


def _best_rib(fitter: TwinFitter, quick: TwinFitter, drawn: TwinFit) -> TwinFit:
    rivals = sorted(
        (quick.descend(each, 3) for each in _with_ribs(quick, drawn)), key=lambda each: each.cost
    )
    ribbed = []
    for rival in rivals[:3]:
        spread = drawn.spread.copy()
        spread[RIB, RIB] = RIB_SPREAD**2
        ribbed.append(quick.descend(replace(rival, spread=spread), 5))
    best = min(ribbed, key=lambda each: each.cost)
    return fitter.start(best.centre, best.spread, best.twin.parameters)


def _with_ribs(fitter: TwinFitter, drawn: TwinFit) -> list[TwinFit]:
    """One start per line. Only what a rib is easily mistaken for is free beside it."""
    plate = drawn.twin.plate.plate
    reach_x, reach_y = 0.4 * np.array(plate.size_mm) / min(plate.size_mm)

    def offsets(reach: float) -> Array:
        return np.linspace(-reach, reach, min(round(2 * reach / LINE_SPACING) + 1, 15))

    lines = [*product([0.0], offsets(reach_y)), *product([np.pi / 2], offsets(reach_x))]
    lines += product((np.pi / 4, -np.pi / 4), offsets(LINE_SPACING))
    free = np.zeros(len(drawn.spread))
    free[STIFFNESS] = free[EDGE_ROTATION] = free[RIB_SIZE.stop :] = 1
    spread, starts = drawn.spread * np.outer(free, free), []
    spread[RIB, RIB] = RIB_SPREAD**2
    for line in lines:
        centre = drawn.centre.copy()
        centre[RIB] = *line, *RIB_START
        starts.append(fitter.start(centre, spread))
    return starts
