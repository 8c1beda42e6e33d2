"""Simulated structures to train and test on, some with what their drawing omits."""

import copy

import numpy as np
from scipy.special import hankel2, kv

from impactd.daemon.config import DEMO_RIG, load_rig_file
from impactd.daemon.locating import analyse_rows
from impactd.models.analyser import Analyser
from impactd.models.bench import BENCH_TERMS, Bench
from impactd.models.block import Block
from impactd.models.plate import PlateModel
from impactd.models.rig import Rig
from impactd.models.ritz import CURVATURES
from impactd.models.timing import timing_for
from impactd.models.training.examples import Example, windows_in
from impactd.models.training.refine import refine
from impactd.models.training.train import train

ALUMINIUM = {"E_GPa": 70, "nu": 0.33, "density_kg_m3": 2700}
STEEL = {"E_GPa": 205, "nu": 0.29, "density_kg_m3": 7850}
CARBON = {"E1_GPa": 150, "E2_GPa": 10, "G12_GPa": 5.5, "nu12": 0.31, "density_kg_m3": 1600}
GLASS = {"E1_GPa": 40, "E2_GPa": 9, "G12_GPa": 3.5, "nu12": 0.28, "density_kg_m3": 1900}
DEMO = load_rig_file(DEMO_RIG).rig


def rig_of(name, area_mm, sensors_mm, kind="ZW-S7030", **more):
    """`area_mm` is the half-size of an area about the origin."""
    area = {"x_mm": (-area_mm[0], area_mm[0]), "y_mm": (-area_mm[1], area_mm[1])}
    sensors = [
        {"name": f"s{n}", "kind": kind, "position_mm": at} for n, at in enumerate(sensors_mm, 1)
    ]
    return Rig(name=name, area=area, sensors=sensors, **more)


def ring_mm(count, half_x_mm, half_y_mm):
    angles = 2 * np.pi * (np.arange(count) + 0.4) / count
    return (
        np.column_stack([half_x_mm * np.cos(angles), half_y_mm * np.sin(angles)]).round().tolist()
    )


class PatchedPlate(PlateModel):
    """A plate whose thickness is multiplied by `factor` inside a rectangle: a rib, or a hole."""

    def __init__(self, plate, low_mm, high_mm, factor):
        super().__init__(plate, BENCH_TERMS)
        nodes, weights = np.polynomial.legendre.leggauss(28)
        xs, ys = (
            np.add(low_mm, high_mm)[:, None] + np.outer(np.subtract(high_mm, low_mm), nodes)
        ) / 2
        points_mm = np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2)
        areas_m2 = np.outer(weights, weights).ravel() * np.prod(np.subtract(high_mm, low_mm)) / 4e6
        bends = np.array([twice * self.ritz.at(points_mm, x, y) for x, y, twice in CURVATURES])
        moments = np.tensordot(self.bending_N_m, bends, 1) * areas_m2[:, None]
        shapes = self.ritz.at(points_mm)
        self._stiffer = (factor**3 - 1) * np.vstack(moments).T @ np.vstack(bends)
        self._heavier = (factor - 1) * self.mass_kg_m2 * shapes.T * areas_m2 @ shapes

    def matrices(self, specimen):
        stiffness, mass = super().matrices(specimen)
        return stiffness + self._stiffer * np.exp(specimen[0]), mass + self._heavier


def patched(bench, low_mm, high_mm, factor):
    other = copy.copy(bench)
    other._plate = PatchedPlate(bench.rig.plate, low_mm, high_mm, factor)
    return other.with_specimen(bench.specimen)


def grid_mm(rig, count):
    xs, ys = np.linspace(rig.area.low_mm, rig.area.high_mm, count).T
    return np.array([(x, y) for x in xs for y in ys])


def places_mm(rig, count, random):
    return random.uniform(rig.area.low_mm, rig.area.high_mm, (count, 2))


def example_of(rig, timing, samples, place_mm, force_N=None, **numbers):
    """The last impact in the samples, or None."""
    windows = windows_in(rig, timing, [Block(0, samples)])
    if not windows:
        return None
    window = windows[-1]
    force_N = None if force_N is None else force_N[window.first : window.last + 1]
    return Example(
        f"blow at {np.round(place_mm)}", np.array(place_mm), window, force_N, numbers=numbers
    )


def struck(bench, blows, alter=lambda samples: samples):
    """One example per blow that triggers."""
    timing, examples = timing_for(bench.rig, bench.sample_rate_hz), []
    for blow in blows:
        samples, force_N = bench.record(blow)
        numbers = {"mass_kg": blow.mass_kg, "speed_m_s": blow.speed_m_s}
        examples.append(
            example_of(
                bench.rig, timing, alter(samples), (blow.x_mm, blow.y_mm), force_N, **numbers
            )
        )
    return [example for example in examples if example]


