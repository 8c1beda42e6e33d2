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

    def as_layers(flat: Array) -> list[tuple[Array, Array]]:
        blocks = [
            part.reshape(-1, shape[1])
            for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)
        ]
        return [(block[:-1], block[-1]) for block in blocks]

    layers, layer_slopes = as_layers(values), as_layers(slopes)
    for weights, _ in layers:
        weights[:] = random.normal(0, len(weights) ** -0.5, weights.shape)
    batches = np.concatenate([random.permutation(len(inputs)) for _ in range(EPOCHS)]).reshape(
        -1, BATCH
    )
    for step, rows in enumerate(batches, start=1):
        seen = [inputs[rows]]
        for weights, biases in layers[:-1]:
            seen.append(np.maximum(seen[-1] @ weights + biases, 0))
        error = seen[-1] @ layers[-1][0] + layers[-1][1] - targets[rows]
        # The distance, not its square: a blow lost in noise should not drag the others.
        back = error / np.sqrt((error * error).sum(1, keepdims=True) + 1e-3)
        for depth in reversed(range(len(layers))):
            np.matmul(seen[depth].T, back, out=layer_slopes[depth][0])
            layer_slopes[depth][1][:] = back.sum(0)
            if depth:
                back = back @ layers[depth][0].T * (seen[depth] > 0)
        mean += MEAN_RATE * (slopes - mean + 1e-12)
        square += SQUARE_RATE * (slopes * slopes - square + 1e-12)
        rate = LEARNING_RATE * min(step / 100, 1 - step / len(batches))
        values -= rate * mean / np.sqrt(square)
    return Perceptron([(w.astype(float), b.astype(float)) for w, b in layers], "Relu")
