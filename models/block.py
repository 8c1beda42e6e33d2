"""A stretch of samples, as every source delivers it."""

from dataclasses import dataclass

from .arrays import Array


@dataclass(slots=True)
class Block:
    """A block that starts later than the one before it ended follows a gap."""

    first: int
    """Index of the first sample, counted from the start of the stream."""
    samples: Array
    """float32, (samples, channels) in the order of `Rig.channel_names`. NaN is invalid."""
    unaligned: tuple[int, ...] = ()
    """Channels whose timing against the others is unknown."""

    @property
    def end(self) -> int:
        return self.first + len(self.samples)