def taps(bench, at_mm, repeats=1, **how):
    return struck(
        bench, [bench.random_blow(place_mm) for place_mm in at_mm for _ in range(repeats)], **how
    )


def trained(rig, rate_hz, examples, method="feedback"):
    timing = timing_for(rig, rate_hz) if rate_hz else None
    return train(rig, timing, examples, method, {"left_out": []}, 0, lambda what, share: None)


def refined(model, examples, new_specimen=False, rig=None):
    return refine(model, rig or model.rig, examples, new_specimen, {"left_out": []}, 0)


def analysed(model, examples):
    analyser = Analyser(model.rig, model.contents.timing, model)
    if examples and examples[0].window is None:
        return list(analyse_rows(analyser, [(each.arrivals_us, each.peaks) for each in examples]))
    return [analyser.analyse(each.window) for each in examples]


def scores(analyses, examples):
    """Per blow: its error, how far its region must grow to hold it, and the region's radius."""
    rows = []
    for analysis, example in zip(analyses, examples, strict=True):
        if region := analysis.answer.region:
            miss_mm = analysis.answer.position_mm - example.position_mm
            rows.append(
                (np.hypot(*miss_mm), region.reach(*miss_mm), np.sqrt(region[0] * region[1]))
            )
        else:
            rows.append((np.nan,) * 3)
    return np.array(rows).T


def mean_error_mm(model, examples):
    return np.nanmean(scores(analysed(model, examples), examples)[0])


class PiezoPlate:
    """Dispersive bending waves on an aluminium sheet with echoing edges, seen by piezos."""

    def __init__(self, rig, rate_hz, seed, clip_at=np.inf):
        self.rig, self.rate_hz, self.clip_at = rig, rate_hz, clip_at
        self.random = np.random.default_rng(seed)
        self.sensors_mm = rig.sensors_mm + self.random.normal(0, 1, rig.sensors_mm.shape)
        self.gains = self.random.uniform(0.7, 1.3, len(rig.sensors))
        self.half_mm = 1.6 * rig.area.high_mm

    def record(self, place_mm, size=1.0):
        count = round(2e-3 * self.rate_hz)
        # A complex frequency keeps the ringing from wrapping round.
        s = 2500 + 2j * np.pi * np.fft.rfftfreq(count, 1 / self.rate_hz)[:300]
        wavenumber_mm = np.sqrt(-1j * s / 3.1) / 1e3
        spectra = 0
        for mirror in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)):
            source_mm = np.where(mirror, 2 * self.half_mm * mirror - place_mm, place_mm)
            phases = np.outer(np.hypot(*(self.sensors_mm - source_mm).T) + 1, wavenumber_mm)
            spectra += (0.5 if any(mirror) else 1) * (
                hankel2(0, phases) - 2j / np.pi * kv(0, phases)
            )
        lead_s = 0.4e-3 + self.random.uniform(0, 20e-6)
        pulse = np.exp(-s * lead_s) / (1 + s * self.random.uniform(3e-6, 6e-6)) ** 4
        fading = np.cos(np.linspace(0, np.pi / 2, len(s))) ** 2
        signals = np.fft.irfft(spectra * pulse * fading, count) * np.exp(
            2500 * np.arange(count) / self.rate_hz
        )
        signals = (signals.T * self.gains * size * count / 20)[: count * 3 // 4]
        signals += self.random.normal(0, 0.004, signals.shape)
        return signals.clip(-self.clip_at, self.clip_at).astype(np.float32)

    def examples(self, at_mm, rig=None):
        rig, examples = rig or self.rig, []
        for place_mm in at_mm:
            size = self.random.uniform(0.5, 2)
            samples = self.record(place_mm, size)
            examples.append(
                example_of(rig, timing_for(rig, self.rate_hz), samples, place_mm, size=size)
            )
        return [example for example in examples if example]


def arrival_rows(rig, at_mm, random, speed_m_s=2000, scatter_us=1.0, wild=0.0, sensors_mm=None):
    """Examples of a table, with a share of wild picks and as many missing ones."""
    sensors_mm = rig.sensors_mm if sensors_mm is None else sensors_mm
    times_us = np.linalg.norm(at_mm[:, None] - sensors_mm, axis=2) / speed_m_s * 1e3
    times_us += random.normal(0, scatter_us, times_us.shape) + random.uniform(
        0, 99, (len(at_mm), 1)
    )
    times_us += (random.random(times_us.shape) < wild) * random.uniform(50, 300, times_us.shape)
    times_us[random.random(times_us.shape) < wild] = np.nan
    return [
        Example(f"row {n}", place, arrivals_us=row)
        for n, (place, row) in enumerate(zip(at_mm, times_us, strict=True))
    ]


def demo_bench(seed):
    """The plate that the demo's model was calibrated on, with blows and noise of its own."""
    bench = Bench(DEMO, 50_000, 0)
    bench.random = np.random.default_rng(seed)
    return bench
