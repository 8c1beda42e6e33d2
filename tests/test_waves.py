"""Structures without a twin: piezo records and tables of arrival times."""

from dataclasses import replace

import numpy as np
import pytest
from structures import (
    PiezoPlate,
    analysed,
    arrival_rows,
    grid_mm,
    mean_error_mm,
    places_mm,
    refined,
    rig_of,
    ring_mm,
    scores,
    trained,
)

from impactd.models.errors import InputError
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
    rig, random = rig_of("rock", (300, 200), [None] * 6, "piezo"), np.random.default_rng(3)
    model = trained(
        rig, None, arrival_rows(rig, places_mm(rig, 40, random), random, sensors_mm=SENSORS_MM)
    )
    assert_holds(
        model, arrival_rows(rig, places_mm(rig, 100, random), random, sensors_mm=SENSORS_MM), 5
    )


def test_a_wave_speed_alone_gives_multilateration():
    rig, random = TABLE.model_copy(update={"wave_speed_m_s": 2000}), np.random.default_rng(4)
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

    model, trial = (
        refined(table_model, late(0.8 * grid_mm(TABLE, 3).repeat(2, axis=0))),
        late(places_mm(TABLE, 100, random)),
    )
    assert mean_error_mm(model, trial) < 0.6 * mean_error_mm(table_model, trial)


def test_refining_adds_a_sensor(table_model):
    seventh = {"name": "s7", "kind": "piezo", "position_mm": (10, 20)}
    rig, random = (
        Rig(**TABLE.model_dump() | {"sensors": [*TABLE.sensors, seventh]}),
        np.random.default_rng(6),
    )
    model = refined(
        table_model, arrival_rows(rig, 0.8 * grid_mm(rig, 3).repeat(2, axis=0), random), rig=rig
    )
    trial = arrival_rows(rig, places_mm(rig, 100, random), random)
    for row in trial:
        row.arrivals_us[:3] = np.nan
    assert_holds(model, arrival_rows(rig, places_mm(rig, 100, random), random), 3)
    assert all(len(analysis.answer.left_out) == 3 for analysis in analysed(model, trial))
