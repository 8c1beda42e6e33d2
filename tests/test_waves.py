"""Structures without a twin: piezo records and tables of arrival times."""

from dataclasses import replace

import numpy as np
import pytest
from structures import (
    PiezoPlate,
    analysed,
    arrival_rows,
    example_of,
    grid_mm,
    mean_error_mm,
    places_mm,
    refined,
    rig_of,
    ring_mm,
    scores,
    trained,
)

from impactd.models.drift import DriftWatch
from impactd.models.errors import InputError
from impactd.models.locator import Locator
from impactd.models.rig import Rig, Verdict

SENSORS_MM = np.array(ring_mm(6, 320, 230))
TABLE = rig_of("table", (300, 200), SENSORS_MM.tolist(), "piezo")


def assert_holds(model, trial, mean_mm):
    analyses = analysed(model, trial)
    errors_mm, reach, _ = scores(analyses, trial)
    assert np.nanmean(errors_mm) < mean_mm
    assert np.mean(reach <= 1) >= 0.88
    assert np.mean([analysis.located for analysis in analyses]) >= 0.93
    return analyses


@pytest.fixture(scope="module")
def table_model():
    rows = arrival_rows(
        TABLE, grid_mm(TABLE, 4).repeat(8, axis=0), np.random.default_rng(0), wild=0.03
    )
    return trained(TABLE, None, rows)


def test_dispersive_clipped_piezo_records_with_a_quantity_and_a_class():
    verdict = Verdict(
        by="class", classes=("soft", "hard"), costs={"pass": (0, 5), "inspect": (1, 1)}
    )
    rig = rig_of("sheet", (100, 70), ring_mm(6, 120, 90), "piezo", verdict=verdict)
    plate = PiezoPlate(rig, 1e6, 1, clip_at=1.0)
    examples = plate.examples(grid_mm(rig, 8))
    for example in examples:
        example.label = "Hard" if example.numbers["size"] > 1.2 else "soft"
    trial = plate.examples(places_mm(rig, 60, plate.random))
    analyses = assert_holds(trained(rig, 1e6, examples), trial, 3)
    told = [(a, e.numbers["size"]) for a, e in zip(analyses, trial, strict=True) if a.probabilities]
    assert len(told) > 30
    assert np.median([abs(a.quantities["size"][0] / size - 1) for a, size in told]) < 0.15
    assert np.mean([(a.probabilities[1] > 0.5) == (size > 1.2) for a, size in told]) > 0.8


@pytest.fixture(scope="module")
def sheet():
    rig = rig_of("sheet", (100, 70), [(120, 60), (-40, 90), (-120, -30), (70, -90)], "piezo")
    plate = PiezoPlate(rig, 1e6, 2)
    return plate, trained(rig, 1e6, plate.examples(grid_mm(rig, 8)))


def spoilt(sheet, change, count=30):
    plate, model = sheet
    plate.random, examples = np.random.default_rng(3), []
    for place_mm in places_mm(model.rig, count, plate.random):
        samples = plate.record(place_mm)
        change(samples)
        examples.append(example_of(model.rig, model.contents.timing, samples, place_mm))
    return analysed(model, examples), examples


def test_a_dead_piezo_is_named_and_done_without(sheet):
    def kill(samples):
        samples[:, 1] = sheet[0].random.normal(0, 0.004, len(samples))

    analyses, examples = spoilt(sheet, kill)
    assert all(analysis.answer.left_out == [1] for analysis in analyses)
    assert np.nanmedian(scores(analyses, examples)[0]) < 3


def watched(model, analyses):
    """The advice, and which of the later blows stay located with all sensors."""
    watch = DriftWatch(Locator(model))
    for analysis in analyses:
        watch.judge(analysis)
        watch.note(analysis)
    return watch.advice, [each.located and not each.answer.left_out for each in analyses[20:]]


