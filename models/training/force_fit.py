"""Makes the force model: the twin's modes as a table, the force law, and the intervals."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from ..arrays import Array
from ..contact import hertz_stiffness
from ..deconvolution import LinearForce, ModalTwin
from ..force import ForceLaw, ForceModel, incident_energy_J, measured_force, own_doubts, summarise
from ..timing import Timing
from ..twin import LOG_GAIN, SKEW_US, Twin
from .examples import Measured, sites_of, sum_by
from .radial import Radial, spread_out
from .twin_forward import plate_grid

MODES = 64
SHAPE_INTERVALS = 26
MOST_BLOWS = 300
# Stretching, as a share of the force between immovable edges. Fixtures give up to about half of
# it, so up to here an uncorrected force is within a tenth, which its interval allows for.
UNCORRECTED_STRETCHING = 0.2
LEAST_DOUBTS = (0.02, 0.04, 0.015, 0.04)


def modal_twin(twin: Twin, timing: Timing) -> ModalTwin:
    modes, rate_hz, grid = twin.modes, timing.sample_rate_hz, plate_grid(twin, SHAPE_INTERVALS)
    gains = np.exp(twin.sensors[:, LOG_GAIN])[:, None]
    seen, shapes = modes.shapes(twin.sensors_mm) * gains, modes.shapes(grid.nodes_mm)
    elastic = modes.natural_rad_s >= modes.first_rad_s
    static_mm_N = elastic * 1e3 / modes.natural_rad_s**2
    bent = shapes * static_mm_N
    rest = bent[:, MODES:] @ seen[:, MODES:].T + twin.dent(grid.nodes_mm) * gains.T
    own_rest = (bent * shapes)[:, MODES:].sum(1) + twin.own_dent(grid.nodes_mm)

    # The tension of the static shape, and the point force that the sensors would take it for.
    membrane = twin.plate.membrane(modes, len(static_mm_N))
    loads = bent @ membrane
    relief = (loads * static_mm_N) @ seen.T * (loads * bent).sum(1, keepdims=True) / 1e9
    linear = bent @ seen.T
    stretching = (
        (relief * linear).sum(1) / (linear**2).sum(1) / ((bent * shapes).sum(1) + 1e-30) ** 2
    )

    table = np.column_stack([shapes[:, :MODES], rest, own_rest, stretching.clip(0), 0 * own_rest])
    return ModalTwin(
        timing.period,
        modes.natural_rad_s[:MODES] / rate_hz,
        modes.damping[:MODES],
        seen[:, :MODES] * 1e3 / rate_hz**2,
        twin.sensors[:, SKEW_US] / 1e6 * rate_hz,
        grid.fit(table[:, None]),
        1e3 / rate_hz**2,
    )


@dataclass
class KnownBlow:
    place_mm: Array
    linear: LinearForce
    truth: Array
    """Peak force, contact time, impulse and energy. NaN where unknown."""


def known_blows(
    twin: ModalTwin, measured: Measured, unknowns: Array, rate_hz: float
) -> list[KnownBlow]:
    """Deconvolved where they were located, as they would be in use."""
    blows, stride = [], len(unknowns) // MOST_BLOWS + 1
    sizes = np.array([np.abs(np.nan_to_num(a.peaks)).max() for a in measured.analyses])
    # The heaviest are few and say most about stretching, so none of them is skipped.
    for row in sorted({*range(0, len(sizes), stride), *np.argsort(sizes)[-30:].tolist()}):
        example, motion = measured.examples[row], measured.analyses[row].motion
        assert motion
        truth, weights = (
            np.array([np.nan] * 3 + [example.energy_J]),
            measured.features.weights[row].copy(),
        )
        if example.force_N is not None and (
            force := measured_force(example.force_N, motion.start, rate_hz, 0)
        ):
            truth[:3] = [estimate[0] for estimate in force.estimates.values()]
        weights[motion.clipped] = 0
        if np.isfinite(truth).any() and np.count_nonzero(weights) >= 2:
            linear = twin.deconvolve(
                motion.values, float(np.median(motion.noise)), weights, unknowns[row]
            )
            blows.append(KnownBlow(example.position_mm, linear, truth))
    return blows


def _log_errors(law: ForceLaw, blows: list[KnownBlow], rate_hz: float) -> Array:
    rows = []
    for blow in blows:
        force_N, values = summarise(law.true_force(blow.linear), blow.linear.noise_N, rate_hz)
        rows.append(
            [*values, incident_energy_J(force_N, blow.linear.deflection_mm, law.indentation_m)]
        )
    return np.log(
        np.maximum(np.reshape(rows, (-1, 4)), 1e-12) / np.reshape([b.truth for b in blows], (-1, 4))
    )


def _own_doubts(blows: list[KnownBlow]) -> Array:
    return np.reshape([own_doubts(b.linear, b.linear.force_N.max()) for b in blows], (-1, 4))


def fit_law(drawn: ForceLaw, blows: list[KnownBlow], rate_hz: float) -> ForceLaw:
    stretching = np.array([blow.linear.stretching for blow in blows])
    # A few heavy drops must not be outvoted by hundreds of taps.
    heavy = stretching > max(stretching.max() / 3, UNCORRECTED_STRETCHING)
    votes = np.where(heavy, max(1, (~heavy).sum() / max(heavy.sum(), 1)) ** 0.5, 1)
    scatter = np.hypot(_own_doubts(blows) / 2, (0.01, np.inf, 0.02, 0.02)) / votes[:, None]

    def law(guess: Array) -> ForceLaw:
        slack = 0.3 * guess[3] ** 2 if heavy.any() else 0.0
        return ForceLaw(
            drawn.indentation_m * math.exp(guess[0]),
            math.exp(0.03 * guess[1]),
            abs(guess[2]),
            slack,
        )

    def residuals(guess: Array) -> Array:
        return np.r_[
            np.nan_to_num(_log_errors(law(guess), blows, rate_hz) / scatter).ravel(), guess
        ]

    return law(
        least_squares(
            residuals, [0.1, 0.1, 0.3, 0.3], loss="soft_l1", f_scale=2, max_nfev=10, ftol=1e-3
        ).x
    )


def doubts_of(law: ForceLaw, blows: list[KnownBlow], rate_hz: float) -> Array:
    """The model's part that, with each blow's own, covers these errors. NaN where none is known."""
    errors, doubts = np.expm1(np.abs(_log_errors(law, blows, rate_hz))), np.full(4, np.nan)
    needed = np.sqrt((errors**2 - _own_doubts(blows) ** 2).clip(0))
    for index, column in enumerate(needed.T):
        if count := np.isfinite(column).sum():
            doubts[index] = np.nanquantile(column, 0.96) * (1.15 + 4 / count)
    return doubts


def _with_local_scale(twin: ModalTwin, blows: list[KnownBlow], errors: Array) -> ModalTwin:
    """Adds what the peak force still misses by from place to place, which a poor twin has."""
    known = np.isfinite(errors)
    if known.sum() < 9:
        return twin
    sites_mm, site = sites_of(np.array([blow.place_mm for blow in blows])[known])
    trust = 1 / (_own_doubts(blows)[known, 0] ** 2 + 0.02**2) * 4
    total, kept = sum_by(site, trust, len(sites_mm)), spread_out(sites_mm)
    misses = -sum_by(site, trust * errors[known].clip(-0.3, 0.3), len(total)) / total
    band, grid = (sites_mm[kept], misses[kept, None], 1 / total[kept]), twin.shapes.grid
    coefficients = twin.shapes.coefficients.copy()
    coefficients[..., -1:] = grid.fit(
        Radial.likeliest(*band).predict(*band, grid.nodes_mm)[:, None]
    ).coefficients
    return replace(twin, shapes=replace(twin.shapes, coefficients=coefficients))


def drawn_force_model(
    twin: Twin, timing: Timing, simulated: Measured, unknowns: Array, error: float
) -> ForceModel:
    """Without known forces: the intervals come from plausible plates, and the twin's `error`."""
    modal, rate_hz = modal_twin(twin, timing), timing.sample_rate_hz
    law = ForceLaw(hertz_stiffness(twin.plate.plate) ** (-2 / 3))
    blows = [
        b
        for b in known_blows(modal, simulated, unknowns, rate_hz)
        if b.linear.stretching < UNCORRECTED_STRETCHING
    ]
    doubts = np.hypot(np.fmax(doubts_of(law, blows, rate_hz), LEAST_DOUBTS), 2 * error)
    doubts[-1] = math.hypot(doubts[-1], 0.1)  # The tip's hardness is a guess.
    return ForceModel(modal, law, tuple(doubts.tolist()), (0.0, 0.8), UNCORRECTED_STRETCHING)


