"""One self-contained, printable HTML page for a campaign or a period."""

import math
import statistics
import time
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from ...models.errors import InputError
from ...models.rig import Rig
from ..messages import Impact, encode, is_result, utc_text
from ..store.exporting import rig_of
from ..store.reader import Reader
from ..store.selection import Selection
from ..wording import marks, reasons
from . import figures

MOST_IMPACTS = 20_000
MOST_SPECIMENS = 300
MOST_CURVES = 8


@dataclass
class Section:
    """All that happened to one specimen."""

    campaign: str | None
    id: str | None
    impacts: list[Impact]

    @property
    def results(self) -> list[Impact]:
        return [impact for impact in self.impacts if is_result(impact)]

    @property
    def voided(self) -> list[Impact]:
        return [impact for impact in self.impacts if "void" in impact]

    @property
    def hardest(self) -> list[Impact]:
        return sorted(self.results, key=lambda impact: -(impact["peak_force_N"] or 0))

    def stated(self, key: str) -> list[Any]:
        """The distinct values that the operator gave for a key of the specimen."""
        values = (impact["specimen"].get(key) for impact in self.impacts if impact["specimen"])
        return list({repr(value): value for value in values if value is not None}.values())

    def reference(self) -> tuple[float, str] | None:
        """The frequency before any damage, and where it is from. Needs one specimen throughout."""
        rung = [i for i in self.impacts if "frequency_hz" in i and "void" not in i]
        first_test = min((i["seq"] for i in self.impacts if i["role"] == "test"), default=0)
        taps = [i for i in rung if i["role"] == "calibration" and i["seq"] < first_test]
        tests = [i for i in rung if i["role"] == "test"]
        if self.id is None or not (taps or tests):
            return None
        if taps:
            return statistics.median(
                tap["frequency_hz"] for tap in taps
            ), "the taps before the test"
        return tests[0]["frequency_hz"], f"the ring-down after impact {tests[0]['seq']}"

    def rows(self) -> list[dict[str, Any]]:
        reference = self.reference()
        return [
            {
                "impact": impact,
                "offset_mm": _offset_mm(impact),
                "shift_percent": 100 * (impact["frequency_hz"] / reference[0] - 1)
                if reference and "frequency_hz" in impact
                else None,
                "notes": reasons(impact) + marks(impact),
            }
            for impact in self.results
        ]


def _offset_mm(impact: Impact) -> float | None:
    aim_mm = impact["specimen"] and impact["specimen"]["aim_mm"]
    x_mm, y_mm = impact["x_mm"], impact["y_mm"]
    return (
        math.dist(aim_mm, (x_mm, y_mm))
        if aim_mm and x_mm is not None and y_mm is not None
        else None
    )


def render_report(reader: Reader, selection: Selection, title: str | None) -> str:
    seqs = reader.seqs(selection)
    if len(seqs) > MOST_IMPACTS:
        raise InputError(f"{len(seqs)} impacts match; a report holds {MOST_IMPACTS}. Choose fewer")
    impacts = list(reader.impacts(seqs))
    sections = _sections(impacts)
    if not sections:
        raise InputError("no stored result matches, so there is nothing to report")
    if len(sections) > MOST_SPECIMENS:
        raise InputError(f"{len(sections)} specimens match; a report holds {MOST_SPECIMENS}")
    results = [impact for impact in impacts if is_result(impact)]
    rig = rig_of(reader.rig_file(seqs[-1]))
    uses = Counter(impact["model"] for impact in results if impact["model"])
    first, last = impacts[0]["time"] or "", impacts[-1]["time"] or ""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "static"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"fixed": _fixed, "script_json": _script_json}
    return environment.get_template("report.html.jinja").render(
        title=title or f"Impact report: {selection.campaign or selection.specimen or rig.name}",
        rig=rig,
        period=(first, last),
        made=utc_text(time.time()),
        version=version("impactd"),
        simulated=any("truth" in impact for impact in results),
        roles=Counter("void" if "void" in impact else impact["role"] for impact in impacts),
        sections=[(section, section.rows(), _plots(reader, section)) for section in sections],
        most_curves=MOST_CURVES,
        models=[(model, count, reader.model_summary(model)) for model, count in uses.items()],
        checks=reader.checks(first[:10], last[:10] + "T24"),
        gaps=reader.gaps(first, last),
        plotly_js=get_plotlyjs(),
    )


def _sections(impacts: list[Impact]) -> list[Section]:
    sections: dict[tuple[str | None, str | None], Section] = {}
    for impact in impacts:
        specimen = impact["specimen"]
        key = (specimen["campaign"], specimen["id"]) if specimen else (None, None)
        sections.setdefault(key, Section(key[0], key[1], [])).impacts.append(impact)
    return [section for section in sections.values() if section.results or section.voided]


def _plots(reader: Reader, section: Section) -> dict[str, figures.Figure]:
    if not section.results:
        return {}
    rig: Rig = rig_of(reader.rig_file(section.impacts[-1]["seq"]))
    blows = [
        (impact, waveform)
        for impact in sorted(section.hardest[:MOST_CURVES], key=lambda impact: impact["seq"])
        if (waveform := reader.waveform(impact["seq"]))
    ]
    sound = [impact for impact in section.impacts if "void" not in impact]
    aims_mm = section.stated("aim_mm")
    plots = {
        "Positions": figures.plate_map(rig, section.results, aims_mm),
        "Close up, with 95 % regions": figures.close_up(rig, section.results, aims_mm),
        "Force against time": figures.force_curves(blows, against_deflection=False),
        "Force against deflection": figures.force_curves(blows, against_deflection=True),
        "First natural frequency": figures.frequency_trend(sound),
    }
    return {caption: figure for caption, figure in plots.items() if figure}


def _fixed(value: float | None, digits: int, sign: str = "") -> str:
    return "–" if value is None else f"{value:{sign}z.{digits}f}"


def _script_json(value: object) -> str:
    """JSON in which no text can end the script element around it."""
    return encode(value).decode().replace("<", "\\u003c")
