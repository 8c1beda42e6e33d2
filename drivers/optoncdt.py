"""Micro-Epsilon optoNCDT sensors, each on an RS422 port."""

from typing import Annotated

from pydantic import Field, field_validator

from ..models.errors import InputError
from ..models.rig import Rig, Sensor, datasheet
from .links.linked_source import LinkedSettings, LinkedSource, sensor_urls
from .links.reader import LinkPlan
from .port import check_serial_capacity, tcp_address
from .protocols.ild import FrameMark, IldDecoder, Scale, Value, scale_of

BITS_PER_BYTE = 11
"""The maker asks for 33 kBaud per kHz and value: one bit more per byte than 8N1 takes."""


class OptoNcdtSettings(LinkedSettings):
    baud: Annotated[int, Field(gt=0)] | None = None
    """The model's factory setting, if left out."""
    values: Annotated[tuple[Value, ...], Field(max_length=16)] = ("distance",)
    frame_mark: FrameMark = "first"

    @field_validator("values")
    @classmethod
    def _one_distance(cls, values: tuple[Value, ...]) -> tuple[Value, ...]:
        if values.count("distance") != 1 or values.count("counter") > 1:
            raise ValueError("list distance once, and counter at most once")
        return values


def sensor_scale(sensor: Sensor) -> Scale:
    model, sheet = sensor.kind.upper().partition("-")[0], datasheet(sensor.kind)
    if not model.startswith("ILD") or sheet is None:
        raise InputError(
            f"sensors: {sensor.name} is a {sensor.kind}; optoncdt needs the model and its range, "
            'such as kind = "ILD2300-10"'
        )
    return scale_of(model, 2 * sheet.range_mm)


class OptoNcdtSource(LinkedSource):
    Settings = OptoNcdtSettings
    identity_request = b"GETOUTINFO_RS422\n"

    def __init__(self, rig: Rig, settings: OptoNcdtSettings) -> None:
        greeting = "".join(f"{command}\n" for command in settings.setup).encode()
        rate_hz, plans = settings.sample_rate_hz, []
        for sensor, url in zip(rig.sensors, sensor_urls(rig), strict=True):
            decoder = IldDecoder(sensor_scale(sensor), settings.values, settings.frame_mark)
            baud = settings.baud or (691_200 if "ILD2300" in sensor.kind.upper() else 921_600)
            if not tcp_address(url):
                check_serial_capacity(url, baud, rate_hz, 3 * len(settings.values), BITS_PER_BYTE)
            plans.append(LinkPlan(url, baud, decoder, greeting))
        super().__init__(rig, rate_hz, plans, trust_running_start=False)
