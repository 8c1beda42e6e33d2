"""The pictures that `evaluate` and `uncertainty` draw, each as one HTML file that works offline."""

import html
from pathlib import Path
from typing import Any

import numpy as np

from ..models.arrays import Array
from ..models.errors import InputError
from ..models.rig import Rig


def _write(path: Path, traces: list[dict[str, Any]], layout: dict[str, Any]) -> None:
    try:
        from plotly.io import write_html
    except ImportError as error:
        raise InputError("drawing needs plotly: install impactd with its `view` extra") from error
    write_html(
        {"data": traces, "layout": layout}, path, config={"displaylogo": False}, validate=False
    )


def write_error_map(path: Path, rig: Rig, labels_mm: Array, found_mm: Array) -> None:
    errors_mm = np.hypot(*(found_mm - labels_mm).T)
    x_mm, y_mm = np.stack([labels_mm, found_mm, np.nan * found_mm], 1).reshape(-1, 2).T.tolist()
    colours = {
        "color": errors_mm.tolist(),
        "colorscale": "Viridis",
        "size": 10,
        "colorbar": {"title": {"text": "error (mm)"}},
    }
    traces: list[dict[str, Any]] = [
        {
            "x": labels_mm[:, 0].tolist(),
            "y": labels_mm[:, 1].tolist(),
            "mode": "markers",
            "marker": colours,
            "name": "label",
        },
        {
            "x": x_mm,
            "y": y_mm,
            "mode": "lines",
            "line": {"color": "crimson"},
            "name": "to where it was found",
        },
    ]
    if (sensors_mm := rig.sensors_mm) is not None:
        x_mm, y_mm = sensors_mm.T.tolist()
        names = [html.escape(name) for name in rig.sensor_names]
        marker = {"symbol": "square", "color": "black"}
        traces.append(
            {
                "x": x_mm,
                "y": y_mm,
                "mode": "markers+text",
                "text": names,
                "textposition": "top center",
                "marker": marker,
                "name": "sensor",
            }
        )
    layout = {
        "title": {"text": f"{html.escape(rig.name)}: mean error {errors_mm.mean():.2f} mm"},
        "xaxis": {"title": {"text": "x (mm)"}, "zeroline": False},
        "yaxis": {"title": {"text": "y (mm)"}, "zeroline": False, "scaleanchor": "x"},
        "legend": {"orientation": "h"},
    }
    _write(path, traces, layout)


def write_histograms(path: Path, study: dict[str, Any]) -> None:
    traces = []
    layout = {
        "grid": {"rows": 1, "columns": 2, "pattern": "independent"},
        "showlegend": False,
        "bargap": 0,
    }
    for name, axis in (("x", ""), ("y", "2")):
        figures = study[name]
        edges_mm = np.array(figures["histogram"]["edges_mm"])
        counts = figures["histogram"]["counts"]
        middles_mm = (edges_mm[1:] + edges_mm[:-1]) / 2
        deviation_mm = figures["standard_deviation_mm"] or 1
        normal = np.exp(-(((middles_mm - figures["mean_mm"]) / deviation_mm) ** 2) / 2)
        shared = {"x": middles_mm.tolist(), "xaxis": f"x{axis}", "yaxis": f"y{axis}"}
        traces.append({**shared, "type": "bar", "y": counts, "name": "trials"})
        traces.append(
            {
                **shared,
                "y": (normal * sum(counts) / normal.sum()).tolist(),
                "mode": "lines",
                "name": "normal",
            }
        )
        layout[f"xaxis{axis}"] = {"title": {"text": f"{name} (mm)"}}
    _write(path, traces, layout)
