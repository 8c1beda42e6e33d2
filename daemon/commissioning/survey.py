"""Each sensor's figures at rest, and what to do about those that are wrong."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...models.drawing import energies_at_limit_J
from ...models.rig import Rig, Sensor
from .listening import Heard
from .rest import Rest, measure_rest

RATE_TOLERANCE = 0.03
MOST_INVALID = 0.001
MOST_STAND_OFF = 0.25
"""Of the range to either side."""
MOST_NOISE = 3
"""Times the stated uncertainty."""
MOST_TONE = 2
"""Its amplitude over the noise."""
MOST_AVERAGING = 1.5
"""Times that of the sensor that averages least."""


class SensorSurvey(NamedTuple):
    sensor: Sensor
    identity: str
    rate_hz: float | None
    invalid_share: float | None
    rest: Rest | None
    energy_at_limit_J: float | None


def survey(rig: Rig, rate_hz: float, heard: Heard) -> list[SensorSurvey]:
    columns = heard.samples.T[: len(rig.sensors)]
    rests = [measure_rest(values, rate_hz) for values in columns]
    headroom_mm = np.array(
        [
            max(sensor.sheet.range_mm - abs(rest.level), 0) if rest else math.nan
            for sensor, rest in zip(rig.sensors, rests, strict=True)
        ]
    )
    energies_J = energies_at_limit_J(rig, headroom_mm) if rig.has_twin else headroom_mm * math.nan
    return [
        SensorSurvey(
            sensor,
            heard.identities[channel],
            heard.rates_hz[channel],
            float(np.isnan(columns[channel]).mean()) if columns.size else None,
            rests[channel],
            float(energies_J[channel]) if math.isfinite(energies_J[channel]) else None,
        )
        for channel, sensor in enumerate(rig.sensors)
    ]


def survey_problems(surveys: list[SensorSurvey], rate_hz: float, heard: Heard) -> list[str]:
    down = {link.name: link.detail for link in heard.links if link.state == "down"}
    problems = [
        f"{name}: {detail}: check the power, the cable and the url, that output is switched on, "
        "and that no daemon has the link"
        for name, detail in down.items()
    ]
    if not len(heard.samples):
        return problems or ["no samples came: start the pulse train or the sending program"]
    least_averaging = min((s.rest.averaged_samples for s in surveys if s.rest), default=1.0)
    return problems + [
        f"{entry.sensor.name}: {problem}"
        for entry in surveys
        if entry.sensor.name not in down
        for problem in _problems(entry, rate_hz, max(least_averaging, 1.0))
    ]


def _problems(entry: SensorSurvey, rate_hz: float, least_averaging: float) -> Iterator[str]:
    sensor, rest = entry.sensor, entry.rest
    if entry.rate_hz is not None and abs(entry.rate_hz / rate_hz - 1) > RATE_TOLERANCE:
        yield (
            f"sends {entry.rate_hz:,.0f} samples a second, not {rate_hz:,.0f}: "
            "make its measuring cycle and [source] agree"
        )
    if entry.invalid_share and entry.invalid_share > MOST_INVALID:
        yield (
            f"{entry.invalid_share:.1%} of its values are invalid: bring the plate into its range, "
            "set it square to the plate, and clean the spot or raise the exposure"
        )
    elif rest is None:
        yield "too few samples to judge: listen for longer"
    if rest is None:
        return
    if abs(rest.level) > MOST_STAND_OFF * sensor.sheet.range_mm:
        yield (
            f"rests at {rest.level:+.2f} mm of ±{sensor.sheet.range_mm:g} mm: "
            "move it until it reads zero, or blows will leave its range early"
        )
    has_stated_noise = sensor.uncertainty_um or sensor.sheet.linearity_um
    if rest.noise == 0:
        yield "its value never changes: switch off any hold function, and check the cable"
    elif has_stated_noise and rest.noise > MOST_NOISE * sensor.uncertainty_mm:
        yield (
            f"its noise is {1e3 * rest.noise:.1f} µm, against a stated "
            f"{1e3 * sensor.uncertainty_mm:.1f} µm: check the exposure, the surface and the mount"
        )
    for tone in rest.tones:
        if tone.amplitude > MOST_TONE * rest.noise:
            is_mains = min(abs(tone.frequency_hz - mains_hz) for mains_hz in (50, 60)) < 2
            remedy = "check the earthing" if is_mains else "stiffen its bracket, or stop the source"
            yield f"a steady tone at {tone.frequency_hz:.0f} Hz stands above its noise: {remedy}"
    if rest.averaged_samples > MOST_AVERAGING * least_averaging:
        yield (
            f"averages about {rest.averaged_samples:.0f} samples, and another sensor "
            f"{least_averaging:.0f}, which delays it: set the same averaging on all, best none"
        )
