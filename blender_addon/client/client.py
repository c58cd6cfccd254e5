"""A client that never blocks for long, so that Blender's interface can drive it from a timer."""

import itertools
import time
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from ..shared.access import Key, is_local, user_key_file
from ..shared.errors import TransferError
from ..shared.wire import Message, WireError, pack, unpack
from .connection import Connection

POLL_MILLISECONDS = 5
# Seconds of silence after which a backend counts as gone. A network may drop out for a moment.
TIMEOUT_SECONDS = 20.0
# The number of the `hello` that opens each connection.
GREETING = 0

Value = TypeVar("Value")


def finished(steps: Generator[Any, None, Value]) -> Value:
    """Run a generator to its end and return its value, for callers that may block."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


class Client:
    """`address` is tcp://HOST:PORT, or tcp://PASSWORD@HOST:PORT. `when_lost` may raise a more telling error.

    On loopback, a client with neither a password nor a `key` uses the user's own key, which `dilo serve` makes.
    """

    def __init__(
        self,
        address: str,
        timeout: float = TIMEOUT_SECONDS,
        key: Key | None = None,
        when_lost: Callable[[], None] = lambda: None,
    ) -> None:
        scheme, separator, rest = address.rpartition("://")
        password, _, place = rest.rpartition("@")
        self.address = scheme + separator + place
        if not (password or key) and is_local(address) and user_key_file().exists():
            key = Key.read(user_key_file())
        self._when_lost = when_lost
        self._numbers = itertools.count(GREETING)
        self._replies: dict[int, Message] = {}
        self._connection = Connection(self.address, password, key, timeout)
        # Heartbeats start only with a connection, and any ZeroMQ program answers them.
        self._deadline = time.monotonic() + timeout
        self.send("hello")

    def close(self) -> None:
        self._connection.close()

    def send(self, op: str, **fields: Any) -> int:
        """Queue a request and return its number, for `wait`."""
        number = next(self._numbers)
        try:
            self._connection.send(pack({"op": op, "id": number, **fields}))
        except WireError as problem:
            raise TransferError(str(problem)) from problem
        return number

    def wait(self, number: int) -> Generator[str | None, None, Message]:
        """Return a request's reply. Meanwhile yield every few milliseconds: what the backend reports, or None."""
        while number not in self._replies:
            if frames := self._connection.receive(POLL_MILLISECONDS):
                yield self._take(frames)
            else:
                self._check()
                yield None
        reply = self._replies.pop(number)
        if "error" in reply:
            raise TransferError(reply["error"])
        return reply

    def call(self, op: str, **fields: Any) -> Message:
        """Send a request and block until its reply."""
        return finished(self.wait(self.send(op, **fields)))

    def _check(self) -> None:
        if fault := self._connection.fault() or ("does not answer" if time.monotonic() > self._deadline else ""):
            self._when_lost()
            raise TransferError(f"The backend at {self.address} {fault}")

    def _take(self, frames: list[Any]) -> str | None:
        try:
            message = unpack(frames)
        except WireError as problem:
            raise TransferError(f"The backend at {self.address} cannot be used. {problem}") from problem
        if not isinstance(message.get("id"), int):
            raise TransferError(message.get("error", f"{self.address} is not a DiLO backend"))
        self._deadline = float("inf")
        if "progress" in message:
            return message["progress"]
        self._replies[message["id"]] = message
        return None
