"""Rigs and readers for the tests of sources."""

import time

import numpy as np

from impactd.daemon.config import DEMO_RIG, load_rig_file
from impactd.drivers.source import source_class

RIG = load_rig_file(DEMO_RIG).rig
PATIENCE_S = 20


def rig_with(rig=RIG, urls=(None,) * 4, **sensor_keys):
    sensors = (
        sensor.model_copy(update={"url": url, **sensor_keys})
        for sensor, url in zip(rig.sensors, urls, strict=True)
    )
    return rig.model_copy(update={"sensors": tuple(sensors)})


def settings_for(driver, **keys):
    return source_class(driver).Settings(**{"driver": driver, "sample_rate_hz": 50_000} | keys)


def source_for(emulator, settings):
    """The driver that reads this emulator."""
    if settings.driver == "raw":
        return source_class("raw")(
            emulator.rig, settings.model_copy(update={"url": emulator.urls[0]})
        )
    return source_class(settings.driver)(rig_with(emulator.rig, emulator.urls), settings)


def blocks_of(source):
    """Each block, and None for each wait. Fails if the caller is still not done after a while."""
    deadline_s = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline_s:
        yield source.read(0.02)
    raise AssertionError(f"gave up; the links are {source.links()}")


def read_until(source, is_done):
    """The blocks up to the point at which `is_done(blocks)`."""
    blocks = []
    for block in blocks_of(source):
        blocks += [block] if block else []
        if is_done(blocks):
            return blocks


def read_to(source, sample):
    return read_until(source, lambda blocks: blocks and blocks[-1].end >= sample)


def joined(blocks):
    return np.concatenate([block.samples for block in blocks])


def states(source):
    return [link.state for link in source.links()]
