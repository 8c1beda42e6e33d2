"""The plots of the dashboard and the report, as plain data for plotly.js."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from ...models.arrays import Array
from ...models.rig import Rig
from ..messages import Impact, is_result
from ..waveform import DEFLECTION, FORCE, Waveform
from ..wording import marks, reasons

Figure = dict[str, Any]
Trace = dict[str, Any]

INK, MUTED, GRID = "#1c2733", "#687787", "#e6ebf0"
MAP_GRID = "rgba(104,119,135,0.13)"  # It lies over the plate's outline.
BLUE, AMBER = "#1769c2", "#c96a00"
SERIES = [BLUE, "#d9730d", "#13896b", "#b23a77", "#6f55c9", "#8a6d1d", "#1a9cb7", "#5d6b7a"]
LOOKS = {
    "located": {"color": BLUE, "symbol": "circle", "size": 6},
    "suspect": {"color": AMBER, "symbol": "x-thin-open", "size": 9, "line": {"width": 2}},
    "not a result": {"color": MUTED, "symbol": "diamond-open", "size": 7},
}
UNIT_CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 37))
MOST_CURVE_POINTS = 400


def _figure(traces: list[Trace], x_title: str, y_title: str) -> Figure:
    axis = {
        "gridcolor": GRID,
        "zerolinecolor": "#c9d2db",
        "automargin": True,
        "ticklabelstandoff": 3,
    }
    layout = {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "margin": {"l": 56, "r": 12, "t": 30, "b": 40},
        "colorway": SERIES,
        "hovermode": "closest",
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "bgcolor": "#fff0"},
        "xaxis": axis | {"title": {"text": x_title, "standoff": 6}},
        "yaxis": axis | {"title": {"text": y_title, "standoff": 6}},
    }
    return {"data": traces, "layout": layout}


def _short(values: Array) -> list[float]:
    """Five digits are more than a screen shows, and keep a page small."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=1e-30)
    return values.astype(float).round(4 - int(np.log10(largest) // 1)).tolist()


def plate_map(rig: Rig, impacts: Sequence[Impact], aims_mm: Sequence[Sequence[float]]) -> Figure:
    """To scale. Each impact's marker carries its seq as `customdata`."""
    groups: dict[str, list[Impact]] = {look: [] for look in LOOKS}
    for impact in impacts:
        if impact["x_mm"] is not None:
            groups[impact["status"] if is_result(impact) else "not a result"].append(impact)
    traces = [_regions(group, look) for look, group in groups.items() if group]
    if (sensors_mm := rig.sensors_mm) is not None:
        names = [escape(name, quote=False) for name in rig.sensor_names]
        labels = {"mode": "markers+text", "text": names, "textposition": "top center"}
        traces.append(_points("sensor", sensors_mm, "square", 9) | labels)
    if aims_mm:
        traces.append(_points("aim", np.array(aims_mm), "cross-thin-open", 18))
    traces += [_impacts(group, look) for look, group in groups.items() if group]
    figure = _figure(traces, "x (mm)", "y (mm)")
    layout = figure["layout"]
    layout["yaxis"] |= {"scaleanchor": "x", "gridcolor": MAP_GRID}
    layout["xaxis"]["gridcolor"] = MAP_GRID
    low_mm, high_mm = rig.area.low_mm, rig.area.high_mm
    layout["shapes"] = [_rectangle(low_mm, high_mm, "rgba(23,105,194,0.04)", "dot")]
    if rig.plate:
        half_mm = np.array(rig.plate.size_mm) / 2
        layout["shapes"].insert(0, _rectangle(-half_mm, half_mm, "rgba(104,119,135,0.08)", "solid"))
    return figure


def close_up(
    rig: Rig, impacts: Sequence[Impact], aims_mm: Sequence[Sequence[float]]
) -> Figure | None:
    """The map about the impacts, where their regions show. None if they lie all over the plate."""
    regions = [(i["x_mm"], i["y_mm"], r["semi_major_mm"]) for i in impacts if (r := i["region95"])]
    if not regions:
        return None
    circles = np.array(regions + [(*aim_mm, 0) for aim_mm in aims_mm])
    low_mm = (circles[:, :2] - circles[:, 2:]).min(0)
    high_mm = (circles[:, :2] + circles[:, 2:]).max(0)
    reach_mm = 0.6 * (high_mm - low_mm).max()
    if reach_mm > (rig.area.high_mm - rig.area.low_mm).min() / 5:
        return None
    figure = plate_map(rig, impacts, aims_mm)
    for axis, middle_mm in zip(("xaxis", "yaxis"), (low_mm + high_mm) / 2, strict=True):
        figure["layout"][axis]["range"] = [middle_mm - reach_mm, middle_mm + reach_mm]
    return figure


def _rectangle(low_mm: Array, high_mm: Array, fill: str, dash: str) -> dict[str, Any]:
    corners = dict(zip(("x0", "y0", "x1", "y1"), (*low_mm, *high_mm), strict=True))
    line = {"color": MUTED, "width": 1, "dash": dash}
    return {"type": "rect", "layer": "below", "fillcolor": fill, "line": line} | corners


def _points(name: str, places_mm: Array, symbol: str, size: int) -> Trace:
    marker = {"symbol": symbol, "size": size, "color": INK}
    x_mm, y_mm = places_mm.T
    return {"name": name, "x": x_mm, "y": y_mm, "mode": "markers", "marker": marker}


def _impacts(impacts: list[Impact], look: str) -> Trace:
    return {
        "name": look,
        "x": [impact["x_mm"] for impact in impacts],
        "y": [impact["y_mm"] for impact in impacts],
        "customdata": [impact["seq"] for impact in impacts],
        "text": [
            "<br>".join(escape(note, quote=False) for note in reasons(impact) + marks(impact))
            for impact in impacts
        ],
        "hovertemplate": "#%{customdata}: %{x:.1f}, %{y:.1f} mm<br>%{text}<extra></extra>",
        "mode": "markers",
        "marker": LOOKS[look],
    }


def _regions(impacts: list[Impact], look: str) -> Trace:
    outlines = [np.array([complex(np.nan, np.nan)])]
    for impact in impacts:
        if region := impact["region95"]:
            ellipse = (
                region["semi_major_mm"] * UNIT_CIRCLE.real
                + region["semi_minor_mm"] * UNIT_CIRCLE.imag * 1j
            )
            centre = complex(impact["x_mm"] or 0, impact["y_mm"] or 0)
            outlines += [
                centre + ellipse * np.exp(1j * np.radians(region["angle_deg"])),
                outlines[0],
            ]
    points = np.concatenate(outlines).round(3)
    colour = LOOKS[look]["color"]
    return {
        "name": f"{look}, 95 % region",
        "x": points.real,
        "y": points.imag,
        "mode": "lines",
        "line": {"color": colour, "width": 1, "dash": "solid" if look == "located" else "dot"},
        "fill": "toself",
        "fillcolor": f"{colour}22",
        "hoverinfo": "skip",
        "showlegend": False,
    }


def signals(rig: Rig, impact: Impact, waveform: Waveform) -> Figure:
    """Each sensor's signal less its baseline, with its arrival and its peak."""
    time_ms, layout = waveform.time_ms, waveform.layout
    shown = time_ms > -0.15 * time_ms[-1]
    traces: list[Trace] = []
    picked: list[Trace] = []
    for column, (name, reading) in enumerate(impact["sensors"].items()):
        values = waveform.samples[:, column]
        before = values[: layout["trigger_row"]]
        baseline = np.median(valid) if len(valid := before[np.isfinite(before)]) else 0.0
        values, colour = values - baseline, SERIES[column % len(SERIES)]
        common = {"name": escape(name, quote=False), "legendgroup": column}
        line = {"mode": "lines", "line": {"color": colour, "width": 1.3}}
        traces.append(common | line | {"x": _short(time_ms[shown]), "y": _short(values[shown])})
        picks_us = np.array([reading["delay_us"], reading["peak_time_us"]], float)
        marker = {"color": colour, "opacity": 1, "line": {"color": "white", "width": 1}}
        picks = {
            "x": picks_us / 1e3,
            "y": [np.interp(picks_us[0] / 1e3, time_ms, values), reading["peak"]],
            "text": ["arrival", "peak"],
            "mode": "markers",
            "marker": marker | {"symbol": ["triangle-up", "circle"], "size": [10, 9]},
            "showlegend": False,
        }
        picked.append(common | picks)
    in_mm = all(sensor.is_displacement for sensor in rig.sensors)
    return _figure(traces + picked, "time (ms)", "displacement (mm)" if in_mm else "signal")


def force_curves(
    blows: Sequence[tuple[Impact, Waveform]], against_deflection: bool
) -> Figure | None:
    """None if no blow has such a curve."""
    traces = []
    for impact, waveform in blows:
        force_N = waveform.history(FORCE)
        along = waveform.history(DEFLECTION) if against_deflection else waveform.time_ms
        if force_N is None or along is None or not (force_N > 0).any():
            continue
        (pressed,) = np.nonzero(force_N >= 0.02 * np.nanmax(force_N))
        margin = 1 if against_deflection else len(pressed) // 8 + 1
        rows = np.arange(max(0, pressed[0] - margin), min(len(force_N), pressed[-1] + margin + 1))
        rows = rows[:: max(1, len(rows) // MOST_CURVE_POINTS)]
        traces.append(
            {
                "name": f"#{impact['seq']}, {impact['force_source'] or 'estimated'}",
                "x": _short(along[rows]),
                "y": _short(force_N[rows]),
                "mode": "lines",
                "line": {"width": 1.5},
            }
        )
    x_title = "estimated deflection (mm)" if against_deflection else "time (ms)"
    return _figure(traces, x_title, "force (N)") if traces else None


def frequency_trend(impacts: Sequence[Impact]) -> Figure | None:
    """None with fewer than two frequencies."""
    known = [impact for impact in impacts if "frequency_hz" in impact]
    if len(known) < 2:
        return None
    traces = [
        {
            "name": name,
            "x": [impact["seq"] for impact in group],
            "y": [impact["frequency_hz"] for impact in group],
            "mode": "markers",
            "marker": LOOKS[look] | {"size": 7},
        }
        for name, role, look in (
            ("tap", "calibration", "not a result"),
            ("test", "test", "located"),
        )
        if (group := [impact for impact in known if impact["role"] == role])
    ]
    figure = _figure(traces, "impact", "frequency (Hz)")
    # At least ±2 %, so that scatter does not look like damage.
    frequencies_hz = [impact["frequency_hz"] for impact in known]
    figure["layout"]["yaxis"]["range"] = [0.98 * min(frequencies_hz), 1.02 * max(frequencies_hz)]
    figure["layout"]["xaxis"] |= {"tickformat": "d", "dtick": 1 if len(known) < 12 else None}
    return figure
