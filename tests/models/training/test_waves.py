"""Structures without a twin: piezo records and tables of arrival times."""

from dataclasses import replace

import numpy as np
import pytest
from rigs import (
    CarbonShell,
    PiezoPlate,
    analysed,
    arrival_rows,
    closed_cylinder,
    example_of,
    grid_mm,
    mean_error_mm,
    places_mm,
    refined,
    rig_of,
    ring_mm,
    scores,
    trained,
    watched,
)

from impactd.daemon.offline.locating import FileLocator
from impactd.models.analyser import Analyser
from impactd.models.errors import InputError
from impactd.models.rig import Rig, Verdict
from impactd.models.storage.model_file import Model
from impactd.models.training.train import train

SENSORS_MM = np.array(ring_mm(6, 320, 230))
TABLE = rig_of("table", (300, 200), SENSORS_MM.tolist(), "piezo")


def assert_holds(model, trial, mean_mm, located=0.93):
    analyses = analysed(model, trial)
    errors_mm, reach, _ = scores(analyses, trial, model.rig.domain.offsets_mm)
    assert np.nanmean(errors_mm) < mean_mm
    assert np.mean(reach <= 1) >= 0.88
    assert np.mean([analysis.located for analysis in analyses]) >= located
    return analyses


@pytest.fixture(scope="module")
def table_model():
    rows = arrival_rows(
        TABLE, grid_mm(TABLE, 4).repeat(8, axis=0), np.random.default_rng(0), wild=0.03
    )
    return trained(TABLE, None, rows)


@pytest.mark.parametrize("seed", range(3))
def test_a_row_gets_the_same_answer_alone_as_in_a_table(table_model, seed):
    random = np.random.default_rng(seed)
    trial = arrival_rows(TABLE, 1.2 * places_mm(TABLE, 40, random), random, wild=0.2)
    for each in trial:
        each.arrivals_us[random.random(6) < random.choice([0, 0, 0.3, 0.7])] = np.nan
    analyser = Analyser(TABLE, None, table_model)
    rows = [(each.arrivals_us, None) for each in trial]
    answers = [analysis.answer for analysis in analyser.analyse_rows(rows)]
    assert {answer.located for answer in answers} == {True, False}
    for row, among in zip(rows, answers, strict=True):
        alone = analyser.analyse_row(*row).answer
        assert (alone.failed, alone.left_out) == (among.failed, among.left_out)
        assert alone.position_mm == pytest.approx(among.position_mm, abs=0.01)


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


def streamed(model, examples):
    """The advice, and which of the later blows stay located with all sensors."""
    analyses, advice = zip(*watched(model, examples), strict=True)
    return advice[-1], [each.located and not each.answer.left_out for each in analyses[20:]]


@pytest.mark.parametrize("pair", [[0, 1], [1, 2], [0, 2]])
def test_swapped_piezos_are_caught(sheet, pair):
    def swap(samples):
        samples[:, pair] = samples[:, pair[::-1]]

    advice, located = streamed(sheet[1], spoilt(sheet, swap)[1])
    assert advice and not any(located)


@pytest.mark.parametrize("lag", [8, 20])
def test_a_piezo_that_runs_late_is_named(sheet, lag):
    def slip(samples):
        samples[:, 2] = np.roll(samples[:, 2], lag)

    advice, located = streamed(sheet[1], spoilt(sheet, slip)[1])
    assert advice["sensor"] == "s3" and not any(located)


def test_sound_piezos_raise_no_alarm(sheet):
    advice, located = streamed(sheet[1], spoilt(sheet, lambda samples: None, 80)[1])
    assert advice is None and np.mean(located) > 0.95


@pytest.fixture(scope="module")
def pipe():
    shell = CarbonShell(closed_cylinder(), 1)
    examples = shell.examples(
        shell.rig.domain.at_shares(np.indices((5, 6)).reshape(2, -1).T / (4, 6))
    )
    return shell, train(
        shell.rig, shell.timing, examples, "feedback", {"left_out": []}, 0, lambda *_: 0
    )


