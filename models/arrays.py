"""The array type of all annotations. Shapes and units are in names and comments."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
