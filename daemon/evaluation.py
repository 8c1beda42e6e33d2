"""Measures a model against a data set's labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..models.analyser import Analyser
from ..models.analysis import Analysis
from ..models.arrays import Array
from ..models.errors import InputError
from ..models.force import FORCE_QUANTITIES, measured_force
from ..models.model_file import Model
from ..models.rig import Verdict
from ..models.training.examples import Example, error_figures
from ..models.verdict import best_action
from .datasets import read_blows
from .locating import FileLocator, analyse_rows


@dataclass
class Evaluation:
    figures: dict[str, Any]
    labels_mm: Array
    found_mm: Array
    skipped: list[str]


def evaluate_model(
    model: Model, path: Path, progress: Callable[[float], None] = lambda share: None
) -> Evaluation:
    """Suspect answers count in the errors too. Blows with no position count as `missed`."""
    blows = read_blows([path], model.rig, model.sample_rate_hz, model.contents.timing, progress)
    analyser = (
        Analyser(model.rig, blows.timing, model)
        if blows.timing
        else FileLocator(model).table_analyser(path)
    )
    rows = [
        (each.arrivals_us, each.peaks) for each in blows.examples if each.arrivals_us is not None
    ]
    pairs = list(zip(blows.examples, analyse_rows(analyser, rows), strict=False))
    for example in blows.examples:
        if example.window and not example.is_rebound:
            # A force column is the truth here. Only a rig with a load cell gets to read it.
            samples = example.window.samples[:, : len(model.rig.channels)]
            pairs.append((example, analyser.analyse(replace(example.window, samples=samples))))
    placed = [(example, analysis) for example, analysis in pairs if analysis.answer.region]
    if not placed:
        raise InputError(f"{path}: the model gives no position for any of its blows")
    labels_mm = np.array([example.position_mm for example, _ in placed])
    found_mm = np.array([analysis.answer.position_mm for _, analysis in placed])
    regions = [analysis.answer.region for _, analysis in placed if analysis.answer.region]
    offsets_mm = found_mm - labels_mm
    figures: dict[str, Any] = {
        "count": len(placed),
        **error_figures(np.hypot(*offsets_mm.T)),
        "coverage": float(
            np.mean([r.reach(*miss) <= 1 for r, miss in zip(regions, offsets_mm, strict=True)])
        ),
        "region_radius_mm": float(
            np.mean([(r.semi_major_mm * r.semi_minor_mm) ** 0.5 for r in regions])
        ),
        "located": sum(analysis.located for _, analysis in placed),
        "suspect": sum(not analysis.located for _, analysis in placed),
        "missed": len(pairs) - len(placed) + len(blows.skipped),
    }
    truths = [
        _truths(example, analysis, analyser.timing.sample_rate_hz) for example, analysis in pairs
    ]
    figures["quantities"] = _quantity_figures(pairs, truths)
    if verdict := model.rig.verdict:
        figures["verdict"] = _verdict_figures(verdict, pairs, truths)
    return Evaluation(figures, labels_mm, found_mm, blows.skipped)


def _truths(example: Example, analysis: Analysis, rate_hz: float) -> dict[str, float]:
    truths = example.numbers | {"energy_J": example.energy_J}
    if example.force_N is not None and analysis.motion:
        force = measured_force(example.force_N, analysis.motion.start, rate_hz, 0)
        truths |= {name: estimate[0] for name, estimate in force.estimates.items()} if force else {}
    return {name: value for name, value in truths.items() if np.isfinite(value)}


def _quantity_figures(
    pairs: list[tuple[Example, Analysis]], truths: list[dict[str, float]]
) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    estimates = [(a.force.estimates if a.force else {}) | a.quantities for _, a in pairs]
    for name in dict.fromkeys([*FORCE_QUANTITIES, *estimates[0]]):
        rows = [
            (truth[name], *found)
            for truth, each in zip(truths, estimates, strict=True)
            if name in truth and (found := each.get(name))
        ]
        if rows:
            true, value, low, high = np.array(rows).T
            scale = true if (true > 0).all() else np.abs(true).mean()
            figures[name] = {
                "given": len(rows),
                "mean_error_percent": float(100 * (np.abs(value - true) / scale).mean()),
                "coverage": float(((low <= true) & (true <= high)).mean()),
            }
    misses = []
    for example, analysis in pairs:
        history_N = analysis.force.force_N if analysis.force else None
        if example.force_N is not None and history_N is not None and analysis.motion:
            start = analysis.motion.start
            true_N = example.force_N[start:] - example.force_N[:start].mean()
            padded_N = np.pad(history_N, (0, len(true_N) - len(history_N)))
            misses.append(np.linalg.norm(padded_N - true_N) / np.linalg.norm(true_N))
    if misses:
        figures["force_history"] = {
            "given": len(misses),
            "mean_error_percent": float(100 * np.mean(misses)),
        }
    return figures


def _verdict_figures(
    verdict: Verdict, pairs: list[tuple[Example, Analysis]], truths: list[dict[str, float]]
) -> dict[str, Any] | None:
    """Confusion has a row per true class, and a column per likeliest class and for none."""
    count, names = len(verdict.classes), [name.lower() for name in verdict.classes]
    confusion, losses = np.zeros((count, count + 1), int), []
    for (example, analysis), truth in zip(pairs, truths, strict=True):
        if verdict.by in truth:
            actual = int(np.searchsorted(verdict.thresholds, truth[verdict.by]))
        elif (label := (example.label or "").strip().lower()) in names:
            actual = names.index(label)
        else:
            continue
        shares = analysis.probabilities
        likeliest = int(np.argmax(shares)) if shares else count
        confusion[actual, likeliest] += 1
        certain = np.eye(count)[likeliest].tolist() if shares else None
        losses.append(
            [verdict.costs[best_action(verdict, each)][actual] for each in (shares, certain)]
        )
    if not losses:
        return None
    loss, loss_of_likeliest = np.mean(losses, axis=0).tolist()
    return {
        "classes": list(verdict.classes),
        "confusion": confusion.tolist(),
        "loss": loss,
        "loss_of_likeliest": loss_of_likeliest,
    }
