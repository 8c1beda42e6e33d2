"""The array type of all annotations. Shapes and units are in names and comments."""

import base64
import io
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator


def _to_text(array: NDArray[Any]) -> str:
    np.save(file := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
    return base64.b64encode(file.getvalue()).decode()


def _from_text(text: str) -> NDArray[Any]:
    return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)


# In a model file's JSON an array is its `.npy` bytes in base64.
Array: TypeAlias = Annotated[NDArray[Any], PlainValidator(_from_text), PlainSerializer(_to_text)]

# The sum of conj(a) b over an `axis`, which NumPy's own annotations do not allow for.
dot_along: Callable[..., Array] = np.vecdot
