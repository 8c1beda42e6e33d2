"""A model's summary and an evaluation, for a terminal."""

from collections.abc import Iterator
from typing import Any

from .wording import printable


def error_line(figures: dict[str, Any]) -> str:
    return (
        "mean {mean_mm:.2f} mm, median {median_mm:.2f} mm, 95th percentile {p95_mm:.2f} mm, "
        "worst {max_mm:.2f} mm; {coverage:.0%} of {count} inside their 95 % region".format(
            **figures
        )
    )


def summary_lines(summary: dict[str, Any]) -> Iterator[str]:
    yield from map(printable, summary["notes"])
    for reason in summary["left_out"]:
        yield printable(f"Left out: {reason}.")
    for name, percent in summary.get("force_error_percent", {}).items():
        yield f"{name}: mean error {percent:.1f} % on the calibration blows."
    for name, figures in summary.get("quantities", {}).items():
        if not figures:
            yield printable(f"{name} cannot be told from the signals, and will be null.")
        elif "wrong_percent" in figures:
            yield f"The class is wrong for {figures['wrong_percent']:.1f} % of blows at positions left out."
        else:
            yield printable(
                f"{name}: mean error {figures['mean_error']:.3g} ({figures['mean_error_percent']:.1f} %) at positions left out."
            )
    validation = summary["validation"]
    where = (
        "On simulated structures that differ from the drawing"
        if validation["simulated"]
        else "At positions left out in turn"
    )
    yield f"{where}: {error_line(validation)}."


def evaluation_lines(figures: dict[str, Any]) -> Iterator[str]:
    yield f"Position: {error_line(figures)}."
    yield "Regions: {region_radius_mm:.2f} mm in mean radius. {located} located, {suspect} suspect, {missed} missed.".format(
        **figures
    )
    for name, quantity in figures["quantities"].items():
        covered = (
            f", {quantity['coverage']:.0%} inside their interval" if "coverage" in quantity else ""
        )
        yield printable(
            f"{name}: mean error {quantity['mean_error_percent']:.1f} % over {quantity['given']} blows{covered}."
        )
    if verdict := figures.get("verdict"):
        width = max(map(len, [*verdict["classes"], "true class"])) + 2
        rows = [["true class", *verdict["classes"], "unknown"]]
        rows += [
            [name, *row] for name, row in zip(verdict["classes"], verdict["confusion"], strict=True)
        ]
        yield from (printable("".join(f"{cell:>{width}}" for cell in row)) for row in rows)
        yield "Mean loss {loss:.3f}; acting on the likeliest class would lose {loss_of_likeliest:.3f}.".format(
            **verdict
        )
