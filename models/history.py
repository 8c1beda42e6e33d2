"""The recent samples of a stream, addressed by their index, in constant memory."""

import numpy as np

from .arrays import Array


class History:
    def __init__(self, channels: int, keep: int, longest_block: int) -> None:
        self._keep = keep
        self._rows = np.empty((2 * keep + 2 * longest_block, channels), np.float32)
        self.first = self.end = 0

    def restart(self, first: int) -> None:
        self.first = self.end = first

    def append(self, samples: Array) -> None:
        used = self.end - self.first
        if used + len(samples) > len(self._rows):
            self._rows[: self._keep] = self._rows[used - self._keep : used]
            self.first, used = self.end - self._keep, self._keep
        self._rows[used : used + len(samples)] = samples
        self.end += len(samples)

    def rows(self, start: int, stop: int) -> Array:
        """A view, which the next `append` may overwrite."""
        return self._rows[start - self.first : stop - self.first]
