"""A connection to a backend that says when it has broken. ZeroMQ by itself would queue messages for ever."""

from contextlib import suppress
from typing import Any
from uuid import uuid4

import zmq
from zmq.utils.monitor import recv_monitor_message

from ..shared.access import Key
from ..shared.errors import TransferError
from ..shared.limits import MAX_MESSAGE_BYTES

HEARTBEAT_MILLISECONDS = 500
# Time for a last "cancel" to leave when the socket closes.
LINGER_MILLISECONDS = 200
REFUSED = "does not accept this client; it needs a key file that it allows"
FAULTS: dict[int, str] = {
    zmq.EVENT_CLOSED: "is not running, or cannot be reached",
    zmq.EVENT_DISCONNECTED: "stopped answering",
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: REFUSED,
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: REFUSED,
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: "did not let this client in; check who runs it, and the key file",
}


class Connection:
    """Messages go over one socket and heartbeats over a second, where no large message can hold them up.

    ZeroMQ's own thread answers heartbeats, so a backend whose Python is busy is not taken for frozen.
    """

    def __init__(self, address: str, password: str, key: Key | None, timeout: float) -> None:
        options: dict[int, int | bytes] = {
            zmq.LINGER: LINGER_MILLISECONDS,
            zmq.MAXMSGSIZE: MAX_MESSAGE_BYTES,
            # A new connection would find no jobs, and maybe another program on the port.
            zmq.RECONNECT_IVL: -1,
            # At a high-water mark, a DEALER blocks and the backend's ROUTER drops replies.
            zmq.SNDHWM: 0,
            zmq.RCVHWM: 0,
        }
        if password:
            options |= {zmq.PLAIN_USERNAME: b"blender", zmq.PLAIN_PASSWORD: password.encode()}
        elif key:
            options[zmq.CURVE_SERVERKEY] = key.server.encode()
            options |= {zmq.CURVE_PUBLICKEY: key.public.encode(), zmq.CURVE_SECRETKEY: key.secret.encode()}
        beating = {zmq.HEARTBEAT_IVL: HEARTBEAT_MILLISECONDS, zmq.HEARTBEAT_TIMEOUT: int(1000 * timeout)}
        self._fault = ""
        self._monitors: dict[zmq.Socket[bytes], zmq.Socket[bytes]] = {}
        try:
            self._socket = self._connect(address, options)
            self._connect(address, options | beating)
        except zmq.ZMQError as problem:
            self.close()
            raise TransferError(f"'{address}' is not a backend address such as tcp://127.0.0.1:5000") from problem

    def close(self) -> None:
        while self._monitors:
            socket, monitor = self._monitors.popitem()
            socket.disable_monitor()
            monitor.close(linger=0)
            socket.close()

    def send(self, frames: list[Any]) -> None:
        """ZeroMQ gets a copy. Lending it the arrays would start a Python thread, which Blender does not support."""
        with suppress(zmq.Again):  # The connection is gone, which `fault` tells.
            self._socket.send_multipart(frames, zmq.NOBLOCK)

    def receive(self, milliseconds: int) -> list[zmq.Frame] | None:
        return self._socket.recv_multipart(copy=False) if self._socket.poll(milliseconds) else None

    def fault(self) -> str:
        """Return what ended the connection, in words that follow "The backend", or nothing if it is open."""
        for monitor in self._monitors.values():
            if not self._fault and monitor.poll(0):
                self._fault = FAULTS[recv_monitor_message(monitor)["event"]]
        return self._fault

    def _connect(self, address: str, options: dict[int, Any]) -> "zmq.Socket[bytes]":
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        # The default name repeats with the file descriptor, perhaps before the last monitor has let go of it.
        self._monitors[socket] = socket.get_monitor_socket(sum(FAULTS), f"inproc://{uuid4()}")
        for option, value in options.items():
            socket.setsockopt(option, value)
        socket.connect(address)
        return socket
