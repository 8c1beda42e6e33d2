"""Learning for a structure without a twin."""

from ..arrays import Array
from ..features import Features, Recipe
from ..rig import Rig
from .examples import folds_of
from .learning import Learned
from .validation import Choice, Validation
from .wave_forward import WaveFitter


def learn_waves(
    rig: Rig, recipe: Recipe, features: Features, labels_mm: Array, choice: Choice | None = None
) -> Learned:
    fitter = WaveFitter(rig, recipe)
    forward = fitter.forward(features, labels_mm)
    folds = [
        (mask, fitter.forward(features.take(~mask), labels_mm[~mask]))
        for mask in folds_of(labels_mm)
    ]
    validation = Validation(recipe, features, labels_mm, folds)
    choice = choice or validation.best_choice()
    weights = dict(zip(recipe.scalars, choice.scalar_weights, strict=True))
    weights |= {"signature": choice.signature_weight} if forward.signature else {}  # type: ignore[dict-item]
    notes = [
        "Weights of the feature groups: "
        + ", ".join(f"{name} {weight:g}" for name, weight in weights.items())
        + "."
    ]
    if fitter.best_travel and fitter.best_travel.slowness_us_mm > 0:
        notes.append(
            f"The arrivals travel at about {1e3 / fitter.best_travel.slowness_us_mm:.0f} m/s."
        )
    return Learned(
        choice.applied_to(forward),
        features,
        labels_mm,
        validation.solve(choice),
        notes,
        choice=choice,
        from_label=validation.solve(choice, from_label=True),
    )
