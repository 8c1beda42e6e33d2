"""How impacts are put into words, alike in the terminal, the dashboard and the report."""

import re

from .messages import Impact, Specimen

# Control codes, overrides of the writing direction, and what UTF-8 cannot carry.
STEERING = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
FLAG_MEANINGS = {
    "clipped": "a sensor left its range",
    "gap": "samples are missing from the window",
    "overlap": "the plate was still moving from the blow before",
    "misfit": "the signals do not fit the model at this position",
    "nonlinear": "the plate bent beyond its linear range",
    "outside_area": "it lies outside the calibrated area",
    "ambiguous": "another position fits the signals about as well",
    "too_few_sensors": "too few sensors gave a usable signal",
    "cut_short": "the samples end during the contact, so there is no force",
    "force_unresolved": "the blow was too short for the sensors to tell its peak force",
    "recalibrate": "many recent blows have not fitted the model",
}


def printable(text: str) -> str:
    """Users' text may not steer the terminal."""
    return STEERING.sub(lambda found: ascii(found[0])[1:-1], text)


def reasons(impact: Impact) -> list[str]:
    """What a reader should know before trusting this impact."""
    flags = (flag for flag in impact["flags"] if flag != "bad_sensor")
    found = [FLAG_MEANINGS.get(flag, flag.replace("_", " ")) for flag in flags]
    if impact["bad_sensors"]:
        found.append(f"sensors left out: {', '.join(impact['bad_sensors'])}")
    if impact["model"] is None:
        found.append("no model was loaded")
    return found


def marks(impact: Impact) -> list[str]:
    """Why this impact is not a plain test result."""
    found = {
        "calibration tap": impact["role"] == "calibration",
        "rig disarmed": impact["role"] == "disarmed",
        f"rebound of {impact['rebound_of']}": impact["rebound_of"] is not None,
        f"void: {impact.get('void')}": "void" in impact,
    }
    return [mark for mark, applies in found.items() if applies]


def specimen_line(specimen: Specimen | None) -> str:
    if specimen is None:
        return "none"
    aim, mass_kg = specimen["aim_mm"], specimen["impactor_mass_kg"]
    parts = [
        specimen["id"],
        specimen["campaign"] and f"campaign {specimen['campaign']}",
        aim and f"aim ({aim[0]:g}, {aim[1]:g}) mm",
        mass_kg and f"impactor {mass_kg:g} kg",
        specimen["notes"],
    ]
    return ", ".join(str(part) for part in parts if part)


def impact_line(impact: Impact) -> str:
    x_mm, y_mm, region = impact["x_mm"], impact["y_mm"], impact["region95"]
    parts = [f"{impact['rig']} #{impact['seq']:<4}", (impact["time"] or "")[11:23]]
    parts.append(f"{impact['status']:<9}")
    if x_mm is not None and y_mm is not None:
        spread = f" ±{region['semi_major_mm']:.1f}" if region else ""
        parts.append(f"({x_mm:6.1f}, {y_mm:6.1f}){spread} mm")
        if truth := impact.get("truth"):
            error_mm = abs(complex(x_mm - truth["x_mm"], y_mm - truth["y_mm"]))
            parts.append(
                f"true ({truth['x_mm']:6.1f}, {truth['y_mm']:6.1f}), off {error_mm:.1f} mm"
            )
    if impact["peak_force_N"] is not None:
        parts.append(f"{impact['peak_force_N']:5.0f} N")
    if impact["energy_J"] is not None:
        parts.append(f"{impact['energy_J']:5.2f} J")
    if impact["verdict"]:
        parts.append(impact["verdict"]["action"])
    if impact["specimen"]:
        parts.append(impact["specimen"]["id"])
    parts += [f"[{note}]" for note in impact["flags"] + marks(impact)]
    return printable("  ".join(parts))
