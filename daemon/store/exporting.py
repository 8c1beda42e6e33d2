"""Writes stored impacts as JSON Lines, as CSV, as records, and as a folder of evidence."""

import csv
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ...drivers.files.records import write_record
from ...models.rig import Rig
from ..messages import Impact
from ..waveform import DEFLECTION, FORCE, Waveform
from ..wording import printable
from .reader import Reader

LEADING_COLUMNS = (  # noqa: SIM905
    "seq time rig campaign specimen role status flags x_mm y_mm semi_major_mm semi_minor_mm "
    "angle_deg peak_force_N contact_time_ms impulse_N_s energy_J force_source frequency_hz action "
    "rebound_of void aim_x_mm aim_y_mm impactor_mass_kg notes misfit bad_sensors first_sample "
    "last_sample model"
).split()
FORMULA_STARTS = ("=", "+", "-", "@")


def write_jsonl(reader: Reader, seqs: list[int], out: TextIO) -> None:
    out.writelines(f"{text}\n" for text in reader.texts(seqs))


def write_csv(reader: Reader, seqs: list[int], out: TextIO) -> None:
    # Sensors and quantities can change from one impact to the next, hence the first pass.
    columns = dict.fromkeys(LEADING_COLUMNS)
    for impact in reader.impacts(seqs):
        columns |= _varying_cells(impact)
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    for impact in reader.impacts(seqs):
        cells = _leading_cells(impact) | _varying_cells(impact)
        writer.writerow([_inert(cells.get(column)) for column in columns])


def _inert(cell: object) -> object:
    """A spreadsheet takes text that starts with an apostrophe as text, never as a formula."""
    if not isinstance(cell, str):
        return cell
    text = "\n".join(map(printable, cell.splitlines()))
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def _leading_cells(impact: Impact) -> dict[str, Any]:
    specimen: Any = impact["specimen"] or {}
    aim_x_mm, aim_y_mm = specimen.get("aim_mm") or (None, None)
    first_sample, last_sample = impact["samples"] or (None, None)
    return {
        **impact,
        **specimen,
        **(impact["region95"] or {}),
        "specimen": specimen.get("id"),
        "flags": " ".join(impact["flags"]),
        "bad_sensors": " ".join(impact["bad_sensors"]),
        "action": impact["verdict"] and impact["verdict"]["action"],
        "aim_x_mm": aim_x_mm,
        "aim_y_mm": aim_y_mm,
        "first_sample": first_sample,
        "last_sample": last_sample,
    }


def _varying_cells(impact: Impact) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    intervals: Any = impact["intervals95"] or {}
    for name, interval in intervals.items():
        cells[f"{name}_low"], cells[f"{name}_high"] = interval or (None, None)
    for sensor, reading in impact["sensors"].items():
        cells |= {f"{sensor}_{name}": value for name, value in reading.items()}
    probabilities = impact["verdict"] and impact["verdict"]["probabilities"]
    for prefix, values in (
        ("quantity", impact["quantities"]),
        ("probability", probabilities),
        ("true", impact.get("truth")),
    ):
        cells |= {f"{prefix}_{name}": value for name, value in (values or {}).items()}
    return cells


def write_stored_record(reader: Reader, seq: int, folder: Path) -> bool:
    """False if the impact no longer has its waveform."""
    if waveform := reader.waveform(seq):
        rig = rig_of(reader.rig_file(seq))
        rate_hz = waveform.layout["sample_rate_hz"]
        write_record(folder / f"{seq:08d}.csv", rig, waveform.samples, rate_hz)
    return waveform is not None


@lru_cache(maxsize=8)
def rig_of(rig_file_text: str) -> Rig:
    tables = tomllib.loads(rig_file_text)
    return Rig.model_validate({key: tables[key] for key in tables.keys() - {"source", "service"}})


def write_evidence(reader: Reader, seqs: list[int], folder: Path) -> None:
    """All but the records: the impacts, their force histories, and the models and rig files."""
    for name, write in (("impacts.jsonl", write_jsonl), ("impacts.csv", write_csv)):
        with (folder / name).open("w", encoding="utf-8", newline="") as out:
            write(reader, seqs, out)
    (folder / "forces").mkdir()
    (folder / "models").mkdir()
    models, rig_files = set(), {}
    for impact in reader.impacts(seqs):
        seq = impact["seq"]
        models.add(impact["model"])
        rig_files[reader.rig_file(seq)] = seq
        if waveform := reader.waveform(seq):
            _write_force(folder / "forces" / f"{seq:08d}.csv", waveform)
    for model in filter(None, models):
        if data := reader.model_file(model):
            (folder / "models" / f"{model}.onnx").write_bytes(data)
    for text, last_seq in rig_files.items():
        name = "rig.toml" if last_seq == max(rig_files.values()) else f"rig-through-{last_seq}.toml"
        (folder / name).write_text(text, encoding="utf-8")


def _write_force(path: Path, waveform: Waveform) -> None:
    histories = {name: waveform.history(name) for name in (FORCE, DEFLECTION)}
    known = {name: values for name, values in histories.items() if values is not None}
    if known:
        table = np.column_stack([waveform.time_ms, *known.values()])
        np.savetxt(path, table, "%.7g", ",", header=",".join(["time_ms", *known]), comments="")
