"""Work on several meshes or chunks at once. Their many small operations gain little from more threads each."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager

import torch
from threadpoolctl import threadpool_limits

from dilo_backend.cuda import enter_context

# More jobs at once would mostly wait for the interpreter.
MAX_LANES = 4


def side_by_side[Found](*jobs: Callable[[], Found]) -> Iterator[Found]:
    """The jobs' results. They share out PyTorch's threads; with only one, each job runs when it is asked for."""
    threads = torch.get_num_threads()
    if (lanes := min(threads, len(jobs), MAX_LANES)) < 2:
        return (job() for job in jobs)

    def start() -> None:
        torch.get_num_threads()  # A new thread takes the process's number at its first use, and keeps its own after.
        torch.set_num_threads(threads // lanes)
        torch.set_grad_enabled(False)
        enter_context()

    with (
        using_threads(threads),  # The lanes' number also becomes the process's, until it is set again.
        threadpool_limits(threads // lanes, "blas"),  # SciPy's idle threads would spin on the lanes' cores.
        ThreadPoolExecutor(lanes, initializer=start) as pool,
    ):
        return iter(list(pool.map(lambda job: job(), jobs)))


def sparing_a_core() -> AbstractContextManager[None]:
    """For work beside Blender: a thread that has to share its core holds up all others at every operation."""
    return using_threads(max(torch.get_num_threads() - 1, 1))


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
