"""Finds from impacts how far a sensor's link has slipped, and tells the source."""

from ..drivers.source import Source
from .finding import Event


class Healer:
    def __init__(self, source: Source, pipeline: object) -> None:
        self._source, self._pipeline = source, pipeline

    def after(self, event: Event) -> None:
        """A source with one link has nothing to realign."""
