"""Speed beside the peers, each pair in the same run. `make bench` runs this.

speed.py [window] [trigger] [daemon] [locate] [start] [study] [training] [growth]
"""

import common  # isort: skip

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, row, table
from daemon_speed import blows, idle, latency, ready, throughput
from scipy.optimize import least_squares
from structures import DEMO, analysed, demo_bench, taps

from impactd.daemon import api
from impactd.daemon.config import DEMO_RIG
from impactd.daemon.finding_fields import finding_of
from impactd.daemon.messages import encode, offline_impact
from impactd.drivers.simulated import SimulatedStream
from impactd.models.analyser import Analyser
from impactd.models.block import Block
from impactd.models.model_file import load_model
from impactd.models.timing import timing_for
from impactd.models.training.perturbation import Perturber
from impactd.models.training.study import perturbed_positions
from impactd.models.trigger import Trigger

MODEL = DEMO_RIG.with_name("model.onnx")
IMPACTD = str(Path(sys.executable).with_name("impactd"))
WAVE_SPEED_MM_S = 5e5
SCRATCH = tempfile.TemporaryDirectory()
# An installed package has its bytecode compiled.
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": SCRATCH.name}
LAUNCHER = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(usage.ru_maxrss)
sys.exit(status != 0)
"""


def best_s(*jobs, repeats=5):
    """Each job's best time. They take turns, so that a busy spell hits all alike."""
    times_s = np.zeros((repeats, len(jobs)))
    for index in np.ndindex(times_s.shape):
        started_s = time.perf_counter()
        jobs[index[1]]()
        times_s[index] = time.perf_counter() - started_s
    return times_s.min(0)


def command(*words):
    """A job that runs a command, and notes its peak memory."""

    def job():
        # A child's peak counts its parent's, so a small process starts it.
        line = [sys.executable, "-ISc", LAUNCHER, *map(str, words)]
        job.megabytes = int(subprocess.check_output(line, env=ENVIRONMENT)) / 1024

    return job


def window():
    from vallenae.timepicker import aic

    model = load_model(MODEL)
    analyser = Analyser(model.rig, model.contents.timing, model)
    rate_hz = model.sample_rate_hz
    bench, sensors_mm = demo_bench(1), model.rig.sensors_mm
    windows = [example.window for example in taps(bench, [None] * 200)]

    def ours(until_force):
        def job():
            for each in windows:
                if until_force:
                    analysis = analyser.analyse(each)
                else:
                    analysis = analyser.measure(each)
                    analysis.answer = analyser.locator.locate(analysis.features)
                encode(offline_impact(finding_of(analyser, analysis, each), 1, ""))

        return job

    def misses_mm(guess, paths_mm):
        return guess[2] + np.hypot(*(sensors_mm - guess[:2]).T) - paths_mm

    def peer():
        for each in windows:
            channels = (each.samples - each.samples[:100].mean(0)).T
            rows = [
                aic(np.ascontiguousarray(channel[: np.abs(channel).argmax() + 1]))[1]
                for channel in channels
            ]
            paths_mm = np.array(rows) / rate_hz * WAVE_SPEED_MM_S
            least_squares(misses_mm, (0, 0, paths_mm.min()), args=(paths_mm,), max_nfev=20)

    located_s, whole_s, peer_s = best_s(ours(False), ours(True), peer) / len(windows)
    for name, ours_s in (
        ("Window to message: features, model, feedback, bounds", located_s),
        ("The same, with force, energy and verdict", whole_s),
    ):
        row(
            name,
            f"{ours_s * 1e3:.2f} ms",
            f"AIC + `least_squares`: {peer_s * 1e3:.2f} ms",
            f"{peer_s / ours_s:.1f} times as fast",
        )


def trigger():
    from obspy.signal.trigger import recursive_sta_lta

    samples = np.random.default_rng(0).normal(0, 0.004, (5_000_000, 4)).astype(np.float32)
    channels = np.ascontiguousarray(samples.T, dtype=float)

    def ours():
        watcher = Trigger(DEMO, timing_for(DEMO, 500e3))
        for first in range(0, len(samples), 5000):
            assert not list(watcher.feed(Block(first, samples[first : first + 5000])))

    ours_s, peer_s = best_s(
        ours, lambda: [recursive_sta_lta(channel, 50, 5000) for channel in channels]
    )
    ours_rate, peer_rate = (
        f"{samples.size / each / 1e6:.0f} M samples/s" for each in (ours_s, peer_s)
    )
    row(
        "Trigger on a quiet stream, 4 channels at 500 kHz",
        ours_rate,
        f"`recursive_sta_lta`: {peer_rate}",
        f"{peer_s / ours_s:.1f} times as fast",
    )


