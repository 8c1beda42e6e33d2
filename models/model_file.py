"""A model: one ONNX file, whose metadata holds all that is not a network."""

import hashlib
import math
import os
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter, ValidationError

from .arrays import Array
from .bounds import Bounds
from .errors import InputError
from .features import Features, Recipe
from .force import ForceModel
from .forward import Forward
from .quantities import Quantities
from .rig import Rig
from .timing import Timing

FORMAT = 1
MAX_BYTES = 200_000_000
# The file ends with the SHA-256 of all before this entry, in hexadecimal.
SEAL_KEY = "impactd.sha256"
SEAL_BYTES = 2 + 2 + len(SEAL_KEY) + 2 + 64

Method = Literal["feedback", "paper", "rbf"]


@dataclass(frozen=True)
class MisfitScale:
    """Of sound blows at positions that were left out."""

    typical: float
    high: float
    limit: float
    steepness: float
    widen_from: float

    def widening(self, misfit: float) -> float:
        """What shows as misfit has an unseen share that has moved the answer."""
        return min(math.sqrt(1 + self.steepness * max(misfit / self.widen_from - 1, 0)), 10)


@dataclass(frozen=True)
class FittedTwin:
    parameters: Array
    covariance: Array
    refined: bool
    """Whether the refining model adds to it."""
    error: Array
    bounds: Bounds
    force_doubts: tuple[float, ...]
    """These three are the first calibration's. Each refinement adds its own doubt to them."""


@dataclass(frozen=True)
class Calibration:
    """What `refine` needs in place of the records."""

    labels_mm: Array
    features: Features
    """Of a few blows per position."""
    twin: FittedTwin | None = None


@dataclass(frozen=True)
class Contents:
    method: Method
    rig: Rig
    timing: Timing | None
    """None for a model that works on arrival times alone, at any sample rate."""
    recipe: Recipe
    bounds: Bounds
    misfit: MisfitScale
    network_sensors: int
    """How many of the first sensors the network sees. One added later only polishes."""
    forward: Forward | None = None
    force: ForceModel | None = None
    quantities: Quantities | None = None
    calibration: Calibration | None = None
    summary: dict[str, Any] = field(default_factory=dict)

    @property
    def used_recipe(self) -> Recipe:
        """Without the features that the forward model gives no weight."""
        if self.forward is None:
            return self.recipe
        weights = self.forward.scalars.weights if self.forward.scalars else np.zeros(0)
        scalars = tuple(
            name if weight else None
            for name, weight in zip(self.recipe.scalars, weights, strict=False)
        )
        return replace(
            self.recipe,
            s_rad_s=self.recipe.s_rad_s if self.forward.signature else None,
            scalars=scalars,
        )


@cache
def contents_codec() -> TypeAdapter[Contents]:
    return TypeAdapter(Contents)


class Model:
    def __init__(self, data: bytes, name: str = "the model") -> None:
        self.data, self.name = data, name
        if SEAL_KEY.encode() not in data[-SEAL_BYTES:]:
            raise InputError(f"{name}: not an impactd model, or one that is cut short or damaged")
        if hashlib.sha256(data[:-SEAL_BYTES]).hexdigest().encode() != data[-64:]:
            raise InputError(f"{name}: the model is damaged: its checksum does not match")
        self.hash = hashlib.sha256(data).hexdigest()
        # Else onnxruntime stores a device ID and uploads how it is used.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
        metadata = self._session.get_modelmeta().custom_metadata_map
        if metadata["impactd.format"] != str(FORMAT):
            raise InputError(
                f"{name}: the model has format {metadata['impactd.format']}, and this impactd "
                f"reads format {FORMAT}; upgrade impactd"
            )
        try:
            self.contents = contents_codec().validate_json(metadata["impactd.contents"])
        except ValidationError as error:
            raise InputError(f"{name}: the model is damaged: {error.errors()[0]['msg']}") from error
        self.rig, self.summary = self.contents.rig, self.contents.summary
        self._no_inputs = {
            port.name: np.zeros((0, port.shape[1]), np.float32)
            for port in self._session.get_inputs()
        }

    @property
    def sample_rate_hz(self) -> float | None:
        return self.contents.timing.sample_rate_hz if self.contents.timing else None

    def run(self, outputs: list[str], port: str, inputs: Array) -> list[Array]:
        """Runs the networks on one input. Those on the other get no rows."""
        return self._session.run(outputs, {**self._no_inputs, port: inputs})

    def check_suits(self, rig: Rig, sample_rate_hz: float) -> None:
        def describe(of: Rig) -> list[str]:
            return [
                f"{sensor.name} ({sensor.kind.upper()}"
                + (" at {:g}, {:g} mm)".format(*sensor.position_mm) if sensor.position_mm else ")")
                for sensor in of.sensors
            ]

        if describe(rig) != describe(self.rig):
            raise InputError(
                f"{self.name} was made for other sensors: {', '.join(describe(self.rig))}; "
                f"the rig has {', '.join(describe(rig))}"
            )
        if rig.plate != self.rig.plate:
            raise InputError(
                f"{self.name} was made for another [plate]; train a model for this one"
            )
        if self.sample_rate_hz and abs(sample_rate_hz / self.sample_rate_hz - 1) > 1e-4:
            raise InputError(
                f"{self.name} was made for a sample rate of {self.sample_rate_hz:g} Hz; "
                f"the source gives {sample_rate_hz:g} Hz"
            )


def load_model(path: Path | str) -> Model:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the model: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: not a model: it is larger than {MAX_BYTES // 10**6} MB")
    return Model(data, str(path))
