"""A client that never blocks for long, so that Blender's interface can drive it from a timer."""

import itertools
import time
from collections.abc import Generator
from typing import Any, TypeVar

import zmq

from ..errors import TransferError
from .wire import Message, WireError, pack, unpack

POLL_MILLISECONDS = 5
# A busy backend still answers a greeting at once, so one that stays silent this long is gone or frozen.
GREETING_INTERVAL = 2.0
PATIENCE = 30.0
# Time for a last "cancel" to leave when the socket closes.
LINGER_MILLISECONDS = 200

Value = TypeVar("Value")


def finished(steps: Generator[Any, None, Value]) -> Value:
    """Take all of a wait's steps at once, for callers that may block."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


class Client:
    def __init__(self, address: str, patience: float = PATIENCE) -> None:
        self.address, self.patience = address, patience
        self._numbers = itertools.count(1)
        self._replies: dict[int, Message] = {}
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.setsockopt(zmq.LINGER, LINGER_MILLISECONDS)
        try:
            self._socket.connect(address)
        except zmq.ZMQError as problem:
            self.close()
            raise TransferError(f"'{address}' is not a backend address such as tcp://127.0.0.1:5000") from problem

    def close(self) -> None:
        self._socket.close()

    def send(self, op: str, **fields: Any) -> int:
        """Queue a request and return its number, for `wait`."""
        number = next(self._numbers)
        self._socket.send_multipart(pack({"op": op, "id": number, **fields}))
        return number

    def wait(self, number: int) -> Generator[str | None, None, Message]:
        """Return a request's reply. Meanwhile yield every few milliseconds: what the backend reports, or None."""
        heard = time.monotonic()
        greeted: float | None = None
        while number not in self._replies:
            if self._socket.poll(POLL_MILLISECONDS):
                heard, greeted = time.monotonic(), None
                yield self._receive()
                continue
            now = time.monotonic()
            if greeted is None and now - heard > GREETING_INTERVAL:
                self._socket.send_multipart(pack({"op": "hello", "id": 0}))
                greeted = now
            if greeted is not None and now - greeted > self.patience:
                raise TransferError(f"The backend at {self.address} stopped answering; try again")
            yield None
        reply = self._replies.pop(number)
        if "error" in reply:
            raise TransferError(reply["error"])
        return reply

    def call(self, op: str, **fields: Any) -> Message:
        """Send a request and block until its reply."""
        return finished(self.wait(self.send(op, **fields)))

    def _receive(self) -> str | None:
        try:
            message = unpack(self._socket.recv_multipart())
        except WireError as problem:
            raise TransferError(f"The backend at {self.address} cannot be used. {problem}") from problem
        if "progress" in message:
            return message["progress"]
        if message.get("id") is None:
            raise TransferError(message.get("error", f"{self.address} is not a DiLO backend"))
        self._replies[message["id"]] = message
        return None
