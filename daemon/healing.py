"""Finds from an impact how far a sensor's link has slipped, and tells the source.

Correlation finds the same blow in the slipped channel, the forward model then gives the offset to
a sample, and the offset is applied only if the blow fits the model once it is corrected.
"""

import logging
from dataclasses import replace
from functools import partial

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
LEAST_CORRELATION = 0.5
BLOW_IN_SIGMAS = 10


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
        self._suspects, self._is_misfit = suspects, "misfit" in event.finding["flags"]
        self._tried: set[tuple[bytes, tuple[int, ...]]] = set()
        self.end = event.window.last + 1

    def heals(self, radius: int) -> bool:
        window = self._window
        rows = self._shifted(np.zeros(window.samples.shape[1], int))
        live = [c for c, values in enumerate(rows.T) if np.isfinite(values).mean() > 0.5]
        trusted = [c for c in live if c not in self._suspects]
        if not trusted or not (self._is_misfit or len(trusted) < len(live)):
            return False
        rough = self._rough_lags(rows, live, trusted, radius)
        # A misfit may mean that channels have slipped which nothing else gave away.
        for kept in [trusted, trusted[:1]] if self._is_misfit else [trusted]:
            found = [channel for channel in live if channel in rough]
            anchor = next((channel for channel in kept if channel in rough), None)
            loose = [channel for channel in found if channel not in kept]
            if anchor is None or not loose:
                continue
            lags = np.full(len(rows.T), rough[anchor])
            lags[loose] = [rough[channel] for channel in loose]
            absent = tuple(c for c in range(len(lags)) if c not in kept and c not in loose)
            if self._settle(lags, loose, absent):
                self._apply({channel: int(lags[channel] - lags[anchor]) for channel in loose})
                return True
        return False

    def _rough_lags(
        self, rows: Array, live: list[int], trusted: list[int], radius: int
    ) -> dict[int, int]:
        """Where each channel shows the blow that fired the trigger."""
        window, timing = self._window, self._analyser.timing
        start = max(window.trigger_at - timing.lead, 1)
        stop = min(window.trigger_at + timing.window, len(rows))
        motion = np.nan_to_num(rows[start:stop] - rows[start - 1])
        early = np.abs(motion[: timing.lead + timing.coincidence // 2]).max(axis=0)
        struck = [c for c in live if early[c] > BLOW_IN_SIGMAS * window.noise[c]]
        if not struck:
            return {}
        model_channel = max(struck, key=lambda channel: (channel in trusted, early[channel]))
        first = window.first + start
        lags = {}
        for channel in live:
            values = self._source.recent(channel, first - radius, len(motion) + 2 * radius)
            if (place := _best_match(values, motion[:, model_channel])) is not None:
                lags[channel] = place - radius
        if model_channel in trusted and not self._is_misfit:
            lags |= dict.fromkeys(trusted, 0)
        return lags | {model_channel: 0}

    def _settle(self, lags: Array, loose: list[int], absent: tuple[int, ...]) -> bool:
        """Corrects the lags of the loose channels. True if the blow then fits."""
        if (attempt := (lags.tobytes(), tuple(loose))) in self._tried:
            return False
        self._tried.add(attempt)
        fine = self._analyser.lags_samples(self._corrected(lags, absent), loose)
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


def _best_match(values: Array, pattern: Array) -> int | None:
    """The place in `values` that correlates best with the pattern, if any does well."""
    valid = np.flatnonzero(np.isfinite(values))
    if len(valid) < len(pattern) // 2:
        return None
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
    place = int(correlations.argmax())
    return place if correlations[place] > LEAST_CORRELATION else None
