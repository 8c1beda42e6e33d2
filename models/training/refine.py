"""Updates a model from a few blows, without the records that it was trained on."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..analyser import Analyser
from ..errors import InputError
from ..model_file import Model
from ..rig import Rig
from .checks import check_labels
from .examples import Example, sites_of
from .sealing import network_of, sealed
from .twin_update import update_twin

# The update may look this much worse on a few blows by chance.
CHANCE = 1.5


def refine(
    model: Model,
    rig: Rig,
    examples: list[Example],
    new_specimen: bool,
    summary: dict[str, Any],
    seed: int,
) -> Model:
    contents = model.contents
    rig = rig.without_links()
    random = np.random.default_rng(seed)
    _check_refinable(model, rig, examples)
    summary = model.summary | summary | {"notes": []}
    summary.pop("refined", None)
    summary["records"] += len(examples)
    before_mm = _errors_mm(model, examples)
    if contents.calibration is None:
        from .train import train  # There is nothing to keep, so this is a first calibration.

        timing = contents.timing if rig.has_twin else None
        return train(rig, timing, examples, "feedback", summary, seed, lambda what, share: None)
    network = network_of(model)
    if contents.force:
        contents, after_mm = update_twin(contents, rig, examples, new_specimen, summary, random)
    else:
        # onnx and SciPy's optimisers are slow to import.
        from .graph import Graph
        from .wave_update import update_waves

        graph = Graph.of(model)
        contents, after_mm = update_waves(graph, contents, rig, examples, summary, random)
        network = graph.to_bytes()
    before, after = (float(np.nanmean(errors_mm)) for errors_mm in (np.array(before_mm), after_mm))
    usual_mm = model.summary["validation"]["p95_mm"]
    if after > max(CHANCE * before, usual_mm) or after > max(before / 2, 6 * usual_mm):
        raise InputError(
            f"the update was refused, since it is no better: the blows are missed by "
            f"{before:.2f} mm before and by {after:.2f} mm after, each left out in turn; "
            "check their labels and the wiring"
        )
    positions = len(sites_of(np.array([example.position_mm for example in examples]))[0])
    summary["refined"] = {
        "blows": len(examples),
        "positions": positions,
        "before_mm": before,
        "after_mm": after,
    }
    return sealed(network, replace(contents, summary=summary))


def _check_refinable(model: Model, rig: Rig, examples: list[Example]) -> None:
    old, contents = model.rig, model.contents
    if contents.method != "feedback":
        raise InputError(
            f"{model.name}: the {contents.method} method cannot be refined; train it again"
        )
    if (
        rig.sensor_names[: len(old.sensors)] != old.sensor_names
        or rig.plate != old.plate
        or rig.has_twin != old.has_twin
    ):
        raise InputError(
            f"the rig must have the model's [plate] and begin with its sensors, "
            f"{', '.join(old.sensor_names)}; "
            "for other changes, train a new model"
        )
    if (examples[0].window is None) != (contents.timing is None):
        raise InputError(
            f"{model.name} works on {'records' if contents.timing else 'tables'}, "
            "and so must its refinement"
        )
    check_labels(rig, examples)


def _errors_mm(model: Model, examples: list[Example]) -> list[float]:
    """Of the model as it is. A blow that it cannot place counts as half the area off."""
    analyser = Analyser(model.rig, model.contents.timing, model)
    errors_mm = []
    area = model.rig.area
    sensors, channels = len(model.rig.sensors), len(model.rig.channels)
    for example in examples:
        if window := example.window:
            analysis = analyser.analyse(
                replace(window, samples=window.samples[:, :channels], noise=window.noise[:sensors])
            )
        else:
            assert example.arrivals_us is not None
            peaks = None if example.peaks is None else example.peaks[:sensors]
            analysis = analyser.analyse_row(example.arrivals_us[:sensors], peaks)
        found_mm = analysis.answer.position_mm
        miss_mm = found_mm - example.position_mm if found_mm else (area.high_mm - area.low_mm) / 2
        errors_mm.append(float(np.hypot(*miss_mm)))
    return errors_mm