def calibrate_force(
    drawn: ForceModel, measured: Measured, unknowns: Array, rate_hz: float
) -> tuple[ForceModel, dict[str, float]]:
    """Also gives the mean error in per cent of each quantity that the records know."""
    blows = known_blows(drawn.twin, measured, unknowns, rate_hz)
    if len(blows) < 3:
        return drawn, {}
    law = fit_law(drawn.law, blows, rate_hz)
    errors = _log_errors(law, blows, rate_hz)
    doubts = np.maximum(doubts_of(law, blows, rate_hz), LEAST_DOUBTS)
    doubts = np.where(np.isnan(doubts), drawn.doubts, doubts)
    stretching = np.sort([blow.linear.stretching for blow in blows])
    reach = float(stretching[-2])
    # The further the calibration bent the plate, the less doubt is left about the fixture.
    doubt = min(0.03 / (reach + 1e-9), 0.8)
    heavy = reach > 1.5 * UNCORRECTED_STRETCHING
    most = 2.5 * reach if heavy else max(1.3 * float(stretching[-1]), UNCORRECTED_STRETCHING)
    twin = _with_local_scale(drawn.twin, blows, errors[:, 0])
    model = ForceModel(
        twin,
        law,
        tuple(doubts.tolist()),
        (min(doubt, law.restraint), doubt if heavy else max(doubt, 0.5 - law.restraint)),
        most,
    )
    names = ("peak_force", "contact_time", "impulse", "energy")
    known = {
        name: column[np.isfinite(column)] for name, column in zip(names, errors.T, strict=True)
    }
    return model, {
        f"{name}_error_percent": float(100 * np.abs(np.expm1(e)).mean())
        for name, e in known.items()
        if len(e)
    }
