"""Measures what the pipeline publishes against a data set's labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from ...models.arrays import Array
from ...models.detection.timing import Timing
from ...models.errors import InputError
from ...models.force.estimates import FORCE_QUANTITIES
from ...models.force.verdict import best_action
from ...models.location.answer import Ellipse
from ...models.rig import Verdict
from ...models.storage.model_file import Model
from ...models.training.examples import Example
from ...models.uncertainty.scores import error_figures, region_figures
from ..protocol.finding import Event, Finding
from ..protocol.finding_fields import finding_of
from .datasets import Blows, read_blows
from .locating import FileLocator, analyse_rows, warn_of


@dataclass
class Evaluation:
    figures: dict[str, Any]
    labels_mm: Array
    found_mm: Array
    skipped: list[str]


class Outcome(NamedTuple):
    example: Example
    finding: Finding
    estimates: dict[str, tuple[float, float, float]]
    """Each quantity's value, and the ends of its interval."""
    truths: dict[str, float]
    history_error: float | None = None

    @property
    def region(self) -> Ellipse | None:
        return Ellipse(**region) if (region := self.finding["region95"]) else None

    @property
    def found_mm(self) -> Array:
        return np.array([self.finding["x_mm"], self.finding["y_mm"]])


def evaluate_model(
    model: Model, path: Path, progress: Callable[[float], None] = lambda share: None
) -> Evaluation:
    """Suspect answers count in the errors too. Blows with no position count as `missed`.

    A record is scored by its hardest blow. Its other impacts count as `extra`.
    """
    blows, outcomes = _outcomes(model, path, progress)
    main = [each for each in outcomes if not each.example.is_rebound]
    placed, domain = [each for each in main if each.region], model.rig.domain
    if not placed:
        raise InputError(f"{path}: the model gives no position for any of its blows")
    labels_mm = np.array([each.example.position_mm for each in placed])
    found_mm = np.array([each.found_mm for each in placed])
    offsets_mm = domain.offsets_mm(found_mm, labels_mm)
    located = sum(each.finding["status"] == "located" for each in placed)
    figures: dict[str, Any] = {
        **error_figures(offsets_mm),
        **region_figures(offsets_mm, [each.region for each in placed if each.region]),
        "located": located,
        "suspect": len(placed) - located,
        "missed": len(main) - len(placed) + len(blows.skipped),
        "extra": len(outcomes) - len(main),
        "extra_misplaced": sum(
            region.reach(*domain.offsets_mm(each.found_mm, each.example.position_mm).tolist()) > 1
            for each in outcomes
            if each.example.is_rebound
            and each.finding["status"] == "located"
            and (region := each.region)
        ),
        "quantities": _quantity_figures(main),
    }
    if verdict := model.rig.verdict:
        figures["verdict"] = _verdict_figures(verdict, main)
    return Evaluation(figures, labels_mm, labels_mm + offsets_mm, blows.skipped)


def _outcomes(
    model: Model, path: Path, progress: Callable[[float], None]
) -> tuple[Blows, list[Outcome]]:
    locator, timing = FileLocator(model), model.contents.timing
    blows = read_blows([path], model.rig, model.sample_rate_hz, timing, progress, locator)
    if blows.timing:
        examples, events = blows.examples + blows.in_ringing, blows.events
        return blows, [_of_record(each, events[id(each.window)], blows.timing) for each in examples]
    analyser, outcomes = locator.table_analyser(path), []
    rows = [(row.arrivals_us, row.peaks) for row in blows.examples if row.arrivals_us is not None]
    analyses = analyse_rows(analyser, rows, partial(warn_of, path))
    for example, analysis in zip(blows.examples, analyses, strict=True):
        finding = finding_of(analyser, analysis, None)
        truths = example.numbers | example.true_force(0, 0)
        outcomes.append(Outcome(example, finding, _estimates(finding), truths))
    return blows, outcomes


def _estimates(finding: Finding) -> dict[str, tuple[float, float, float]]:
    fields = cast(dict[str, Any], finding)
    values = fields | fields["quantities"]
    intervals = (fields["intervals95"] or {}) | fields["quantity_intervals95"]
    return {name: (values[name], ends[0], ends[1]) for name, ends in intervals.items() if ends}


def _of_record(example: Example, event: Event, timing: Timing) -> Outcome:
    start = event.window.start(timing.lead)
    truths, history_error = example.numbers | example.true_force(start, timing.sample_rate_hz), None
    if example.force_N is not None and event.force_N is not None:
        true_N = example.force_N[start:] - (example.force_N[:start].mean() if start else 0)
        history_error = float(
            np.linalg.norm(event.force_N[start:] - true_N) / np.linalg.norm(true_N)
        )
    return Outcome(example, event.finding, _estimates(event.finding), truths, history_error)


def _quantity_figures(outcomes: list[Outcome]) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for name in dict.fromkeys([*FORCE_QUANTITIES, *outcomes[0].finding["quantities"]]):
        rows = [
            (each.truths[name], *each.estimates[name])
            for each in outcomes
            if np.isfinite(each.truths.get(name, np.nan)) and name in each.estimates
        ]
        if rows:
            true, value, low, high = np.array(rows).T
            scale = true if (true > 0).all() else np.abs(true).mean()
            figures[name] = {
                "given": len(rows),
                "mean_error_percent": float(100 * (np.abs(value - true) / scale).mean()),
                "coverage": float(((low <= true) & (true <= high)).mean()),
            }
    if errors := [each.history_error for each in outcomes if each.history_error is not None]:
        figures["force_history"] = {
            "given": len(errors),
            "mean_error_percent": float(100 * np.mean(errors)),
        }
    return figures


def _verdict_figures(verdict: Verdict, outcomes: list[Outcome]) -> dict[str, Any] | None:
    """Confusion has a row per true class, and a column per likeliest class and for none."""
    count, names = len(verdict.classes), [name.lower() for name in verdict.classes]
    confusion, losses = np.zeros((count, count + 1), int), []
    for example, finding, _, truths, _ in outcomes:
        if np.isfinite(truths.get(verdict.by, np.nan)):
            actual = int(np.searchsorted(verdict.thresholds, truths[verdict.by]))
        elif (label := (example.label or "").strip().lower()) in names:
            actual = names.index(label)
        else:
            continue
        assert finding["verdict"]
        shares = finding["verdict"]["probabilities"]
        likeliest = int(np.argmax(list(shares.values()))) if shares else count
        confusion[actual, likeliest] += 1
        certain = np.eye(count)[likeliest].tolist() if shares else None
        actions = finding["verdict"]["action"], best_action(verdict, certain)
        losses.append([verdict.costs[action][actual] for action in actions])
    if not losses:
        return None
    loss, loss_of_likeliest = np.mean(losses, axis=0).tolist()
    return {
        "classes": list(verdict.classes),
        "confusion": confusion.tolist(),
        "loss": loss,
        "loss_of_likeliest": loss_of_likeliest,
    }
