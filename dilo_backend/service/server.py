"""The ZeroMQ server. Other threads compute, so the socket always answers greetings and cancels."""

import time
from functools import partial
from typing import Any

import zmq

from blender_addon.shared.limits import MAX_MESSAGE_BYTES
from blender_addon.shared.wire import Message, pack, unpack
from dilo_backend.cuda import cuda_fault
from dilo_backend.errors import InputError
from dilo_backend.service.authentication import Authenticator
from dilo_backend.service.fields import field
from dilo_backend.service.idle import release_memory
from dilo_backend.service.jobs import Jobs
from dilo_backend.service.operations import Operations
from dilo_backend.service.workers import Work, Workers, refusal

# How soon a vanished client's jobs are freed. Waking also lets Ctrl-C through on Windows.
SWEEP_SECONDS = 0.5


class Server:
    def __init__(self, operations: Operations, authenticator: Authenticator, port: int) -> None:
        self._operations, self._authenticator = operations, authenticator
        self._jobs = Jobs(operations)
        context = zmq.Context()
        context.setsockopt(zmq.LINGER, 0)
        self._socket = context.socket(zmq.ROUTER)
        # ZeroMQ drops a client that announces a larger frame, before it allocates any of it.
        self._socket.maxmsgsize = MAX_MESSAGE_BYTES
        # Sending to a client that is gone is then an error, which is a ROUTER's only way to tell.
        self._socket.router_mandatory = True
        self._zap = authenticator.guard(self._socket)
        try:
            self._socket.bind(f"tcp://{authenticator.host}:{port or '*'}")
        except zmq.ZMQError as problem:
            cause = zmq.strerror(problem.errno or 0)
            raise InputError(f"Cannot listen on {authenticator.host}, port {port}: {cause}") from problem
        self.address = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._workers = Workers(context)

    def run(self) -> None:
        handlers = {
            self._workers.replies: lambda: self._send(*self._workers.take()),
            self._zap: lambda: self._authenticator.answer(self._zap),
            self._socket: self._receive,
        }
        poller = zmq.Poller()
        for socket in handlers:
            poller.register(socket, zmq.POLLIN)
        swept, used = time.monotonic(), False
        while True:
            ready = poller.poll(int(1000 * SWEEP_SECONDS))
            for socket, _ in ready:
                handlers[socket]()
                used = True
            if used and not (ready or self._jobs or self._workers.busy):
                release_memory()
                used = False
            if time.monotonic() > swept + SWEEP_SECONDS:
                swept = time.monotonic()
                for client, job in self._jobs.owners().items():
                    self._send(client, pack({"id": job, "progress": None}))

    def _send(self, client: bytes, frames: list[Any]) -> None:
        try:
            self._socket.send_multipart([client, *frames], zmq.NOBLOCK, copy=False)
        except zmq.ZMQError:  # The client is gone, or has left a thousand replies unread.
            self._jobs.cancel_all(client)
            self._workers.abandon(client)

    def _receive(self) -> None:
        try:
            client = self._socket.recv(zmq.NOBLOCK)
        except zmq.Again:  # Sending since the poll has shown that the message's client is gone.
            return
        frames, number = self._socket.recv_multipart(copy=False), None
        try:
            request = unpack(frames)
            number = field(request, "id", int)
            answer = self._route(client, number, request)
            if callable(answer):
                return self._workers.submit(client, number, answer)
        except Exception as problem:
            answer = refusal(problem)
        self._send(client, pack(answer | {"id": number}))

    def _route(self, client: bytes, number: int, request: Message) -> Message | Work:
        """Return the reply to a request, or the work that will compute it."""
        match field(request, "op", str):
            case "hello":
                return self._operations.hello() | {"jobs": len(self._jobs), "warning": cuda_fault()}
            case "models":
                return self._operations.models()
            case op if op in self._operations.single:
                return lambda _: self._operations.single[op](request)
            case "bind":
                return partial(self._jobs.open(client, number).bind, request)
            case "frames" | "binding" | "armature" as op:
                job = self._jobs.use(client, field(request, "job", int))
                return lambda _: getattr(job, op)(request)
            case "cancel":
                self._jobs.cancel(client, field(request, "job", int))
                return {}
            case unknown:
                raise InputError(f"The backend has no operation {unknown!r}")