def locate():
    folder = Path(SCRATCH.name)
    command(IMPACTD, "simulate", "--count", 1000, "--out", folder / "many")()
    files = sorted((folder / "many").glob("0*.csv"))
    stream = SimulatedStream(DEMO, 50e3, 0)
    stream.schedule(stream.bench.random_blow(), 10_000)
    lines = "".join(
        ",".join(f"{value:.5f}" for value in frame) + "\n" for frame in stream.take(50_000)
    )
    with open(folder / "long.csv", "w") as file:
        file.writelines(["s1_mm,s2_mm,s3_mm,s4_mm\n", *[lines] * (10**9 // len(lines))])
    script = "import sys, numpy\nfor f in sys.argv[1:]: numpy.loadtxt(f, delimiter=',', skiprows=1)"
    for name, names, repeats in (
        ("1,000 CSV records", files, 3),
        ("a CSV recording of 1 GB", [folder / "long.csv"], 1),
    ):
        ours = command(IMPACTD, "locate", MODEL, "--json", *names)
        ours_s, read_s = best_s(
            ours, command(sys.executable, "-c", script, *names), repeats=repeats
        )
        row(
            f"`locate` on {name}",
            f"{ours_s:.2f} s, {ours.megabytes:.0f} MB",
            f"`numpy.loadtxt`: {read_s:.2f} s",
            f"{ours_s / read_s:.1f} times as long",
        )


def start():
    ours_s, numpy_s = best_s(
        command(IMPACTD, "--help"), command(sys.executable, "-c", "import numpy")
    )
    row(
        "`impactd --help`",
        f"{ours_s * 1e3:.0f} ms",
        f"`import numpy`: {numpy_s * 1e3:.0f} ms",
        f"{ours_s / numpy_s:.1f} times as long",
    )


def study():
    model, random = load_model(MODEL), np.random.default_rng(0)
    analyser = Analyser(model.rig, model.contents.timing, model)
    (blow,) = analysed(model, taps(demo_bench(1), [(-5, -35)]))
    perturber = Perturber(
        model.rig, model.contents.timing, model.contents.recipe, "feedback", "normal"
    )

    def singly():
        for _ in range(1000):
            analyser.locator.solve(perturber.features(blow, 1, random)[0])

    ours_s, loop_s = best_s(
        lambda: perturbed_positions(analyser, blow, 10_000, "normal", random), singly, repeats=3
    ) * (1, 10)
    row(
        "10,000 Monte Carlo trials",
        f"{ours_s:.2f} s",
        f"a loop of single calls: {loop_s:.1f} s",
        f"{loop_s / ours_s:.1f} times as fast",
    )


def training():
    folder, coupon = Path(SCRATCH.name), DATA / "coupon"
    if not coupon.is_dir():
        return row("`train` and `refine`", "not run: set IMPACTD_DATA", "", "")
    train = command(
        IMPACTD, "train", coupon / "rig.toml", coupon / "calibration", "--out", folder / "a.onnx"
    )
    refine = command(
        IMPACTD,
        "refine",
        folder / "a.onnx",
        coupon / "specimen2-taps",
        "--new-specimen",
        "--out",
        folder / "b.onnx",
    )
    tenfold = command(
        IMPACTD,
        "train",
        coupon / "rig.toml",
        *[coupon / "calibration"] * 10,
        "--out",
        folder / "c.onnx",
    )
    train_s, refine_s = best_s(train, refine, repeats=3)
    (tenfold_s,) = best_s(tenfold, repeats=1)
    row("`train` on coupon, 450 records", f"{train_s:.0f} s, {train.megabytes:.0f} MB", "", "")
    row(
        "`train` on ten times as many",
        f"{tenfold_s:.0f} s, {tenfold.megabytes:.0f} MB",
        "the row above",
        f"{tenfold_s / train_s:.1f} times as long",
    )
    row(
        "`refine --new-specimen`, 3 taps",
        f"{refine_s:.1f} s",
        f"`train`: {train_s:.0f} s",
        f"{train_s / refine_s:.0f} times as fast",
    )


def daemon():
    for part in (latency, idle, throughput, ready):
        with tempfile.TemporaryDirectory() as folder:
            for cells in part(Path(folder)):
                row(*cells)


def growth():
    folder, model = Path(SCRATCH.name), api.load_model(MODEL)
    rig_path, tennis = DATA / "table-tennis" / "rig.toml", DATA / "table-tennis" / "20160303.csv"
    if not tennis.exists():
        return print("\nThe table of growth needs the data sets: set IMPACTD_DATA.")
    command(IMPACTD, "train", rig_path, tennis, "--out", folder / "t.onnx")()
    heading, *rows = tennis.read_text().splitlines(keepends=True)

    def jobs(count):
        records, arrivals = folder / f"records{count}", folder / f"table{count}.csv"
        arrivals.write_text(heading + "".join((rows * count)[: 10 * count]))
        command(IMPACTD, "simulate", "--count", count, "--out", records)()
        samples = blows(DEMO, 50e3, count, 0.1)

        def simulate():
            with tempfile.TemporaryDirectory() as out:
                command(IMPACTD, "simulate", "--count", count, "--out", out)()

        study = ("uncertainty", MODEL, records / "0000.csv", "--trials", 100 * count)
        return {
            "`simulate`, 100 blows": simulate,
            "`evaluate`, 100 records": command(IMPACTD, "evaluate", MODEL, records),
            "`locate`, 1,000 table rows": command(IMPACTD, "locate", folder / "t.onnx", arrivals),
            "`uncertainty`, 10,000 trials": command(IMPACTD, *study),
            "`api.locate`, 10 s with 100 blows": lambda: api.locate(model, samples),
        }

    table("Work", "Time", "Ten times as much", "Ratio")
    small, large = jobs(100), jobs(1000)
    for name in small:
        small_s, large_s = best_s(small[name], large[name], repeats=2)
        row(name, f"{small_s:.2f} s", f"{large_s:.2f} s", f"{large_s / small_s:.1f}")


if __name__ == "__main__":
    table("Work", "impactd", "Peer or baseline", "Ratio")
    common.run_parts(
        window=window,
        trigger=trigger,
        daemon=daemon,
        locate=locate,
        start=start,
        study=study,
        training=training,
        growth=growth,
    )
