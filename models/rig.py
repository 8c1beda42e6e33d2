"""The description of a rig: its plate, sensors and the area that is struck."""

import math
import re
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from .arrays import Array

Positive = Annotated[float, Field(gt=0)]
Point = tuple[float, float]
Edge = Literal["clamped", "simply-supported", "free"]
Name = Annotated[str, Field(min_length=1, max_length=64, pattern=r"^[^\x00-\x1f]+$")]

MAX_SENSORS = 32


class Section(BaseModel):
    """A table of the rig file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Material(Section):
    """Isotropic (`E_GPa`, `nu`) or one orthotropic ply."""

    density_kg_m3: Positive
    E_GPa: Positive | None = None
    nu: Annotated[float, Field(gt=-1, lt=0.5)] | None = None
    E1_GPa: Positive | None = None
    E2_GPa: Positive | None = None
    G12_GPa: Positive | None = None
    nu12: Annotated[float, Field(gt=-1, lt=1)] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = {key for key, value in self if value is not None} - {"density_kg_m3"}
        if given not in ({"E_GPa", "nu"}, {"E1_GPa", "E2_GPa", "G12_GPa", "nu12"}):
            raise ValueError("give E_GPa and nu, or E1_GPa, E2_GPa, G12_GPa and nu12")
        return self


class Plate(Section):
    """A rectangular plate, centred on the origin."""

    size_mm: tuple[Positive, Positive]
    edges: tuple[Edge, Edge, Edge, Edge]
    """At lowest x, highest x, lowest y and highest y."""
    supports_mm: tuple[Point, ...] = ()
    material: Material
    thickness_mm: Positive | None = None
    layup_deg: Annotated[tuple[float, ...], Field(min_length=1)] | None = None
    ply_mm: Positive | None = None

    @field_validator("edges", mode="before")
    @classmethod
    def _one_word_for_all(cls, edges: Any) -> Any:
        if not isinstance(edges, str):
            return [str(edge).lower() for edge in edges] if isinstance(edges, list) else edges
        edges = edges.lower()
        if edges not in ("clamped", "simply-supported", "free"):
            raise ValueError(f"{edges!r} is not clamped, simply-supported or free")
        return (edges,) * 4

    @model_validator(mode="after")
    def _complete(self) -> Self:
        given = (self.thickness_mm is not None, self.layup_deg is not None, self.ply_mm is not None)
        if given not in ((True, False, False), (False, True, True)):
            raise ValueError("give thickness_mm, or layup_deg and ply_mm")
        for point in self.supports_mm:
            if not self.holds(point):
                raise ValueError(f"the support at {list(point)} is off the plate")
        return self

    @property
    def plies(self) -> tuple[tuple[float, ...], float]:
        """Each ply's angle in degrees, and one ply's thickness in mm."""
        return self.layup_deg or (0.0,), self.ply_mm or self.thickness_mm or 0.0

    @property
    def height_mm(self) -> float:
        angles_deg, ply_mm = self.plies
        return len(angles_deg) * ply_mm

    def holds(self, point_mm: Point) -> bool:
        return all(abs(at) <= size / 2 for at, size in zip(point_mm, self.size_mm, strict=True))


class Area(Section):
    x_mm: Point
    y_mm: Point

    @field_validator("x_mm", "y_mm")
    @classmethod
    def _ascending(cls, limits: Point) -> Point:
        if limits[0] >= limits[1]:
            raise ValueError("give [lowest, highest]")
        return limits

    @property
    def low_mm(self) -> Array:
        return np.array([self.x_mm[0], self.y_mm[0]])

    @property
    def high_mm(self) -> Array:
        return np.array([self.x_mm[1], self.y_mm[1]])


class Datasheet(NamedTuple):
    range_mm: float
    resolution_um: float
    linearity_um: float


def datasheet(kind: str) -> Datasheet | None:
    """What a kind of sensor promises, or None for an unknown kind."""
    if kind.upper() == "ZW-S7030":
        return Datasheet(2.0, 0.25, 2.0)
    if kind.lower() in ("piezo", "displacement"):
        return Datasheet(math.inf, 0.0, 0.0)
    if match := re.fullmatch(r"ILD(?:1220|1320|1420|1750|1900|2300)-([1-9]\d*)", kind.upper()):
        span_mm = float(match[1])
        return Datasheet(span_mm / 2, span_mm * 1000 / 65536, 0.0)
    return None


class Channel(Section):
    name: Name
    column: str | None = None
    """Its name in recorded files, where that is not `name`."""
    url: str | None = None
    """Its own link, for drivers that have one per sensor."""


class Sensor(Channel):
    kind: str
    position_mm: Point | None = None
    range_mm: Positive | None = None
    """Readings lie within plus and minus this."""
    mm_per_unit: float | None = None
    """For recorded values that are no length: mm per volt, or per WAV full scale."""
    resolution_um: Annotated[float, Field(ge=0)] | None = None
    linearity_um: Annotated[float, Field(ge=0)] | None = None
    uncertainty_um: Positive | None = None
    time_uncertainty_us: Annotated[float, Field(ge=0)] = 0.1

    @field_validator("kind")
    @classmethod
    def _known(cls, kind: str) -> str:
        if datasheet(kind) is None:
            raise ValueError(
                f"{kind!r} is not ZW-S7030, an optoNCDT such as ILD2300-10, displacement or piezo"
            )
        return kind

    @property
    def is_displacement(self) -> bool:
        return self.kind.lower() != "piezo"

    @property
    def sheet(self) -> Datasheet:
        """The kind's figures, with this sensor's overrides."""
        stated = datasheet(self.kind)
        assert stated is not None
        overrides = {key: getattr(self, key) for key in stated._fields}
        return stated._replace(**{k: v for k, v in overrides.items() if v is not None})

    @property
    def uncertainty_mm(self) -> float:
        """Resolution and the full width of the linearity band, combined. Zero if unstated."""
        sheet = self.sheet
        return (
            self.uncertainty_um or math.hypot(sheet.resolution_um, 2 * sheet.linearity_um)
        ) / 1e3


class LoadCell(Channel):
    name: Name = "force"
    newtons_per_unit: float = 1.0
    uncertainty_percent: Positive = 1.0
    """At 95 %."""


class TriggerSettings(Section):
    level: Positive | None = None
    """The least excursion that counts as a blow, in the sensors' unit."""
    window_ms: Positive | None = None


