"""Work on two meshes at once. Their many small operations gain little from more threads each."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Found = TypeVar("Found")


def side_by_side(*jobs: Callable[[], Found]) -> Iterator[Found]:
    """The jobs' results. They share out PyTorch's threads; with too few, each runs when it is asked for."""
    threads = torch.get_num_threads()
    if threads < len(jobs):
        return (job() for job in jobs)

    @torch.no_grad()
    def run(job: Callable[[], Found]) -> Found:
        torch.get_num_threads()  # A new thread takes the process's number at its first use, and keeps its own after.
        torch.set_num_threads(threads // len(jobs))
        return job()

    try:
        with ThreadPoolExecutor(len(jobs)) as pool:
            return pool.map(run, jobs)
    finally:
        torch.set_num_threads(threads)
