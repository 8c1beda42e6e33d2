"""Makes the force model: the twin's modes as a table, the force law, and the intervals."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..contact import hertz_stiffness
from ..deconvolution import Deconvolved, ModalTwin
from ..force import (
    FORCE_QUANTITIES,
    SHARP_DOUBT_POWER,
    SHARPEST,
    WIDEST_DOUBT,
    ForceLaw,
    ForceModel,
    measured_force,
)
from ..membrane import STRETCHING_MODES, USUAL_RESTRAINT, membrane_forms, restrained
from ..stretching import deconvolve
from ..timing import Timing
from ..twin import LOG_GAIN, SKEW_US, Twin
from .examples import Measured, sites_of, sum_by
from .radial import Radial, spread_out
from .twin_forward import plate_grid

MODES = 64
SHAPE_INTERVALS = 24
MOST_BLOWS = 300
# Up to the first, the fixture hardly matters to the force. From the second, a drop tests it.
LIGHT_STRETCHING, HEAVY_STRETCHING = 0.08, 0.1
LEAST_DOUBTS = (0.02, 0.04, 0.015, 0.04)
SHARP = 0.04
SHARP_PRIOR = np.array([0.05, 1.5, 2.0]) ** -2  # Of a constant and the two terms.
LEAST_SIMULATED = 20


def modal_twin(twin: Twin, timing: Timing) -> ModalTwin:
    modes = twin.modes
    rate_hz = timing.thinned.sample_rate_hz
    grid = plate_grid(twin, SHAPE_INTERVALS)
    gains = np.exp(twin.sensors[:, LOG_GAIN])[:, None]
    seen = modes.shapes(twin.sensors_mm) * gains
    shapes = modes.shapes(grid.nodes_mm)
    bent = shapes * (modes.natural_rad_s >= modes.first_rad_s) * 1e3 / modes.natural_rad_s**2
    rest = bent[:, MODES:] @ seen[:, MODES:].T + twin.dent(grid.nodes_mm) * gains.T
    own_rest = (bent * shapes)[:, MODES:].sum(1) + twin.own_dent(grid.nodes_mm)
    # The work that stretching takes in the static shape, against the work that bending takes.
    membrane = membrane_forms(twin.plate, modes) / 1e9**0.5
    low = bent[:, :STRETCHING_MODES]
    stretched = (np.vecdot(low @ restrained(membrane, USUAL_RESTRAINT), low) ** 2).sum(0)
    stretching = stretched / (np.vecdot(bent, shapes) + own_rest / 2) ** 3
    stretching *= not modes.floating  # Its deflection is mostly drift, which stretches nothing.
    table = np.column_stack([shapes[:, :MODES], rest, own_rest, stretching, 0 * own_rest])
    return ModalTwin(
        timing.step,
        timing.thinned.period,
        modes.natural_rad_s[:MODES] / rate_hz,
        modes.damping[:MODES],
        seen[:, :MODES] * 1e3 / rate_hz**2,
        np.array([modes.shapes(twin.sensors_mm, *orders)[:, :MODES] for orders in ((1, 0), (0, 1))])
        / rate_hz**2,
        1e3 / rate_hz**2,
        twin.sensors[:, SKEW_US] / 1e6 * rate_hz,
        membrane.astype(np.float32),
        grid.fit(table[:, None]),
        (1.0, USUAL_RESTRAINT),
    )


@dataclass
class KnownBlows:
    """Blows whose force or energy is known, deconvolved where they were located, as in use."""

    places_mm: Array
    blows: list[Deconvolved]
    truths: Array
    """(blows, FORCE_QUANTITIES). NaN where unknown."""
    rate_hz: float

    @classmethod
    def among(
        cls, measured: Measured, twin: ModalTwin, unknowns: Array, rate_hz: float
    ) -> "KnownBlows":
        rows, blows, truths = [], [], []
        sizes = np.array(
            [np.abs(np.nan_to_num(analysis.peaks)).max() for analysis in measured.analyses]
        )
        # The heaviest are few and say most about stretching, so none of them is skipped.
        for row in sorted(
            {*range(0, len(sizes), len(sizes) // MOST_BLOWS + 1), *np.argsort(sizes)[-30:].tolist()}
        ):
            example, analysis = measured.examples[row], measured.analyses[row]
            assert analysis.motion
            truth = [math.nan] * 3 + [example.energy_J]
            if example.force_N is not None and (
                force := measured_force(example.force_N, analysis.motion.start, rate_hz, 0)
            ):
                truth[:3] = [estimate[0] for estimate in force.estimates.values()]
            if (np.array(truth) > 0).any() and len(analysis.peaks) - len(
                analysis.motion.clipped
            ) >= 2:
                blow = deconvolve(twin, analysis, unknowns[row])
                if blow.whole and math.isfinite(blow.sharpness):
                    rows.append(row)
                    blows.append(blow)
                    truths.append(truth)
        return cls(measured.labels_mm[rows], blows, np.reshape(truths, (-1, 4)), rate_hz)

    def own_doubts(self, law: ForceLaw) -> Array:
        return np.array([law.own_doubts(blow) for blow in self.blows])

    def with_sharp_blows(self, law: ForceLaw) -> ForceLaw:
        """Learns, from simulated blows, what those too short for the sensors lose."""
        law = replace(law, sharp_rises=ForceLaw.sharp_rises)
        sharpness = np.array([blow.sharpness for blow in self.blows]).clip(max=SHARPEST)
        errors = np.nan_to_num(self.log_errors(law))
        terms = np.vander(sharpness, 3, increasing=True)
        shape = sharpness[:, None] ** SHARP_DOUBT_POWER
        weighted = terms.T / (0.03 + shape.T / 3) ** 2
        fitted = np.linalg.solve(weighted @ terms + np.diag(SHARP_PRIOR), weighted @ errors)
        left = np.sqrt(((errors - terms @ fitted) ** 2 - np.square(LEAST_DOUBTS)).clip(0))
        sharp = sharpness > np.clip(SHARP, *np.quantile(sharpness, (0.1, 0.7)))
        doubts = 1.05 * np.quantile((left / (shape + 0.01))[sharp], 0.95, axis=0)
        return replace(
            law,
            sharp_rises=tuple(map(tuple, (-fitted[1:].T).tolist())),
            sharp_doubts=tuple(np.maximum(doubts, 0.25).tolist()),
        )

    def log_errors(self, law: ForceLaw) -> Array:
        values = np.array([law.apply(blow, self.rate_hz)[1] for blow in self.blows])
        return np.log(values.clip(1e-12) / self.truths.clip(1e-12))

    def fit_law(self, drawn: ForceLaw) -> ForceLaw:
        from scipy.optimize import least_squares  # Slow to import, and `refine` does without.

        scatter = np.hypot(self.own_doubts(drawn) / 2, (0.01, np.inf, 0.02, 0.02))

        def law(guess: Array) -> ForceLaw:
            indentation_m = drawn.indentation_m * math.exp(guess[0])
            scale = drawn.scale * math.exp(0.03 * guess[1])
            return replace(
                drawn,
                indentation_m=indentation_m,
                scale=scale,
                light_rise=drawn.light_rise + 0.5 * guess[2],
                heavy_rise=drawn.heavy_rise + 0.1 * guess[3],
            )

        def residuals(guess: Array) -> Array:
            return np.r_[np.nan_to_num(self.log_errors(law(guess)) / scatter).ravel(), guess]

        return law(
            least_squares(
                residuals, np.full(4, 0.3), loss="soft_l1", f_scale=2, max_nfev=10, ftol=1e-3
            ).x
        )

    def doubts(self, law: ForceLaw) -> Array:
        """The model's part that, with each blow's own, covers the errors. NaN if unknown."""
        needed = np.sqrt((self.log_errors(law) ** 2 - self.own_doubts(law) ** 2).clip(0))
        doubts = np.full(4, np.nan)
        for index, column in enumerate(needed.T):
            if count := np.isfinite(column).sum():
                doubts[index] = np.nanquantile(column, 0.96) * (1.15 + 4 / count)
        return np.maximum(doubts, LEAST_DOUBTS)

    def with_local_scale(self, twin: ModalTwin, law: ForceLaw) -> ModalTwin:
        """Adds what the peak force still misses by from place to place, which a poor twin has."""
        errors = self.log_errors(law)[:, 0]
        known = np.isfinite(errors)
        if known.sum() < 9:
            return twin
        sites_mm, site = sites_of(self.places_mm[known])
        trust = 4 / (self.own_doubts(law)[known, 0] ** 2 + 0.02**2)
        total, kept = sum_by(site, trust, len(sites_mm)), spread_out(sites_mm)
        misses = -sum_by(site, trust * errors[known].clip(-0.3, 0.3), len(total)) / total
        band = (sites_mm[kept], misses[kept, None], 1 / total[kept] + 0.005**2)
        grid = twin.shapes.grid
        coefficients = twin.shapes.coefficients.copy()
        coefficients[..., -1:] = grid.fit(
            Radial.likeliest(*band).predict(*band, grid.nodes_mm)[:, None]
        ).coefficients
        return replace(twin, shapes=replace(twin.shapes, coefficients=coefficients))


def drawn_force_model(
    twin: Twin, modal: ModalTwin, simulated: KnownBlows, error: float
) -> ForceModel:
    """Without known forces: the intervals come from plausible plates, and the twin's `error`."""
    law = ForceLaw(hertz_stiffness(twin.plate.plate) ** (-2 / 3), light_rise=0.5)
    if len(simulated.blows) < LEAST_SIMULATED:
        return ForceModel(modal, law, (WIDEST_DOUBT,) * 4, LIGHT_STRETCHING)
    law = simulated.with_sharp_blows(law)
    doubts = np.hypot(simulated.doubts(law), 2 * error)
    doubts[-1] = math.hypot(doubts[-1], 0.1)  # The tip's hardness is a guess.
    return ForceModel(modal, law, tuple(doubts.tolist()), LIGHT_STRETCHING)


def calibrate_force(drawn: ForceModel, known: KnownBlows) -> tuple[ForceModel, dict[str, float]]:
    """Also gives the mean error in per cent of each quantity that the records know."""
    if len(known.blows) < 3:
        return drawn, {}
    law = known.fit_law(drawn.law)
    errors, doubts = known.log_errors(law), known.doubts(law)
    stretching = np.sort([blow.stretching for blow in known.blows])
    # Two heavy drops have tested the stretching, which is physics and carries on beyond them.
    tested = stretching[-2] > HEAVY_STRETCHING
    most = max(float(stretching[-1]) * (2.5 if tested else 1.2), drawn.most_stretching)
    doubts = np.where(np.isnan(doubts), drawn.doubts, doubts)
    model = ForceModel(known.with_local_scale(drawn.twin, law), law, tuple(doubts.tolist()), most)
    columns = {
        name: column[np.isfinite(column)]
        for name, column in zip(FORCE_QUANTITIES, errors.T, strict=True)
    }
    return model, {
        name: float(100 * np.abs(np.expm1(each)).mean())
        for name, each in columns.items()
        if len(each)
    }
