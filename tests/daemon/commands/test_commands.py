"""The commands that make and use models, as a user calls them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from paths import PROJECT
from rigs import DEMO, demo_simulator
from running import DEMO_MODEL, IMPACTD, impactd

from impactd.daemon import api
from impactd.daemon.config import DEMO_RIG, load_rig_file
from impactd.daemon.pipeline import Pipeline
from impactd.drivers.files.records import write_record
from impactd.models.errors import InputError
from impactd.models.simulation.simulator import Blow, Simulator


def succeeded(*arguments, **options):
    done = impactd(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(*arguments):
    done = impactd(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def blows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "blows"
    succeeded("simulate", "--out", folder, "--count", 30, "--seed", 7)
    return folder


def relabelled(blows, folder, change):
    shutil.copytree(blows, folder)
    header, *lines = (folder / "labels.csv").read_text().splitlines()
    rows = [line.split(",") for line in lines]
    rows = [[name, *map(str, change(float(x), float(y))), *rest] for name, x, y, *rest in rows]
    (folder / "labels.csv").write_text("\n".join([header, *map(",".join, rows)]))
    return folder


def test_locate_and_evaluate_agree(blows, tmp_path):
    files = sorted(blows.glob("0*.csv"))
    impacts = [
        json.loads(line) for line in succeeded("locate", DEMO_MODEL, *files, "--json").splitlines()
    ]
    assert [(each["seq"], each["file"], each["time"]) for each in impacts] == [
        (n, str(f), None) for n, f in enumerate(files, 1)
    ]
    labels_mm = np.loadtxt(blows / "labels.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    errors_mm = np.hypot(*([(each["x_mm"], each["y_mm"]) for each in impacts] - labels_mm).T)
    figures = json.loads(
        succeeded("evaluate", DEMO_MODEL, blows, "--json", "--map", tmp_path / "map.html")
    )
    assert (figures["count"], figures["missed"]) == (30, 0)
    assert figures["mean_mm"] == pytest.approx(errors_mm.mean(), abs=1e-3)
    assert figures["max_mm"] == pytest.approx(errors_mm.max(), abs=1e-3)
    assert np.sum(figures["verdict"]["confusion"]) == 30
    assert "mean error" in (tmp_path / "map.html").read_text()
    assert "likeliest class" in succeeded("evaluate", DEMO_MODEL, blows)


def test_many_files_give_the_same_lines_in_the_same_order(blows):
    files = sorted(blows.glob("0*.csv"))
    few, many = (succeeded("locate", DEMO_MODEL, *files * n, "--json").splitlines() for n in (1, 3))
    assert many[:30] == few
    assert [json.loads(line)["seq"] for line in many] == list(range(1, 91))


def test_a_record_without_an_impact_says_so_and_a_bad_one_stops_no_other(blows, tmp_path):
    write_record(
        quiet := tmp_path / "quiet.csv", DEMO, demo_simulator(0).read(np.zeros((900, 5))), 50e3
    )
    done = impactd("locate", DEMO_MODEL, quiet)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", f"{quiet}: no impact found\n")
    (short := tmp_path / "short.csv").write_text(quiet.read_text().replace("s3_mm", "other"))
    done = impactd("locate", DEMO_MODEL, short, tmp_path / "absent.csv", blows / "0000.csv")
    assert (done.returncode, len(done.stdout.splitlines())) == (1, 1)
    assert "s3" in done.stderr.splitlines()[0]
    assert "absent.csv" in done.stderr.splitlines()[1]


def test_a_record_at_another_rate_is_resampled(demo_model):
    (event,) = api.locate(
        demo_model, Simulator(DEMO, 125e3, 0).record(Blow(33, -12, 1, 1))[0], 125e3
    )
    assert (event.finding["x_mm"], event.finding["y_mm"]) == pytest.approx((33, -12), abs=1)


@pytest.mark.parametrize("method", ["paper", "feedback"])
def test_training_is_seeded_on_any_cores_and_plain_onnxruntime_runs_it(blows, tmp_path, method):
    cores = sorted(os.sched_getaffinity(0))
    for name, allowed in (("a", cores), ("b", cores[:1])):
        told = succeeded(
            "train",
            DEMO_RIG,
            blows,
            "--method",
            method,
            "--out",
            tmp_path / name,
            preexec_fn=partial(os.sched_setaffinity, 0, allowed),
            env=os.environ | {"SOURCE_DATE_EPOCH": "0"},
        )
    assert "At positions left out in turn" in told
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    import onnxruntime

    for path in (tmp_path / "a", DEMO_MODEL):
        session = onnxruntime.InferenceSession(path)
        inputs = {
            port.name: np.zeros((2, port.shape[1]), np.float32) for port in session.get_inputs()
        }
        assert session.run(["position_mm"], inputs)[0].shape == (2, 2)
        assert (
            json.loads(session.get_modelmeta().custom_metadata_map["impactd.contents"])["rig"][
                "name"
            ]
            == "demo"
        )


def test_an_interrupted_training_leaves_the_old_model(blows, tmp_path):
    (out := tmp_path / "model.onnx").write_bytes(b"old")
    with subprocess.Popen(
        [IMPACTD, "train", DEMO_RIG, blows, "--out", out], stderr=subprocess.PIPE
    ) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert (process.returncode, out.read_bytes(), list(tmp_path.iterdir())) == (130, b"old", [out])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x, y: (np.sign(x) * 50, 0), "too few positions"),
        (lambda x, y: (x, x / 2), "collinear"),
        (lambda x, y: (x + 100, y), "outside the area"),
        (lambda x, y: (x / 1000, y / 1000), "other units"),
        (lambda x, y: (x / 25.4, y / 25.4), "other units"),
    ],
)
def test_bad_labels_are_refused(blows, tmp_path, change, cause):
    assert cause in refusal(
        "train", DEMO_RIG, relabelled(blows, tmp_path / "set", change), "--out", tmp_path / "m"
    )
    assert not (tmp_path / "m").exists()


def test_a_missing_file_and_mixed_rates_are_named(blows, tmp_path):
    folder = relabelled(blows, tmp_path / "set", lambda x, y: (x, y))
    write_record(
        folder / "0003.csv", DEMO, Simulator(DEMO, 100e3, 0).record(Blow(0, 0, 1, 1))[0], 100e3
    )
    message = refusal("train", DEMO_RIG, folder, "--out", tmp_path / "m")
    assert "mixed sample rates" in message
    assert "0003.csv has 100000 Hz" in message
    (folder / "0003.csv").unlink()
    assert "0003.csv" in refusal("train", DEMO_RIG, folder, "--out", tmp_path / "m")


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:9000], lambda data: data[:5000] + b"?" + data[5001:], lambda data: b""],
)
def test_a_damaged_model_is_refused(blows, tmp_path, damage):
    (path := tmp_path / "model.onnx").write_bytes(damage(DEMO_MODEL.read_bytes()))
    message = refusal("locate", path, blows / "0000.csv")
    assert str(path) in message
    assert "damaged" in message


def test_a_model_for_other_sensors_or_another_rate_is_refused(demo_model):
    with pytest.raises(InputError, match="50000 Hz; the source gives 20000 Hz"):
        Pipeline(DEMO, 20e3, demo_model)
    with pytest.raises(InputError, match="other sensors"):
        Pipeline(DEMO.model_copy(update={"sensors": DEMO.sensors[::-1]}), 50e3, demo_model)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("E_GPa = 70, nu = 0.33", "E1_GPa = 9, E2_GPa = 140, G12_GPa = 5, nu12 = 0.3", "swapped"),
        ("E_GPa = 70", "E_GPa = 1e300", "E_GPa"),
        ("thickness_mm = 4", "thickness_mm = 1e300", "thickness_mm"),
        ("thickness_mm = 4", "thickness_mm = 0.004", "check the units"),
    ],
)
def test_an_impossible_drawing_gets_one_message(blows, tmp_path, old, new, cause):
    assert old in (text := DEMO_RIG.read_text())
    (path := tmp_path / "rig.toml").write_text(text.replace(old, new))
    assert cause in refusal("train", path, blows, "--out", tmp_path / "m")


def test_a_drawing_that_is_far_from_the_part_is_named(blows, tmp_path):
    text = DEMO_RIG.read_text().replace("thickness_mm = 4", "thickness_mm = 0.8")
    (path := tmp_path / "rig.toml").write_text(text)
    assert "far from the part" in refusal("train", path, blows, "--out", tmp_path / "m")


def test_the_second_built_in_rig_locates_on_a_curved_panel(tmp_path):
    succeeded("simulate", "curved", "--out", tmp_path / "blows", "--count", 20, "--seed", 7)
    model = load_rig_file(Path("curved")).service.model
    figures = json.loads(succeeded("evaluate", model, tmp_path / "blows", "--json"))
    assert figures["located"] >= 19
    assert figures["mean_mm"] < 1


def test_all_mistakes_of_a_rig_file_come_at_once(tmp_path):
    text = DEMO_RIG.read_text()
    for old, new in (
        ("thresholds", "treshold"),
        ("[70, -55]", "[170, -55]"),
        ("[-70, 70]", "[70, -70]"),
        ("= 50000", '= "fast"'),
        ("model =", "modle ="),
    ):
        text = text.replace(old, new)
    (path := tmp_path / "rig.toml").write_text(text)
    message = refusal("train", path, "--out", tmp_path / "m")
    for expected in (
        "verdict.treshold: unknown key; did you mean thresholds?",
        "s2 at position_mm [170.0, -55.0] is off the plate",
        "area.y_mm",
        "source.sample_rate_hz",
        "service.modle",
    ):
        assert expected in message


def test_init_writes_a_valid_rig_file_and_overwrites_nothing(tmp_path):
    succeeded("init", cwd=tmp_path)
    assert load_rig_file(tmp_path / "rig.toml").rig.has_twin
    assert "exists already" in refusal("init", tmp_path / "rig.toml")
    assert "not empty" in refusal("simulate", "--out", tmp_path)


def test_the_manual_s_calibration_runs_and_blames_no_sound_tap(tmp_path):
    """One faint tap at a corner fits both its label and a place far from it."""
    opening = (PROJECT / "docs/calibration.md").read_text().partition("\n## ")[0]
    commands = [line.split()[1:] for line in opening.splitlines() if line.startswith("    impactd")]
    told = {words[0]: succeeded(*words, cwd=tmp_path) for words in commands}
    assert "of 27 inside" in told["train"] and "Left out" not in told["train"]
    assert "50 located" in told["evaluate"] and " located " in told["locate"]


def test_refine_reports_before_and_after(tmp_path):
    succeeded("simulate", "--out", tmp_path / "taps", "--grid", 2, "--repeats", 1, "--specimen", 2)
    told = succeeded(
        "refine", DEMO_MODEL, tmp_path / "taps", "--new-specimen", "--out", tmp_path / "new.onnx"
    )
    figures = api.load_model(tmp_path / "new.onnx").summary["refined"]
    assert figures["after_mm"] < figures["before_mm"]
    assert f"{figures['before_mm']:.2f} mm before, {figures['after_mm']:.2f} mm after" in told


def test_both_cases_of_the_uncertainty_study(blows, tmp_path):
    line = ("uncertainty", DEMO_MODEL, blows / "0001.csv")
    first = json.loads(succeeded(*line, "--json", "--plot", tmp_path / "plot.html"))
    second = json.loads(succeeded(*line, "--json", "--retrain", blows, "--trials", 20))
    assert sum(first["x"]["histogram"]["counts"]) == first["trials"] == 10_000
    assert sum(first["y"]["shares"].values()) == pytest.approx(1, abs=0.05)
    assert 0 < second["x"]["shares"]["training"] < 1
    assert second["x"]["standard_deviation_mm"] > first["x"]["standard_deviation_mm"]
    assert "expanded uncertainty" in succeeded(
        *line, "--trials", 100, "--distribution", "rectangular"
    )
    assert "--trials" in refusal(*line, "--trials", 10**9)


def test_a_table_gives_one_line_per_row(tmp_path):
    sensors_mm, at_mm = DEMO.sensors_mm, np.array([[10.0, 20], [-50, 5], [0, 0]])
    text = DEMO_RIG.read_text().replace("ZW-S7030", "piezo")
    (tmp_path / "rig.toml").write_text("wave_speed_m_s = 1000\n" + text)
    times_us = np.linalg.norm(at_mm[:, None] - sensors_mm, axis=2)
    times_us[2, :2] = np.nan
    header = ",".join(f"{name}_arrival_us" for name in DEMO.sensor_names)
    np.savetxt(table := tmp_path / "picks.csv", times_us, delimiter=",", header=header, comments="")
    succeeded("train", tmp_path / "rig.toml", "--out", tmp_path / "m.onnx")
    impacts = [
        json.loads(line)
        for line in succeeded("locate", tmp_path / "m.onnx", table, "--json").splitlines()
    ]
    assert [each["status"] for each in impacts] == ["located", "located", "unlocated"]
    assert [each["x_mm"] for each in impacts[:2]] == pytest.approx(at_mm[:2, 0], abs=0.2)
    assert "works on waveforms" in refusal("locate", DEMO_MODEL, table)


def test_the_notebook_example_runs(tmp_path):
    script = PROJECT / "examples" / "notebook.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("located") == 2
