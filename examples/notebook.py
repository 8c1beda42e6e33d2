"""impactd from Python: train a model, read a record, locate in an array. All of it is simulated."""

import subprocess
import sys
import tempfile
from pathlib import Path

from impactd.daemon import api

command = Path(sys.executable).with_name("impactd")

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    rig, calibration, trial = folder / "rig.toml", folder / "calibration", folder / "trial"
    # These three stand in for your own rig file and recordings.
    subprocess.run([command, "init", rig], check=True)
    subprocess.run([command, "simulate", rig, "--grid", "3", "--out", calibration], check=True)
    subprocess.run([command, "simulate", rig, "--count", "10", "--out", trial], check=True)

    api.train(rig, [calibration], out=folder / "model.onnx")
    model = api.load_model(folder / "model.onnx")
    print(f"Mean error on new blows: {api.evaluate(model, trial)['mean_mm']:.2f} mm")

    samples, sample_rate_hz = api.read_record(trial / "0000.csv", rig)
    for event in api.locate(model, samples, sample_rate_hz):
        impact = event.finding
        print(impact["status"], impact["x_mm"], impact["y_mm"], f"{event.force_N.max():.0f} N")

    for impact in api.locate_file(model, trial / "0001.csv"):
        print(impact["status"], impact["region95"])
