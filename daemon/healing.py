"""Finds from an impact how far a sensor's link has slipped, and tells the source.

Correlation finds the same blow in the slipped channel, the forward model then gives the offset to
a sample, and the offset is applied only if the blow fits the model once it is corrected.
"""

import logging
from dataclasses import replace
from functools import partial
from itertools import islice, product

import numpy as np

from ..drivers.links.linked_source import LinkedSource
from ..drivers.source import Source
from ..models.arrays import Array
from ..models.window import Window
from .finding import Event
from .pipeline import Pipeline

log = logging.getLogger(__name__)

SEARCH_RADII_S = (0.02, 0.08, 0.32, 1.28)
"""Nearest first, since the blows before and after look much like the one that is sought."""
MOST_GUESSES = 4
LEAST_CORRELATION = 0.5
BLOW_IN_SIGMAS = 20
ONSET_SHARE = 0.2
"""Of a channel's peak. It is above what is left of an earlier blow."""


class Healer:
    def __init__(self, source: Source, pipeline: Pipeline) -> None:
        self._source = source if isinstance(source, LinkedSource) else None
        self._pipeline = pipeline
        self._searching: _Search | None = None

    def after(self, event: Event) -> None:
        finding = event.finding
        if not (self._source and finding["model"]):
            return
        names = self._pipeline.rig.sensor_names
        suspects = {*event.window.unaligned, *map(names.index, finding["bad_sensors"])}
        if not (suspects or "misfit" in finding["flags"]):
            return
        search = _Search(self._source, self._pipeline, event, suspects)
        if search.heals(radius=self._pipeline.analyser.timing.coincidence):
            self._searching = None
        elif self._searching is None:
            self._searching = search
            self._widen(search, SEARCH_RADII_S)

    def _widen(self, search: "_Search", radii_s: tuple[float, ...]) -> None:
        """A channel that is late has yet to deliver the blow, so each radius waits for its data."""
        assert self._source
        radius = round(radii_s[0] * self._source.sample_rate_hz)
        self._source.call_at(
            search.end + radius, partial(self._resume, search, radius, radii_s[1:])
        )

    def _resume(self, search: "_Search", radius: int, radii_s: tuple[float, ...]) -> None:
        if search is not self._searching:
            return
        if search.heals(radius) or not radii_s:
            self._searching = None
        else:
            self._widen(search, radii_s)


