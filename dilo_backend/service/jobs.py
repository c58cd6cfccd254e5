"""The transfers that clients have bound and not yet cancelled."""

from dataclasses import asdict, dataclass

from blender_addon.shared.wire import Message
from dilo_backend.errors import DiloError, InputError
from dilo_backend.service.fields import survey_in
from dilo_backend.service.operations import Operations
from dilo_backend.service.source_bones import SourceBones
from dilo_backend.service.workers import Report
from dilo_backend.transfer.pipeline import Transfer

# Beyond this, a client's job that has been idle longest makes room. Other clients' jobs are left alone.
MAX_JOBS_EACH = 64


@dataclass
class Job:
    """`bind` and `frames` run on a worker's thread, while the server's may cancel."""

    operations: Operations
    transfer: Transfer | None = None
    bones: SourceBones | None = None
    frames_done: int = 0
    cancelled: bool = False

    def bind(self, request: Message, report: Report) -> Message:
        def report_unless_cancelled(text: str) -> None:
            self._check()
            report(text)

        self._check()
        self.bones = SourceBones(request, survey_in(request)) if "bones" in request else None
        self.transfer = self.operations.bind(request, report_unless_cancelled)
        self._check()
        return asdict(self.transfer.report) | {"summary": str(self.transfer.report), "whole": self.transfer.whole}

    def binding(self, request: Message) -> Message:
        return self.operations.binding(self._bound())

    def armature(self, request: Message) -> Message:
        return self.operations.armature(self._bound())

    def frames(self, request: Message) -> Message:
        reply = self.operations.frames(request, self._bound(), self.bones)
        self.frames_done += len(request["matrices" if self.bones else "vertices"])
        return reply | {"done": self.frames_done}

    def _bound(self) -> Transfer:
        self._check()
        if self.transfer is None:
            raise InputError("The job's meshes could not be bound")
        return self.transfer

    def _check(self) -> None:
        if self.cancelled:
            raise DiloError("The transfer was cancelled")


class Jobs:
    def __init__(self, operations: Operations) -> None:
        self._operations = operations
        self._jobs: dict[tuple[bytes, int], Job] = {}

    def __len__(self) -> int:
        return len(self._jobs)

    def owners(self) -> dict[bytes, int]:
        """Each client that has jobs, and the number of one."""
        return dict(self._jobs.keys())

    def open(self, client: bytes, number: int) -> Job:
        self.cancel(client, number)
        if len(numbers := self._numbers(client)) >= MAX_JOBS_EACH:
            self.cancel(client, numbers[0])
        return self._jobs.setdefault((client, number), Job(self._operations))

    def use(self, client: bytes, number: int) -> Job:
        if (client, number) not in self._jobs:
            raise InputError(f"The backend has no job {number}; it was cancelled, or the backend restarted")
        return self._jobs.setdefault((client, number), self._jobs.pop((client, number)))

    def cancel(self, client: bytes, number: int) -> None:
        if job := self._jobs.pop((client, number), None):
            job.cancelled = True

    def cancel_all(self, client: bytes) -> None:
        for number in self._numbers(client):
            self.cancel(client, number)

    def _numbers(self, client: bytes) -> list[int]:
        return [number for owner, number in self._jobs if owner == client]
