"""The inverse network: from features to position, trained on the forward model by Adam."""

from itertools import pairwise

import numpy as np

from ...arrays import Array
from ...location.forward import Forward
from ...rig import Domain
from ...signals.features import Features
from ...uncertainty.synthetic import draw_features
from .graph import Graph, Perceptron, Scaling

HIDDEN = (96, 64)
# On the built-in rigs, more epochs or smaller batches give no nearer a start.
DRAWS, DRAWS_AT_ONCE, EPOCHS, BATCH = 24_000, 2000, 16, 240
LEARNING_RATE = 7e-3
# Adam's averages, over about 10 and 100 steps (Kingma and Ba 2015). A run is too short for 1,000.
MEAN_RATE, SQUARE_RATE = 0.1, 0.01
MARGIN = 0.05  # Of the area, so that a blow on its edge is no extrapolation.


def add_inverse(graph: Graph, network: Perceptron) -> None:
    """Replaces any that the graph had."""
    graph.remove("features")
    port = graph.input("features", len(network.layers[0][0]))
    graph.output("position_mm", graph.perceptron(port, network), 2)


def train_inverse(
    forward: Forward, domain: Domain, like: Features, random: np.random.Generator
) -> Perceptron:
    """On blows like the given ones."""
    grid, margin_mm = forward.groups[0][1].grid, MARGIN * (domain.high_mm - domain.low_mm)
    points_mm: Array = random.uniform(
        domain.low_mm - margin_mm, domain.high_mm + margin_mm, (DRAWS, 2)
    )
    points_mm = points_mm.clip(grid.low_mm, grid.high_mm)
    inputs = np.concatenate(
        [
            forward.network_inputs(
                draw_features(forward, like, part, random, True), like.weights.shape[1]
            )
            for part in np.split(points_mm, DRAWS // DRAWS_AT_ONCE)
        ]
    )
    scale_in, scale_out = Scaling.of(inputs, alike=True), Scaling.of(points_mm, alike=True)
    network = _adam(
        scale_in(inputs).astype(np.float32), scale_out(points_mm).astype(np.float32), random
    )
    return network.unscaled(scale_in, scale_out)


def _adam(inputs: Array, targets: Array, random: np.random.Generator) -> Perceptron:
    shapes = list(pairwise((inputs.shape[1], *HIDDEN, 2)))
    ends = np.cumsum([(rows + 1) * columns for rows, columns in shapes])
    # One flat array each, so that a step is a few calls whatever the number of layers.
    values, slopes, mean, square = np.zeros((4, ends[-1]), np.float32)

    def as_layers(flat: Array) -> list[Array]:
        """Each has its biases as a last row, and what it sees has a last column of ones."""
        parts = zip(np.split(flat, ends[:-1]), shapes, strict=True)
        return [part.reshape(-1, columns) for part, (_, columns) in parts]

    layers, layer_slopes = as_layers(values), as_layers(slopes)
    for layer, shape in zip(layers, shapes, strict=True):
        layer[:-1] = random.normal(0, shape[0] ** -0.5, shape)
    inputs = np.pad(inputs, ((0, 0), (0, 1)), constant_values=1)
    seen = [np.ones((BATCH, len(layer)), np.float32) for layer in layers]
    batches = np.concatenate([random.permutation(len(inputs)) for _ in range(EPOCHS)]).reshape(
        -1, BATCH
    )
    for step, rows in enumerate(batches, start=1):
        seen[0] = inputs.take(rows, axis=0)
        for layer, (before, after) in zip(layers, pairwise(seen), strict=False):
            np.matmul(before, layer, out=after[:, :-1])
            after *= after > 0
        error = seen[-1] @ layers[-1] - targets.take(rows, axis=0)
        # The distance, not its square: a blow lost in noise should not drag the others.
        back = error / np.sqrt(np.vecdot(error, error)[:, None] + 1e-3)
        for depth in reversed(range(len(layers))):
            np.matmul(seen[depth].T, back, out=layer_slopes[depth])
            if depth:
                back = back @ layers[depth].T
                back *= seen[depth] > 0
                back = back[:, :-1]
        mean += MEAN_RATE * (slopes - mean + 1e-12)
        square += SQUARE_RATE * (slopes * slopes - square + 1e-12)
        rate = LEARNING_RATE * min(step / 100, 1 - step / len(batches))
        values -= rate * mean / np.sqrt(square)
    return Perceptron([(each[:-1], each[-1]) for each in as_layers(values.astype(float))], "Relu")