class _Search:
    """For the offsets at which all channels show one event's blow together."""

    def __init__(
        self, source: LinkedSource, pipeline: Pipeline, event: Event, suspects: set[int]
    ) -> None:
        self._source, self._analyser, self._window = source, pipeline.analyser, event.window
        self._suspects, self._has_failed = suspects, event.finding["status"] != "located"
        self._tried: set[tuple[bytes, tuple[int, ...]]] = set()
        self.end = event.window.last + 1

    def heals(self, radius: int) -> bool:
        window = self._window
        rows = self._shifted(np.zeros(window.samples.shape[1], int))
        live = [c for c, values in enumerate(rows.T) if np.isfinite(values).mean() > 0.5]
        trusted = [c for c in live if c not in self._suspects]
        if not trusted or not (self._has_failed or len(trusted) < len(live)):
            return False
        rough = self._rough_lags(rows, live, trusted, radius)
        # A failed check may mean that channels have slipped which nothing else gave away.
        choices = [trusted, trusted[:1]] if self._has_failed else [trusted]
        return any(self._heals_against(kept, rough) for kept in choices)

    def _heals_against(self, kept: list[int], rough: dict[int, list[int]]) -> bool:
        """The kept channels stay as they are."""
        loose = sorted(set(rough) - set(kept))
        if not loose or kept[0] not in rough:
            return False
        lags = np.full(self._window.samples.shape[1], rough[kept[0]][0])
        common = int(lags[0])
        absent = tuple(c for c in range(len(lags)) if c not in kept and c not in loose)
        for guess in islice(product(*(rough[channel] for channel in loose)), MOST_GUESSES):
            lags[loose] = guess
            if self._settle(lags, loose, absent):
                self._apply({channel: int(lags[channel]) - common for channel in loose})
                return True
        return False

    def _rough_lags(
        self, rows: Array, live: list[int], trusted: list[int], radius: int
    ) -> dict[int, list[int]]:
        """By how much each channel's start of the blow may follow the trigger, likeliest first."""
        window, timing = self._window, self._analyser.timing
        motion = np.nan_to_num(rows - np.median(rows[: timing.lead], axis=0))
        sizes = np.abs(motion).max(axis=0)
        onsets = (np.abs(motion) > ONSET_SHARE * sizes).argmax(axis=0)
        struck = [
            channel
            for channel in live
            if sizes[channel] > BLOW_IN_SIGMAS * window.noise[channel]
            and onsets[channel] >= timing.lead
        ]
        if not struck:
            return {}
        guide = max(struck, key=lambda channel: (channel in trusted, sizes[channel]))
        start, guide_lag = int(onsets[guide]) - timing.lead, int(onsets[guide]) - window.trigger_at
        pattern = motion[start : start + timing.lead + timing.window, guide]
        lags = {guide: [guide_lag]}
        if guide in trusted and not self._has_failed:
            lags = dict.fromkeys(trusted, [guide_lag])
        for channel in set(live) - set(lags):
            first = window.first + start - radius
            values = self._source.recent(channel, first, len(pattern) + 2 * radius)
            if places := _matches(values, pattern):
                lags[channel] = [guide_lag + place - radius for place in places]
        return lags

    def _settle(self, lags: Array, loose: list[int], absent: tuple[int, ...]) -> bool:
        """Corrects the lags of the loose channels. True if the blow then fits."""
        roughly = self._corrected(lags, absent)
        if (attempt := (roughly.samples.tobytes(), tuple(loose))) in self._tried:
            return False
        self._tried.add(attempt)
        fine = self._analyser.lags_samples(roughly, loose)
        if fine is None:
            return False
        lags[loose] += np.rint(fine).astype(int)
        analysis = self._analyser.analyse(self._corrected(lags, absent))
        return analysis.located and set(analysis.answer.left_out) <= set(absent)

    def _apply(self, lags: dict[int, int]) -> None:
        for channel, late in lags.items():
            if late or channel in self._window.unaligned:
                self._source.realign(channel, late)
                name = self._analyser.rig.sensor_names[channel]
                log.info("%s is aligned again, after a shift of %d samples", name, -late)

    def _corrected(self, lags: Array, absent: tuple[int, ...]) -> Window:
        return replace(self._window, samples=self._shifted(lags), unaligned=absent)

    def _shifted(self, lags: Array) -> Array:
        first, count = self._window.first, len(self._window.samples)
        return np.column_stack(
            [self._source.recent(c, first + lag, count) for c, lag in enumerate(lags.tolist())]
        )


def _matches(values: Array, pattern: Array) -> list[int]:
    """The places in `values` that correlate well with the pattern, best first."""
    valid = np.flatnonzero(np.isfinite(values))
    if len(valid) < len(pattern) // 2:
        return []
    values = np.interp(np.arange(len(values)), valid, values[valid])
    values, pattern = values - values.mean(), pattern - pattern.mean()
    count, size = len(pattern), 1 << len(values).bit_length()
    spectrum = np.fft.rfft(values, size) * np.fft.rfft(pattern, size).conj()
    products = np.fft.irfft(spectrum, size)[: len(values) - count + 1]
    sums, squares = (np.r_[0, np.cumsum(power)] for power in (values, values**2))
    energies = squares[count:] - squares[:-count] - (sums[count:] - sums[:-count]) ** 2 / count
    # Far from a blow, or where the link was down, there is nothing to correlate with.
    scales = np.sqrt(np.maximum(energies, 1e-3 * (pattern @ pattern)) * (pattern @ pattern))
    correlations = np.abs(products) / scales
    places: list[int] = []
    while len(places) < MOST_GUESSES and correlations.max() > LEAST_CORRELATION:
        places.append(place := int(correlations.argmax()))
        correlations[max(place - count, 0) : place + count] = 0
    return places
