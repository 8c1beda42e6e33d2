"""Notices a fault too small for one blow to show: the misfit is a little high, blow after blow."""

from collections import deque

import numpy as np

from .features import Features
from .locator import Answer, Locator

REMEMBERED_BLOWS = 16
RAISED_BLOWS = 9
BLAMED_SHARE = 0.6


class DriftWatch:
    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        # Per blow: None if it fitted well, else the sensor that it blames, or -1.
        self._blamed: deque[int | None] = deque(maxlen=REMEMBERED_BLOWS)
        self._failed: deque[bool] = deque(maxlen=REMEMBERED_BLOWS)

    def note(self, features: Features, answer: Answer) -> None:
        scale, feedback = self._locator.model.contents.misfit, self._locator.feedback
        if answer.misfit is None or answer.position_mm is None:
            return
        misfit, blamed = answer.misfit * scale.limit, None
        if answer.left_out and self._locator.model.contents.timing:
            blamed = answer.left_out[0]
        elif misfit > scale.high:
            blamed = -1
            if feedback and np.count_nonzero(features.weights) > 3:
                sensors, trials = self._locator.without_each_sensor(features)
                misfits = feedback.polish(trials, np.array([answer.position_mm])).misfits
                # The sensor without which most of the excess is gone.
                if misfits.min() - scale.typical < (misfit - scale.typical) / 2:
                    blamed = int(sensors[misfits.argmin()])
        self._blamed.append(blamed)
        self._failed.append("misfit" in answer.failed)

    def advice(self) -> dict[str, str | None] | None:
        raised = [blamed for blamed in self._blamed if blamed is not None]
        if len(raised) < RAISED_BLOWS:
            return None
        counted = f"{len(raised)} of the last {len(self._blamed)} blows"
        likeliest = max(set(raised), key=raised.count)
        if likeliest >= 0 and raised.count(likeliest) >= BLAMED_SHARE * len(raised):
            name = self._locator.model.rig.sensor_names[likeliest]
            return {"sensor": name, "reason": f"{name} disagrees with the others in {counted}"}
        # Another impactor may raise the misfit a little, with no fault and no sensor to blame.
        if sum(self._failed) >= RAISED_BLOWS // 2:
            return {"sensor": None, "reason": f"the model fits poorly in {counted}"}
        return None
