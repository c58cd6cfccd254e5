"""The ZeroMQ server. One worker thread computes, so the socket always answers greetings and cancels."""

import logging
import os
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass
from queue import SimpleQueue
from typing import TextIO

import zmq

from blender_addon.link.wire import Message, WireError, pack, unpack
from dilo_backend.errors import DiloError, InputError
from dilo_backend.service.operations import Operations, field
from dilo_backend.transfer.pipeline import Transfer

# Clients that vanish never cancel, so the job that has been idle longest makes room.
MAX_JOBS = 16
REPLIES = "inproc://replies"
# Lets Ctrl-C through on Windows, where it does not interrupt a poll.
POLL_MILLISECONDS = 500

Report = Callable[[str], None]
Work = Callable[[Report], Message]


@dataclass
class Job:
    transfer: Transfer | None = None
    frames_done: int = 0
    cancelled: bool = False

    def check(self) -> None:
        if self.cancelled:
            raise DiloError("The transfer was cancelled")


class Server:
    def __init__(self, operations: Operations, host: str, port: int) -> None:
        self._operations = operations
        self._jobs: dict[tuple[bytes, int], Job] = {}
        self._queue: SimpleQueue[tuple[bytes, int, Work]] = SimpleQueue()
        self._context = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self._replies = self._context.socket(zmq.PULL)
        self._replies.bind(REPLIES)
        self._socket = self._context.socket(zmq.ROUTER)
        try:
            self._socket.bind(f"tcp://{host}:{port or '*'}")
        except zmq.ZMQError as problem:
            raise InputError(f"Cannot listen on {host}, port {port}: {zmq.strerror(problem.errno or 0)}") from problem
        self.address = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def run(self, until_closed: TextIO | None = None) -> None:
        threading.Thread(target=self._work, daemon=True).start()
        if until_closed:
            threading.Thread(target=_exit_at_end, args=[until_closed.fileno()], daemon=True).start()
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._replies, zmq.POLLIN)
        while True:
            ready = dict(poller.poll(POLL_MILLISECONDS))
            if self._replies in ready:
                self._socket.send_multipart(self._replies.recv_multipart(copy=False), copy=False)
            if self._socket in ready:
                client, *frames = self._socket.recv_multipart()
                self._receive(client, frames)

    def _receive(self, client: bytes, frames: list[bytes]) -> None:
        number = None
        try:
            request = unpack(frames)
            number = field(request, "id", int)
            answer = self._route(client, number, request)
        except (WireError, DiloError) as problem:
            answer = {"error": str(problem)}
        if callable(answer):
            assert number is not None
            self._queue.put((client, number, answer))
        else:
            self._socket.send_multipart([client, *pack(answer | {"id": number})])

    def _route(self, client: bytes, number: int, request: Message) -> Message | Work:
        """The reply itself, or the work that will give it."""
        match request.get("op"):
            case "hello":
                return self._operations.hello()
            case "models":
                return self._operations.models()
            case str(op) if op in self._operations.single:
                return lambda _: self._operations.single[op](request)
            case "bind":
                job = self._jobs[client, number] = Job()
                if len(self._jobs) > MAX_JOBS:
                    self._jobs.pop(next(iter(self._jobs))).cancelled = True
                return lambda report: self._bind(job, request, report)
            case "frames":
                key = client, field(request, "job", int)
                if key not in self._jobs:
                    raise InputError(f"The backend has no job {key[1]}; it was cancelled, or the backend restarted")
                job = self._jobs[key] = self._jobs.pop(key)
                return lambda _: self._frames(job, request)
            case "cancel":
                self._jobs.pop((client, field(request, "job", int)), Job()).cancelled = True
                return {}
            case unknown:
                raise InputError(f"The backend has no operation {unknown!r}")

    def _bind(self, job: Job, request: Message, report: Report) -> Message:
        def report_unless_cancelled(text: str) -> None:
            job.check()
            report(text)

        job.transfer = self._operations.bind(request, report_unless_cancelled)
        job.check()
        return asdict(job.transfer.report) | {"summary": str(job.transfer.report), "whole": job.transfer.whole}

    def _frames(self, job: Job, request: Message) -> Message:
        job.check()
        if job.transfer is None:
            raise InputError("The job's meshes could not be bound")
        reply = self._operations.frames(request, job.transfer)
        job.frames_done += len(reply["root"])
        return reply | {"done": job.frames_done}

    def _work(self) -> None:
        outlet = self._context.socket(zmq.PUSH)
        outlet.connect(REPLIES)
        while True:
            _perform(outlet, *self._queue.get())


def _perform(outlet: zmq.Socket[bytes], client: bytes, number: int, work: Work) -> None:
    def send(message: Message) -> None:
        outlet.send_multipart([client, *pack(message | {"id": number})])

    try:
        send(work(lambda text: send({"progress": text})))
    except DiloError as problem:
        send({"error": str(problem)})
    except Exception as problem:  # One bad request must not take the backend from the other clients.
        logging.exception("A request failed")
        send({"error": f"The backend failed: {problem!r}"})


def _exit_at_end(descriptor: int) -> None:
    while os.read(descriptor, 4096):
        pass
    os._exit(0)  # Nothing needs saving, and a running fit need not finish.
