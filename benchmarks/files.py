"""Reading records against bare NumPy, and what becomes of the sample files of each format.

python benchmarks/files.py [--megabytes 1000]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import DATA

from impactd.daemon.config import load_rig_file
from impactd.drivers.files.records import open_record, write_record
from impactd.models.errors import InputError
from impactd.models.rig import Rig

# Each runs in a process of its own, which then prints its seconds and its peak memory.
MEASURED = """
import re, sys, time
from pathlib import Path
import numpy as np, soundfile
from impactd.daemon.config import load_rig_file
from impactd.drivers.files.records import open_record
from impactd.drivers.files.tables import is_table
rig, paths = load_rig_file(Path(sys.argv[1])).rig, list(map(Path, sys.argv[2:]))
started_s = time.perf_counter()
for path in paths:
    {work}
peak_kB = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]
print(time.perf_counter() - started_s, int(peak_kB) / 1e3)
"""
OURS = "is_table(path) or sum(1 for _ in open_record(path, rig, assumed_rate_hz=5e4).blocks())"
BARE = {
    ".csv": "np.loadtxt(path, delimiter=',', skiprows=1)",
    ".wav": "soundfile.read(path, dtype='float32')",
    ".npy": "np.load(path)",
}
SAMPLE_COLUMNS = {
    "formats/scope_picoscope/PicoScopeData.txt": ["Kanal A", "Kanal B"],
    "formats/scope_picoscope/Wellenform.csv": ["Channel A"],
    "formats/scope_rigol/*.csv": ["CH1", "CH2"],
    "formats/tdms/*.tdms": ["1"],
    "formats/uff/*.uff": ["1"],
    "formats/wav/*.wav": [None] * 2,
    "force-plate/*.mat": [None] * 5,
}


def compare(label, rig_path, paths):
    def measure(work):
        line = [sys.executable, "-c", MEASURED.format(work=work), rig_path, *paths]
        return map(float, subprocess.check_output(line).split())

    (ours_s, ours_MB), (bare_s, bare_MB) = measure(OURS), measure(BARE[paths[0].suffix])
    figures = f"{ours_s:.2f} | {bare_s:.2f} | {ours_s / bare_s:.2f} | {ours_MB:.0f} | {bare_MB:.0f}"
    print(f"| {label} | {figures} |", flush=True)


def write_long(path, rig, megabytes):
    """One second of noise, again and again."""
    second = np.random.default_rng(0).normal(0, 0.1, (50_000, 4)).round(5).astype(np.float32)
    if path.suffix == ".csv":
        write_record(path, rig, second, 50_000)
        header, *lines = path.read_text().splitlines()
        text = "".join(
            f"@.{2 * row:05d},{line.partition(',')[2]}\n" for row, line in enumerate(lines)
        )
        with path.open("w") as file:
            file.write(header + "\n")
            for index in range(round(megabytes * 1e6 / len(text))):
                file.write(text.replace("@", str(index)))
        return
    samples = np.tile(second, (round(megabytes * 1e6 / second.nbytes), 1))
    if path.suffix == ".wav":
        soundfile.write(path, samples, 50_000, "FLOAT")
    else:
        np.save(path, samples)


def speed(data, megabytes):
    print("| Reading | impactd, s | Bare library, s | Ratio | impactd, MB | Bare library, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    rig_path = data / "coupon" / "rig.toml"
    records = sorted((data / "coupon" / "test").glob("[0-9]*.csv"))
    for count in 100, 1000:
        compare(f"{count:,} CSV records", rig_path, (records * 5)[:count])
    with tempfile.TemporaryDirectory() as scratch:
        for suffix in BARE:
            for size in megabytes // 10, megabytes:
                path = Path(scratch) / f"long{suffix}"
                write_long(path, load_rig_file(rig_path).rig, size)
                compare(f"{size:,} MB of {suffix[1:].upper()}", rig_path, [path])
                path.unlink()


def samples(data):
    print("\n| Sample file | Result |\n|---|---|")
    for pattern, columns in SAMPLE_COLUMNS.items():
        sensors = [{"name": f"p{i}", "kind": "piezo", "column": c} for i, c in enumerate(columns)]
        rig = Rig(name="samples", area={"x_mm": (0, 1), "y_mm": (0, 1)}, sensors=sensors)
        for path in sorted(data.glob(pattern)):
            try:
                recording = open_record(path, rig, assumed_rate_hz=1)
                count = list(recording.blocks())[-1].end
                rate_hz = recording.file_rate_hz
                rate = "the rig's rate" if rate_hz == 1 else f"{rate_hz:,.7g} Hz"
                result = f"{count:,} samples at {rate}"
            except InputError as error:
                result = "refused: " + str(error).removeprefix(f"{path}: ")
            print(f"| {path.name} | {result} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--megabytes", type=int, default=1000, help="of the longest recording")
    args = parser.parse_args()
    speed(DATA, args.megabytes)
    samples(DATA)
