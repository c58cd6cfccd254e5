"""The threads that compute. One client's requests run in order, and different clients' side by side."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from queue import SimpleQueue

import zmq

from blender_addon.shared.wire import Message, WireError, pack
from dilo_backend.cuda import enter_context
from dilo_backend.errors import DiloError, InputError

# Each thread may use every core, and hold a fit's memory. Further clients wait their turn.
THREADS = 4
# Bounds what a client can make the backend hold, far above the few requests that keep it busy.
MAX_WAITING = 256
# An error may quote the request, and must itself fit in a header.
MAX_ERROR_LENGTH = 2000
REPLIES = "inproc://replies"
INTERIM, FINAL = b"interim", b"final"

Report = Callable[[str], None]
Work = Callable[[Report], Message]


class Workers:
    """For use by the server's thread, which calls `take` whenever `replies` is readable."""

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]]) -> None:
        self._context = context
        self.replies = context.socket(zmq.PULL)
        self.replies.bind(REPLIES)
        self._queues: list[SimpleQueue[tuple[bytes, int, Work]]] = [SimpleQueue() for _ in range(THREADS)]
        self._waiting: Counter[bytes] = Counter()
        self._thread_of: dict[bytes, int] = {}
        self._gone: set[bytes] = set()
        for queue in self._queues:
            threading.Thread(target=self._work, args=[queue], daemon=True).start()

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def submit(self, client: bytes, number: int, work: Work) -> None:
        if self._waiting[client] >= MAX_WAITING:
            raise InputError(f"{MAX_WAITING} requests are waiting already; wait for their replies first")
        # The first of the least busy threads, so that a lone client stays with one thread's memory.
        thread = self._thread_of.setdefault(client, min(range(THREADS), key=list(self._thread_of.values()).count))
        self._waiting[client] += 1
        self._queues[thread].put((client, number, lambda report: {} if client in self._gone else work(report)))

    def abandon(self, client: bytes) -> None:
        """Skip the waiting requests of a client that is gone."""
        if client in self._waiting:
            self._gone.add(client)

    def take(self) -> tuple[bytes, list[zmq.Frame]]:
        """Return the next reply's client and frames."""
        client, stage = self.replies.recv(), self.replies.recv()
        if stage == FINAL:
            self._waiting[client] -= 1
            if not self._waiting[client]:
                del self._waiting[client], self._thread_of[client]
                self._gone.discard(client)
        return client, self.replies.recv_multipart(copy=False)

    def _work(self, queue: SimpleQueue[tuple[bytes, int, Work]]) -> None:
        outlet = self._context.socket(zmq.PUSH)
        outlet.connect(REPLIES)
        enter_context()
        while True:
            _perform(outlet, *queue.get())


def _perform(outlet: zmq.Socket[bytes], client: bytes, number: int, work: Work) -> None:
    def send(stage: bytes, message: Message) -> None:
        outlet.send_multipart([client, stage, *pack(message | {"id": number})], copy=False)

    try:
        send(FINAL, work(lambda text: send(INTERIM, {"progress": text})))
    except Exception as problem:  # One bad request must not take the backend from the other clients.
        send(FINAL, refusal(problem))


def refusal(problem: Exception) -> Message:
    """Return the error reply for the exception that is being handled."""
    if isinstance(problem, DiloError | WireError):
        text = str(problem)
    elif isinstance(problem, MemoryError):
        text = "The backend ran out of memory; use a smaller mesh"
    else:
        logging.exception("A request failed")
        text = f"The backend failed: {problem!r}"
    return {"error": text[:MAX_ERROR_LENGTH].replace("\n", " ")}