@pytest.mark.parametrize("pair", [[0, 1], [1, 2], [0, 2]])
def test_swapped_piezos_are_caught(sheet, pair):
    def swap(samples):
        samples[:, pair] = samples[:, pair[::-1]]

    advice, located = watched(sheet[1], spoilt(sheet, swap)[0])
    assert advice and not any(located)


@pytest.mark.parametrize("lag", [8, 20])
def test_a_piezo_that_runs_late_is_named(sheet, lag):
    def slip(samples):
        samples[:, 2] = np.roll(samples[:, 2], lag)

    advice, located = watched(sheet[1], spoilt(sheet, slip)[0])
    assert advice["sensor"] == "s3" and not any(located)


def test_sound_piezos_raise_no_alarm(sheet):
    advice, located = watched(sheet[1], spoilt(sheet, lambda samples: None, 80)[0])
    assert advice is None and np.mean(located) > 0.95


def test_a_table_with_wild_and_missing_picks(table_model):
    random = np.random.default_rng(1)
    assert_holds(
        table_model, arrival_rows(TABLE, places_mm(TABLE, 200, random), random, wild=0.03), 6
    )
    assert float(table_model.summary["notes"][1].split()[-2]) == pytest.approx(2000, rel=0.02)


def test_permuted_columns_are_caught(table_model):
    random = np.random.default_rng(2)
    rows = arrival_rows(TABLE, places_mm(TABLE, 100, random), random)
    permuted = [replace(row, arrivals_us=row.arrivals_us[[2, 0, 4, 1, 5, 3]]) for row in rows]
    assert np.mean([analysis.located for analysis in analysed(table_model, permuted)]) < 0.05


def test_sensor_positions_may_be_unknown():
    rig = rig_of("rock", (300, 200), [None] * 6, "piezo")
    random = np.random.default_rng(3)
    model = trained(
        rig, None, arrival_rows(rig, places_mm(rig, 40, random), random, sensors_mm=SENSORS_MM)
    )
    assert_holds(
        model, arrival_rows(rig, places_mm(rig, 100, random), random, sensors_mm=SENSORS_MM), 5
    )


def test_a_wave_speed_alone_gives_multilateration():
    rig = TABLE.model_copy(update={"wave_speed_m_s": 2000})
    random = np.random.default_rng(4)
    model = trained(rig, None, [])
    assert (
        mean_error_mm(model, arrival_rows(rig, places_mm(rig, 50, random), random, scatter_us=0))
        < 0.3
    )
    assert_holds(model, arrival_rows(rig, places_mm(rig, 100, random), random, wild=0.02), 8)


def test_without_data_or_speed_it_says_what_is_needed():
    with pytest.raises(InputError, match="wave_speed_m_s"):
        trained(TABLE, None, [])


def test_refining_follows_a_sensor_that_runs_late(table_model):
    random = np.random.default_rng(5)

    def late(at_mm):
        return [
            replace(row, arrivals_us=row.arrivals_us + [6, 0, 0, -5, 0, 0])
            for row in arrival_rows(TABLE, at_mm, random)
        ]

    model = refined(table_model, late(0.8 * grid_mm(TABLE, 3).repeat(2, axis=0)))
    trial = late(places_mm(TABLE, 100, random))
    assert mean_error_mm(model, trial) < 0.6 * mean_error_mm(table_model, trial)


def test_refining_adds_a_sensor(table_model):
    seventh = {"name": "s7", "kind": "piezo", "position_mm": (10, 20)}
    rig = Rig(**TABLE.model_dump() | {"sensors": [*TABLE.sensors, seventh]})
    random = np.random.default_rng(6)
    model = refined(
        table_model, arrival_rows(rig, 0.8 * grid_mm(rig, 3).repeat(2, axis=0), random), rig=rig
    )
    trial = arrival_rows(rig, places_mm(rig, 100, random), random)
    for row in trial:
        row.arrivals_us[:3] = np.nan
    assert_holds(model, arrival_rows(rig, places_mm(rig, 100, random), random), 3)
    assert all(len(analysis.answer.left_out) == 3 for analysis in analysed(model, trial))
