"""What each group of features gives to the feedback."""

from collections.abc import Callable

from ..arrays import Array

type Events = Array | slice
ALL = slice(None)

type Comparison = Callable[[Array, Events], Array]
"""From the unknowns of some events to their normal equations, with the residual last and the cost
in the corner. The first call is for all events."""
