"""The demo's model on blows that it never saw: sound, disturbed and faulty."""

import numpy as np
import pytest
from faults import FAULTS, SMALL_FAULTS, moved
from rigs import DEMO, analysed, demo_simulator, example_of, scores, struck, taps

from impactd.daemon import api
from impactd.daemon.pipeline import Pipeline
from impactd.daemon.protocol.finding import Event
from impactd.models.block import Block
from impactd.models.location.feedback import Feedback
from impactd.models.signals.features import Features
from impactd.models.simulation.simulator import Blow
from impactd.models.structures.specimen import STIFFNESS


def assert_sound(model, examples, mean_mm):
    analyses = analysed(model, examples)
    errors_mm, reach, radii_mm = scores(analyses, examples)
    assert errors_mm.mean() < mean_mm
    assert np.mean(reach <= 1) >= 0.9
    assert np.mean([analysis.located for analysis in analyses]) >= 0.97
    return errors_mm, radii_mm


def test_regions_hold_the_truth_and_are_not_lazy(demo_model):
    errors_mm, radii_mm = assert_sound(demo_model, taps(demo_simulator(1), [None] * 150), 0.5)
    assert radii_mm.mean() < 2 * np.quantile(errors_mm, 0.95)


def test_a_weak_blow_has_a_wider_region(demo_model):
    examples = struck(demo_simulator(1), [Blow(30, 20, 1, 0.2), Blow(30, 20, 1, 1.2)])
    weak_mm, firm_mm = scores(analysed(demo_model, examples), examples)[2]
    assert weak_mm > 1.5 * firm_mm


def test_a_softer_plate_is_allowed_for(demo_model):
    simulator = demo_simulator(2)
    softer = simulator.specimen.copy()
    softer[STIFFNESS] -= 0.1
    assert_sound(demo_model, taps(simulator.with_specimen(softer), [None] * 40), 0.6)


@pytest.mark.parametrize("hertz", [50, 330])
def test_a_tone_is_subtracted(demo_model, hertz):
    def add_tone(samples):
        phases = 2 * np.pi * hertz * np.arange(len(samples))[:, None] / 50e3 + np.arange(4)
        return samples + (0.02 * np.sin(phases)).astype(np.float32)

    assert_sound(demo_model, taps(demo_simulator(3), [None] * 80, alter=add_tone), 0.6)


def test_the_ring_down_of_an_earlier_blow_is_subtracted(demo_model):
    simulator = demo_simulator(4)
    signals = simulator.strike(Blow(0, 0, 0.5, 2)).at(-0.01, 2000, 50e3) + simulator.strike(
        Blow(55, -30, 0.8, 1.5)
    ).at(-0.022, 2000, 50e3)
    _, second = (event.finding for event in api.locate(demo_model, simulator.read(signals)))
    assert (second["status"], second["flags"]) == ("located", ["overlap"])
    assert (second["x_mm"], second["y_mm"]) == pytest.approx((55, -30), abs=1)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gives_no_confident_wrong_answer(demo_model, name):
    simulator, wrong = demo_simulator(5), 0
    for _ in range(40):
        if example := example_of(DEMO, demo_model.contents.timing, *FAULTS[name](simulator)):
            (analysis,) = analyses = analysed(demo_model, [example])
            wrong += analysis.located and not scores(analyses, [example])[1, 0] <= 2
    assert wrong <= 2


@pytest.mark.parametrize("gain", [0, -1, 0.5, np.nan])
def test_the_other_sensors_locate_without_the_bad_one(demo_model, gain):
    samples = demo_simulator(6).record(Blow(-20, 35, 1, 1.2))[0]
    (sound,) = api.locate(demo_model, samples)
    samples[:, 2] *= gain
    (event,) = api.locate(demo_model, samples)
    assert (event.finding["status"], event.finding["bad_sensors"]) == ("located", ["s3"])
    assert (event.finding["x_mm"], event.finding["y_mm"]) == pytest.approx((-20, 35), abs=1.5)
    assert event.finding["region95"]["semi_major_mm"] > sound.finding["region95"]["semi_major_mm"]


def test_two_sensors_locate_nothing(demo_model):
    samples = demo_simulator(6).record(Blow(-20, 35, 1, 1.2))[0]
    samples[:, :2] = np.nan
    finding = api.locate(demo_model, samples)[0].finding
    assert (finding["status"], finding["x_mm"], finding["peak_force_N"]) == (
        "unlocated",
        None,
        None,
    )


def test_a_blow_outside_the_area_is_flagged(demo_model):
    finding = api.locate(demo_model, demo_simulator(6).record(Blow(125, 10, 1, 1.2))[0])[0].finding
    assert (finding["status"], finding["flags"]) == ("suspect", ["outside_area"])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:invalid value")
def test_garbage_is_survived_and_never_located(demo_model, seed):
    simulator = demo_simulator(seed)
    samples = simulator.record(Blow(-20, 35, 1, 1.2))[0]
    samples[450:] = simulator.random.integers(0, 2**32, samples[450:].shape, np.uint32).view(
        np.float32
    )
    events = api.locate(demo_model, samples)
    assert events
    assert all(event.finding["status"] != "located" for event in events)


def advice_after(model, simulator, count, alter=lambda samples: None):
    pipeline = Pipeline(DEMO, 50e3, model)
    for number in range(count):
        samples = simulator.record(simulator.random_blow())[0]
        alter(samples)
        assert Event in [type(each) for each in pipeline.feed(Block(number * 10**6, samples))]
    return pipeline.health()["recalibrate"]


@pytest.mark.parametrize("name", SMALL_FAULTS)
def test_a_small_fault_shows_within_20_blows(demo_model, name):
    simulator = demo_simulator(7)

    def alter(samples):
        SMALL_FAULTS[name](samples, samples[:, 1], samples[:50, 1].mean(), 1, simulator)

    assert advice_after(demo_model, simulator, 20, alter)["sensor"] == "s2"


def test_a_sensor_moved_by_2_mm_is_named(demo_model):
    assert advice_after(demo_model, moved(demo_simulator(8), 3, 2), 20)["sensor"] == "s4"


def test_a_sound_rig_is_not_told_to_recalibrate(demo_model):
    assert advice_after(demo_model, demo_simulator(9), 60) is None


@pytest.mark.parametrize("seed", range(3))
def test_a_search_gives_each_blow_the_same_answer_alone_as_in_a_batch(demo_model, seed):
    blows = [each.blow for each in analysed(demo_model, taps(demo_simulator(seed), [None] * 12))]
    features, feedback = (
        Features.join([b.features for b in blows]),
        Feedback(demo_model.contents.forward),
    )
    guesses_mm = DEMO.domain.sample(12, np.random.default_rng(seed))
    together = feedback.search(features, guesses_mm)
    for row, blow in enumerate(blows):
        for among, alone in zip(
            together, feedback.search(blow.features, guesses_mm[[row]]), strict=True
        ):
            assert among.costs[row] == pytest.approx(alone.costs[0], rel=1e-2)
        assert together[0].costs[row] <= 1.001 * feedback.search(blow.features)[0].costs[0]