class Verdict(Section):
    by: Literal["peak_force_N", "energy_J", "class"]
    classes: Annotated[tuple[Name, ...], Field(min_length=2)]
    thresholds: tuple[Positive, ...] = ()
    costs: Annotated[dict[Name, tuple[float, ...]], Field(min_length=2)]
    """Per action, its cost under each class."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        wanted = 0 if self.by == "class" else len(self.classes) - 1
        if len(set(self.classes)) != len(self.classes):
            raise ValueError("two classes have the same name")
        if len(self.thresholds) != wanted or any(a >= b for a, b in pairwise(self.thresholds)):
            raise ValueError(f"by = {self.by!r} needs {wanted} rising thresholds")
        for action, costs in self.costs.items():
            if len(costs) != len(self.classes):
                raise ValueError(f"costs.{action} needs one cost per class, {len(self.classes)}")
        return self


class Rig(Section):
    name: Name
    plate: Plate | None = None
    area: Area
    sensors: Annotated[tuple[Sensor, ...], Field(min_length=1, max_length=MAX_SENSORS)]
    wave_speed_m_s: Positive | None = None
    load_cell: LoadCell | None = None
    trigger: TriggerSettings = Field(default_factory=TriggerSettings)
    verdict: Verdict | None = None

    @field_validator("area")
    @classmethod
    def _area_on_plate(cls, area: Area, info: ValidationInfo) -> Area:
        plate = info.data.get("plate")
        if plate and not (plate.holds(area.low_mm) and plate.holds(area.high_mm)):
            raise ValueError(f"it reaches off the plate, {_extent(plate)}")
        return area

    @field_validator("sensors")
    @classmethod
    def _sensors_on_plate(
        cls, sensors: tuple[Sensor, ...], info: ValidationInfo
    ) -> tuple[Sensor, ...]:
        plate, mistakes = info.data.get("plate"), []
        names = [sensor.name.lower() for sensor in sensors]
        for index, sensor in enumerate(sensors):
            if names[index] in names[:index]:
                mistakes.append(f"the name {sensor.name!r} is used twice")
            if plate and sensor.position_mm and not plate.holds(sensor.position_mm):
                mistakes.append(
                    f"{sensor.name} at position_mm {list(sensor.position_mm)} is off the plate, "
                    + _extent(plate)
                )
        unplaced = [sensor.name for sensor in sensors if sensor.position_mm is None]
        if 0 < len(unplaced) < len(sensors):
            mistakes.append(f"{', '.join(unplaced)} lack the position_mm that the others have")
        if mistakes:
            raise ValueError("; ".join(mistakes))
        return sensors

    def without_links(self) -> Self:
        """A model is passed around, so the addresses of a site's controllers stay out of it."""
        sensors = tuple(sensor.model_copy(update={"url": None}) for sensor in self.sensors)
        cell = self.load_cell and self.load_cell.model_copy(update={"url": None})
        return self.model_copy(update={"sensors": sensors, "load_cell": cell})

    @property
    def sensor_names(self) -> list[str]:
        return [sensor.name for sensor in self.sensors]

    @property
    def channels(self) -> tuple[Channel, ...]:
        """The columns of a block: the sensors, then the load cell if there is one."""
        return (*self.sensors, self.load_cell) if self.load_cell else self.sensors

    @property
    def channel_names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    @property
    def sensors_mm(self) -> Array | None:
        """(sensors, 2), or None where the positions are not stated."""
        if self.sensors[0].position_mm is None:
            return None
        return np.array([sensor.position_mm for sensor in self.sensors])

    @property
    def has_twin(self) -> bool:
        """Whether plate physics can predict what the sensors read."""
        placed = self.plate is not None and self.sensors_mm is not None
        return placed and all(sensor.is_displacement for sensor in self.sensors)


def _extent(plate: Plate) -> str:
    width_mm, height_mm = plate.size_mm
    return f"which spans x = ±{width_mm / 2:g} mm and y = ±{height_mm / 2:g} mm"
