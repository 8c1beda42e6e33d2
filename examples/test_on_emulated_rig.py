"""Hardware-in-the-loop tests without the hardware: `pytest examples/test_on_emulated_rig.py`.

Put your own rig file in place of RIG. Its `[service]` must name a model of the emulated plate.
"""

import math

from impactd.daemon.config import DEMO_RIG as RIG


def error_mm(impact, blow):
    return math.dist((impact["x_mm"], impact["y_mm"]), (blow.x_mm, blow.y_mm))


def test_a_blow_is_located(emulated_rig):
    rig = emulated_rig(RIG)
    rig.start_daemon()
    blow = rig.strike(30, -20, mass_kg=1.0, speed_m_s=0.6)
    impact = rig.next_impact()
    assert impact["status"] == "located"
    assert error_mm(impact, blow) < 2


def test_the_service_heals_after_a_pulled_cable(emulated_rig):
    rig = emulated_rig(RIG)
    rig.start_daemon()
    rig.inject("unplug", "s3", 0.3, at_s=0.1)
    rig.next_health(lambda health: health["links"][2]["state"] == "unaligned")

    rig.strike(30, -20)
    assert rig.next_impact()["bad_sensors"] == ["s3"]
    rig.next_health(lambda health: health["links"][2]["state"] == "up")

    blow = rig.strike(-40, 25)
    impact = rig.next_impact()
    assert (impact["status"], impact["bad_sensors"]) == ("located", [])
    assert error_mm(impact, blow) < 2
