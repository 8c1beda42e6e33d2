"""Changes the sample rate of a stream of blocks, without shifting it in time."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import numpy as np
from scipy.signal import firwin, resample_poly

from ...models.arrays import Array
from ...models.block import Block

_HALF_WIDTH = 10
"""Of the filter, in samples at the lower rate."""


def resample(blocks: Iterable[Block], from_hz: float, to_hz: float) -> Iterator[Block]:
    """Gaps stay gaps, and a sample next to an invalid one is invalid."""
    ratio = Fraction(min(from_hz, to_hz) / max(from_hz, to_hz))
    ratio = ratio.limit_denominator(max(2000, round(20 / ratio)))
    if to_hz > from_hz:
        ratio = 1 / ratio
    if ratio == 1:
        yield from blocks
        return
    taps = _low_pass(ratio.numerator, ratio.denominator)
    stretch = None
    for block in blocks:
        if stretch and stretch.end != block.first:
            yield from stretch.finish()
            stretch = None
        stretch = stretch or _Stretch(block, ratio.numerator, ratio.denominator, taps)
        yield from stretch.extend(block.samples)
    if stretch:
        yield from stretch.finish()


def _low_pass(up: int, down: int) -> Array:
    taps = firwin(2 * _HALF_WIDTH * max(up, down) + 1, 1 / max(up, down), window=("kaiser", 7.0))
    # With unequal gains in its phases, the filter would turn a stand-off into a tone.
    for phase in range(up):
        taps[phase::up] /= up * taps[phase::up].sum()
    return taps


class _Stretch:
    """Samples without a gap. The held ones start at a multiple of `down`, where both grids meet."""

    def __init__(self, block: Block, up: int, down: int, taps: Array) -> None:
        self._up, self._down, self._taps = up, down, taps
        self._margin = (len(taps) // (2 * up * down) + 1) * down
        self._start = block.first // down * down - self._margin
        self._held = np.repeat(block.samples[:1], block.first - self._start, axis=0)
        self._next_out = -(-block.first * up // down)
        self.end = block.first

    def extend(self, samples: Array) -> Iterator[Block]:
        self._held = np.concatenate([self._held, samples])
        self.end += len(samples)
        settled = (self.end - self._margin) // self._down * self._down
        if settled * self._up // self._down > self._next_out:
            yield self._convert(settled * self._up // self._down)
            self._held = self._held[settled - self._margin - self._start :]
            self._start = settled - self._margin

    def finish(self) -> Iterator[Block]:
        self._held = np.pad(self._held, ((0, self._margin), (0, 0)), mode="edge")
        end_out = (self.end - 1) * self._up // self._down + 1
        if end_out > self._next_out:
            yield self._convert(end_out)

    def _convert(self, end_out: int) -> Block:
        held = self._held.astype(float)
        invalid = np.isnan(held)
        for channel in np.flatnonzero(invalid.any(axis=0) & ~invalid.all(axis=0)):
            bad, good = np.flatnonzero(invalid[:, channel]), np.flatnonzero(~invalid[:, channel])
            held[bad, channel] = np.interp(bad, good, held[good, channel])
        rows = np.arange(self._next_out, end_out) - self._start * self._up // self._down
        samples = resample_poly(held, self._up, self._down, window=self._taps)[rows]
        before, after = rows * self._down // self._up, -(-rows * self._down // self._up)
        samples[invalid[before] | invalid[after]] = np.nan
        block = Block(self._next_out, samples.astype(np.float32))
        self._next_out = end_out
        return block
