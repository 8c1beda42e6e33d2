"""Which column of a file is which channel of the rig, and in what unit."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...models.errors import InputError
from ...models.rig import Channel, LoadCell, Rig, Sensor
from .headings import MILLIMETRES, NEWTONS, SECONDS, UNITS, VOLTS, plain, unit_after
from .record_file import FULL_SCALE, Column, RecordFile

_TIME_NAMES = ("time", "t", "timestamp", "zeit", "temps")


class Pick(NamedTuple):
    column: int
    scale: float
    """From the column's unit to the channel's."""


class ChannelMap(NamedTuple):
    sensors: list[Pick]
    force: Pick | None
    time: Pick | None


def map_channels(path: Path, file: RecordFile, rig: Rig, with_force: bool) -> ChannelMap:
    columns = file.columns
    load_cell = rig.load_cell or (LoadCell() if with_force else None)
    channels: list[Channel] = [*rig.sensors, load_cell] if load_cell else [*rig.sensors]
    found = [_find(path, columns, channel, channels) for channel in channels]
    time = _find_time(path, file, taken={match[0] for match in found if match})
    unnamed = [
        i for i, c in enumerate(columns) if not c.heading and not (time and time.column == i)
    ]
    if unnamed and not any(found[: len(rig.sensors)]):
        if len(unnamed) not in (len(rig.sensors), len(rig.channels)):
            raise InputError(
                f"{path}: has {len(unnamed)} unnamed channels, and the rig has "
                f"{len(rig.channels)} ({', '.join(rig.channel_names)}); to choose among them, "
                'give each sensor its number in the rig file, such as column = "2"'
            )
        found[: len(unnamed)] = [(index, columns[index].unit) for index in unnamed]

    missing = [
        channel.name + (f" (column {channel.column!r})" if channel.column else "")
        for channel, match in zip(channels, found, strict=True)
        if match is None and isinstance(channel, Sensor)
    ]
    if missing:
        present = ", ".join(c.heading or str(i + 1) for i, c in enumerate(columns[:40]))
        raise InputError(
            f"{path}: no column for {', '.join(missing)}; the file has {present}. "
            "A sensor's `column` in the rig file gives its name in files"
        )
    sensors = [
        Pick(match[0], _sensor_scale(path, sensor, plain(match[1])))
        for sensor, match in zip(rig.sensors, found, strict=False)
        if match
    ]
    force = None
    if load_cell and (match := found[-1]):
        unit = plain(match[1])
        if unit in NEWTONS:
            force = Pick(match[0], NEWTONS[unit])
        elif rig.load_cell or not unit:
            force = Pick(match[0], VOLTS.get(unit, 1.0) * load_cell.newtons_per_unit)
        else:
            raise InputError(
                f"{path}: the force is in {match[1]!r}; "
                "give [load_cell] newtons_per_unit in the rig file"
            )
    return ChannelMap(sensors, force, time)


def _find(
    path: Path, columns: list[Column], channel: Channel, channels: list[Channel]
) -> tuple[int, str] | None:
    """The index and unit of a channel's column."""
    for name in filter(None, (channel.column, channel.name)):
        matches = [
            (index, unit)
            for index, column in enumerate(columns)
            if (unit := unit_after(name, column.heading)) is not None
        ]
        # `s1_mm` goes before `s1_filtered`, and `left_top` may be another sensor's whole name.
        sure = [(index, unit) for index, unit in matches if not unit or unit in UNITS]
        matches = sure or [
            (index, unit)
            for index, unit in matches
            if not any(
                len(other.name) > len(name)
                and unit_after(other.name, columns[index].heading) is not None
                for other in channels
            )
        ]
        if len(matches) > 1:
            rivals = " and ".join(f"{i + 1} ({columns[i].heading})" for i, _ in matches)
            raise InputError(f"{path}: columns {rivals} could each be {channel.name}")
        if matches:
            index, unit = matches[0]
            stated = columns[index].unit
            *words, last_word = unit.split() or [""]
            if last_word in UNITS and UNITS.isdisjoint(words):
                unit = last_word  # As in `s1 displacement (mm)`.
            return index, unit if unit in UNITS else stated or unit
    number = channel.column or ""
    if number.isdecimal() and 0 < int(number) <= len(columns):
        column = columns[int(number) - 1]
        last_word = plain(column.heading).rpartition(" ")[2]
        return int(number) - 1, column.unit or (last_word if last_word in UNITS else "")
    return None


def _find_time(path: Path, file: RecordFile, taken: set[int]) -> Pick | None:
    free = [(index, column) for index, column in enumerate(file.columns) if index not in taken]
    for index, column in free:
        for name in _TIME_NAMES:
            if (unit := unit_after(name, column.heading)) is not None:
                unit = unit or plain(column.unit) or "s"
                if unit in SECONDS:
                    return Pick(index, SECONDS[unit])
                if name == "time" and index == 0:
                    raise InputError(f"{path}: the time is in {unit!r}, not s, ms, us or ns")
    if not free or free[0][0] != 0:
        return None
    first = file.columns[0]
    unit = plain(first.unit) or plain(first.heading).rpartition(" ")[2]
    if unit in SECONDS:
        return Pick(0, SECONDS[unit])
    return Pick(0, 1.0) if first.rate_hz is None and _first_column_is_time(file) else None


def _first_column_is_time(file: RecordFile) -> bool:
    """No signal rises in every sample. Whole numbers would be a count of the rows."""
    try:
        values = next(file.chunks([0]))[:, 0].astype(float)
    except (InputError, StopIteration):
        return False
    return bool(len(values) > 2 and (np.diff(values) > 0).all() and (values % 1).any())


def _sensor_scale(path: Path, sensor: Sensor, unit: str) -> float:
    if unit in MILLIMETRES:
        return MILLIMETRES[unit]
    # An oscilloscope changes between V and mV with its range.
    prefix = VOLTS.get(unit, 1.0)
    if not sensor.is_displacement:
        return prefix
    if sensor.mm_per_unit:
        return prefix * sensor.mm_per_unit
    if unit == FULL_SCALE:
        return sensor.sheet.range_mm if math.isfinite(sensor.sheet.range_mm) else 1.0
    if unit:
        raise InputError(
            f"{path}: {sensor.name} is in {unit!r}, which is not a length; "
            "give the sensor's mm_per_unit in the rig file"
        )
    return 1.0