def test_a_closed_cylinder_of_carbon_is_located_across_its_seam(pipe):
    shell, model = pipe
    at_mm = places_mm(shell.rig, 30, shell.random)
    at_mm[:10, 1] = shell.rig.domain.low_mm[1] + shell.random.uniform(-15, 15, 10)
    # At some places a threshold is passed by the other wave, and the blow is then ambiguous.
    assert_holds(model, shell.examples(at_mm), 3, located=0.8)
    assert "correlation" in model.contents.used_recipe.scalars


def test_a_rubber_tip_is_located_by_a_model_of_a_steel_one(pipe):
    shell, model = pipe
    trial = shell.examples(places_mm(shell.rig, 150, shell.random), contact_s=20e-6)
    assert_holds(model, trial, 70, located=0.8)
    without = Model.of(model.network, replace(model.contents, softer=None))
    assert np.mean([analysis.located for analysis in analysed(without, trial)]) < 0.5


def test_a_wave_speed_alone_serves_a_closed_cylinder():
    rig, random = closed_cylinder(wave_speed_m_s=2000), np.random.default_rng(10)
    assert_holds(trained(rig, None, []), arrival_rows(rig, places_mm(rig, 60, random), random), 6)


def test_picks_that_jump_a_crest_with_the_distance():
    random = np.random.default_rng(11)

    def rows(at_mm):
        found = arrival_rows(TABLE, at_mm, random, scatter_us=5)
        for row in found:
            lengths_mm = np.hypot(*(row.position_mm - SENSORS_MM).T)
            row.arrivals_us += 70 * (random.random(6) < lengths_mm / 500)
        return found

    model = trained(TABLE, None, rows(places_mm(TABLE, 150, random)))
    assert model.contents.forward.law
    assert_holds(model, rows(places_mm(TABLE, 100, random)), 30)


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


def test_a_new_wiring_is_named(table_model, tmp_path, caplog):
    random = np.random.default_rng(9)
    rows = arrival_rows(TABLE, places_mm(TABLE, 40, random), random)
    assert all(advice is None for _, advice in watched(table_model, rows))
    rows = [replace(row, arrivals_us=row.arrivals_us[[1, 2, 0, 3, 4, 5]]) for row in rows]
    wiring = "s1 is at s2's place, s2 is at s3's place, s3 is at s1's place"
    *_, (last, advice) = watched(table_model, rows)
    assert wiring in advice["reason"] and not last.located

    path, header = tmp_path / "rows.csv", ",".join(f"s{n}_arrival_us" for n in range(1, 7))
    np.savetxt(path, [row.arrivals_us for row in rows], "%g", ",", header=header, comments="")
    assert {each["status"] for each in FileLocator(table_model).findings(path)} == {"suspect"}
    assert wiring in caplog.text


def test_sensor_positions_may_be_unknown():
    rig = rig_of("rock", (300, 200), [None] * 6, "piezo")
    random = np.random.default_rng(3)
    model = trained(
        rig, None, arrival_rows(rig, places_mm(rig, 40, random), random, sensors_mm=SENSORS_MM)
    )
    assert_holds(
        model, arrival_rows(rig, places_mm(rig, 100, random), random, sensors_mm=SENSORS_MM), 5
    )


@pytest.fixture(scope="module")
def uncalibrated():
    return trained(TABLE.model_copy(update={"wave_speed_m_s": 2000}), None, [])


@pytest.mark.parametrize("speed_m_s", [500, 1300, 5000])
def test_a_wrong_wave_speed_is_fitted_anew(uncalibrated, speed_m_s):
    random = np.random.default_rng(7)
    rows = arrival_rows(TABLE, places_mm(TABLE, 60, random), random, speed_m_s, 2000 / speed_m_s)
    assert_holds(uncalibrated, rows, 15)


def test_three_sensors_carry_the_uncertainty_of_the_speed():
    rig = rig_of("floor", (300, 200), ring_mm(3, 320, 230), "piezo", wave_speed_m_s=2000)
    model, random = trained(rig, None, []), np.random.default_rng(8)
    for speed_m_s in (1400, 3200):
        rows = arrival_rows(rig, places_mm(rig, 40, random), random, speed_m_s)
        errors_mm, reach, _ = scores(analysed(model, rows), rows)
        assert errors_mm.mean() > 30 and np.mean(reach <= 1) >= 0.9


def test_a_wave_speed_alone_gives_multilateration(uncalibrated):
    model, rig, random = uncalibrated, TABLE, np.random.default_rng(4)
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
