"""Answers requests, in a thread of its own, on the catch-up socket and the control socket."""

import json
import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import zmq

from ...models.errors import InputError
from ...models.rig import Section
from ..messages import Health, belongs_to, encode, utc_text
from ..sockets import Socket
from ..store.reader import Reader
from ..store.recorder import Recorder
from ..store.selection import Selection
from . import requests
from .campaign import Campaign
from .listening import Listener

log = logging.getLogger(__name__)


class Desk:
    def __init__(
        self,
        listener: Listener,
        address: str,
        reader: Reader,
        recorder: Recorder,
        campaign: Campaign,
    ) -> None:
        self._reader, self._recorder, self._campaign = reader, recorder, campaign
        self._public, self._control = listener.socket(zmq.REP), listener.socket(zmq.REP)
        for socket in (self._public, self._control):
            socket.sndhwm = socket.rcvhwm = 2
        self.address = listener.bind(self._public, address, "requests")
        listener.bind_control(self._control)
        self._stop_sender, self._stop = listener.socket(zmq.PAIR), listener.socket(zmq.PAIR)
        self._stop.bind("inproc://stop")
        self._stop_sender.connect("inproc://stop")
        self._thread = threading.Thread(target=self._serve, name="requests", daemon=True)

    def open(self, health: Callable[[], Health], reload_model: Callable[[], None]) -> None:
        self._health, self._reload_model = health, reload_model
        self._thread.start()

    def close(self) -> None:
        self._stop_sender.send(b"")
        self._thread.join()

    def _serve(self) -> None:
        poller = zmq.Poller()
        for socket in (self._public, self._control, self._stop):
            poller.register(socket, zmq.POLLIN)
        while self._stop not in (ready := dict(poller.poll())):
            for socket in ready:
                with suppress(zmq.Again):  # ZeroMQ drops a message that has no envelope.
                    frames = socket.recv_multipart(zmq.NOBLOCK)
                    socket.send_multipart(self._reply(socket, frames))

    def _reply(self, socket: Socket, frames: list[bytes]) -> list[bytes]:
        try:
            return self._answer(requests.parse(frames, may_change=socket is self._control))
        except (InputError, sqlite3.Error) as error:
            cause = str(error)
        except Exception as error:
            log.exception("a request failed")
            cause = f"the daemon failed to answer: {error!r}"
        return [encode({"error": cause.encode(errors="replace").decode()})]

    def _answer(self, request: Section) -> list[bytes]:
        match request:
            case requests.Impacts():
                return [self._page(request)]
            case requests.Waveform(seq=seq):
                return self._waveform(seq)
            case requests.Status():
                pass
            case requests.Calibrating(seconds=seconds):
                self._campaign.calibrate_for(seconds)
            case _:
                self._change(request)
                self._recorder.flush(timeout_s=1)
        return [encode(self._health())]

    def _change(self, request: Section) -> None:
        match request:
            case requests.SetSpecimen():
                self._campaign.set_specimen(request.model_dump(mode="json")["specimen"])
            case requests.Arm(armed=armed):
                self._campaign.set_armed(armed)
            case requests.Void(seq=seq, reason=reason):
                self._void(seq, reason)
            case requests.Pin(campaign=campaign, pinned=pinned):
                self._recorder.pin(campaign, pinned)
            case requests.Check():
                self._recorder.execute(
                    "INSERT INTO checks VALUES (?, ?, ?, ?, ?, ?, ?)",
                    utc_text(time.time()),
                    self._health()["model"],
                    request.passed,
                    *request.at_mm,
                    request.error_mm,
                    request.limit_mm,
                )
            case requests.Reload():
                self._reload_model()

    def _page(self, request: requests.Impacts) -> bytes:
        # Read in this order, an impact that moves to the store meanwhile is in one or the other.
        last_seq, waiting = self._recorder.seq, self._recorder.waiting_entries()
        wanted = Selection(
            request.after, last_seq, campaign=request.campaign, specimen=request.specimen
        )
        found = {
            entry.seq: entry.impact
            for entry in waiting
            if request.after < entry.seq <= last_seq
            and belongs_to(json.loads(entry.impact), request.campaign, request.specimen)
        }
        found |= {seq: text.encode() for seq, text in self._reader.page(wanted, request.limit)}
        seqs = sorted(found)[: request.limit]
        through = seqs[-1] if len(seqs) == request.limit else last_seq
        impacts = b",".join(found[seq] for seq in seqs)
        return b'{"impacts":[%b],"through":%d,"seq":%d}' % (impacts, through, last_seq)

    def _waveform(self, seq: int) -> list[bytes]:
        for entry in self._recorder.waiting_entries():
            if entry.seq == seq and entry.waveform:
                return [entry.waveform, entry.frame]
        if waveform := self._reader.waveform(seq):
            return [encode(waveform.layout), waveform.table.tobytes()]
        raise InputError(f"the store holds no waveform for impact {seq}")

    def _void(self, seq: int, reason: str) -> None:
        self._recorder.flush(timeout_s=1)
        impact = next(self._reader.impacts([seq]), None)
        if impact is None:
            raise InputError(f"the store holds no impact {seq}")
        if "void" in impact:
            raise InputError(f"impact {seq} is void already: {impact['void']}")
        self._recorder.execute("UPDATE impacts SET void = ? WHERE seq = ?", reason, seq)
