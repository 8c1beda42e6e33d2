import numpy as np
import pytest

from impactd.models import plate as parameters
from impactd.models.contact import Blow, hertz_stiffness, strike
from impactd.models.plate import SPECIMEN_SIZE, PlateModel
from impactd.models.rig import Plate
from impactd.models.ritz import laminate_stiffness

STEEL = {"E_GPa": 200, "nu": 0.3, "density_kg_m3": 7800}
CARBON = {"E1_GPa": 135, "E2_GPa": 9, "G12_GPa": 5, "nu12": 0.3, "density_kg_m3": 1580}


def ideal_square(edges, **more):
    """A 1 m plate whose springs are so stiff or so soft that the edges are the textbook's."""
    model = PlateModel(
        Plate(size_mm=(1000, 1000), edges=edges, thickness_mm=10, material=STEEL, **more), 300
    )
    specimen = np.zeros(SPECIMEN_SIZE)
    specimen[parameters.EDGE_ROTATION] = 10 if edges == "clamped" else -10
    specimen[parameters.EDGE_DEFLECTION] = 0 if edges == "free" else 4
    return model, model.modes(specimen)


@pytest.mark.parametrize(
    ("edges", "supports", "expected"),
    [
        ("clamped", [], 35.985),
        ("simply-supported", [], 19.739),
        ("free", [], 13.468),
        ("free", [(x, y) for x in (-500, 500) for y in (-500, 500)], 7.111),
    ],
)
def test_first_frequency_is_the_textbooks(edges, supports, expected):
    model, modes = ideal_square(edges, supports_mm=supports)
    parameter = modes.first_rad_s * np.sqrt(model.mass_kg_m2 / model.rigidity_N_m)
    assert parameter == pytest.approx(expected, rel=3e-4)


@pytest.mark.parametrize(("edges", "expected"), [("clamped", 0.0056), ("simply-supported", 0.0116)])
def test_centre_deflection_is_the_textbooks(edges, expected):
    model, modes = ideal_square(edges)
    deflection_mm = modes.receptance(np.zeros(1))[0] @ modes.shapes(np.zeros((1, 2)))[0] ** 2
    assert deflection_mm / 1e3 * model.rigidity_N_m == pytest.approx(expected, rel=0.01)


def test_turning_a_laminate_swaps_its_stiffnesses():
    def stiffness(layup):
        plate = Plate(size_mm=(1, 1), edges="free", layup_deg=layup, ply_mm=0.5, material=CARBON)
        return laminate_stiffness(plate)[1]

    along, across, oblique = stiffness([0, 0]), stiffness([90, 90]), stiffness([45, 45])
    assert along[0, 0] == pytest.approx(135 / 12 / (1 - 0.09 * 9 / 135))
    assert across[1, 1] == pytest.approx(along[0, 0])
    assert oblique[0, 2] == pytest.approx((along[0, 0] - along[1, 1]) / 4)


def test_a_free_plate_takes_the_momentum_that_the_impactor_loses():
    model, modes = ideal_square("free")
    blow = Blow(200, -100, 2.0, 1.5)
    contact = strike(modes, blow, hertz_stiffness(model.plate))
    speeds = modes.vectors @ (contact.states[-1] * contact.poles).imag
    # On a 1 m plate the first basis function is 1, so its rate is the mean speed.
    plate_momentum = model.mass_kg_m2 * speeds[0]
    lost = blow.mass_kg * (blow.speed_m_s + contact.rebound_m_s)
    assert plate_momentum == pytest.approx(lost, rel=2e-3)
    assert contact.force_N.sum() * contact.step_s == pytest.approx(lost)
