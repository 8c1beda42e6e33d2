"""Notes signals for the loop to act on."""

import signal


class Signals:
    def __init__(self) -> None:
        self.stop = False
        self._reload = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._note)

    def _note(self, number: int, _frame: object) -> None:
        if number == signal.SIGHUP:
            self._reload = True
        else:
            self.stop = True

    def take_reload(self) -> bool:
        if wanted := self._reload:
            self._reload = False
        return wanted
