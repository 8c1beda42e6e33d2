"""Tells motion that no impact can have caused: a press, wander, or shaking of the fixture.

An impact starts at once, only pushes, and leaves the structure ringing in its own modes. Whatever
holds motion as fast as those modes may hold a blow, and is never rejected here.
"""

from typing import Literal

import numpy as np

from ..arrays import Array
from .channels import Channels
from .window import Window

Disturbance = Literal["slow", "vibration"]

CELLS_PER_PERIOD = 8
# The filter leaves this share of a tone at 0.4 of the first mode as fast motion.
FAST_SHARE = 0.15
FAST_IN_SIGMAS = 5
FAST_SHARE_OF_ANY = 0.01  # In noise units: an accelerometer feels even the end of a press a little.
SLOW_IN_SIGMAS = 3  # Less slow motion than this cannot be what fired the trigger.
UNSEEN_PERIODS = 3  # The filter cannot tell what is fast in a window's last two periods.
# Of the push. The smoothing keeps 13 % of a first mode that is 30 % below the drawing's, and an
# AC coupling that is not as stated leaves an undershoot.
PULL_SHARE, PULL_SHARE_WITH_AC = 0.3, 0.5
REST_SHARE = 0.25
# A mass arrives at its top speed, so its blow soon goes far beyond the trigger's level.
SUDDEN_GROWTH, SUDDEN_SPEED_SHARE = 2, 0.6
RISE_PERIODS = 3  # A faint, long blow may take so long to reach that level.


def is_sudden(rows: Array, middle: Array, threshold: Array) -> bool:
    """Of the first period after the trigger."""
    beyond = np.abs(rows - middle) > SUDDEN_GROWTH * threshold
    return 1 in (beyond[1:] & beyond[:-1]).tobytes()


def disturbance_in(
    window: Window, channels: Channels, period: int, sudden: bool, disturbed: bool
) -> Disturbance | None:
    """None if it may be an impact. `disturbed` says that a rejected motion is still going on."""
    cell = max(1, period // CELLS_PER_PERIOD)
    cycle, before = round(period / cell), window.trigger_at // cell
    rows = window.samples[: len(window.samples) // cell * cell, : channels.count]
    if not (channels.static or channels.integrated):
        rows = channels.deflection(rows, window.trigger_at // 2)
    shares = np.full(cell, 1 / cell, rows.dtype)
    cells = (shares @ rows.reshape(-1, cell, channels.count)).astype(float)
    valid = np.isfinite(cells).all(0)
    # Where samples are missing or beyond the range, a blow may hide.
    if (
        len(cells) < before + UNSEEN_PERIODS * cycle
        or (np.isfinite(cells[:before]).all(0) != valid).any()
    ):
        return None
    # Padded, so that cell n of `slow` and of `fast` is cell n of the window.
    cells = np.vstack([cells[:1].repeat(2 * cycle - 2, axis=0), cells])
    rest = cells[: 2 * cycle + before // 2].mean(0)
    cells = np.where(valid, cells - rest, 0) / (channels.mean_alike(window.noise) + 1e-30)
    slow, fast = _split(cells, cycle)
    slow, fast = slow[cycle - 1 :], _split(fast, cycle)[1][max(before - cycle, 0) :]
    sizes = channels.largest_alike(np.abs(slow).max(0))
    least = max(FAST_IN_SIGMAS / cell**0.5, FAST_SHARE_OF_ANY * sizes.max())
    if sizes.max() < SLOW_IN_SIGMAS or (np.abs(fast).max(0) > FAST_SHARE * sizes + least).any():
        return None
    strongest = int(np.ptp(slow, axis=0).argmax())
    course = slow[:, strongest]
    peak = np.abs(course).max()
    pull_share = PULL_SHARE if channels.static else PULL_SHARE_WITH_AC
    # A push bends the structure one way, and each derivative of that adds one change of sign.
    signs = course[np.abs(course) > pull_share * peak] > 0
    if np.count_nonzero(signs[1:] != signs[:-1]) > channels.derivatives[strongest]:
        return "vibration"
    earlier = np.abs(slow[: max(before - RISE_PERIODS * cycle, 0)]).max(initial=0)
    if disturbed or earlier > REST_SHARE * peak:
        return "slow"
    if np.abs(cells[-cycle:].mean(0)).max() < REST_SHARE * peak:
        return None
    speeds = np.abs(course[cycle:] - course[:-cycle])
    return (
        None
        if sudden and speeds[: before + cycle].max() > SUDDEN_SPEED_SHARE * speeds.max()
        else "slow"
    )


def _split(cells: Array, cycle: int) -> tuple[Array, Array]:
    """Into a triangular moving mean and the rest, each shorter by a cycle at both ends."""
    slow = cells
    for _ in range(2):
        sums = np.vstack([np.zeros(cells.shape[1]), slow.cumsum(0)])
        slow = (sums[cycle:] - sums[:-cycle]) / cycle
    return slow, cells[cycle - 1 : len(cells) - cycle + 1] - slow
