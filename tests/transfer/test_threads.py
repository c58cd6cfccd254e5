"""Work that is shared out among threads."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from dilo_backend.threads import side_by_side
from dilo_backend.transfer.pipeline import transfer
from scripts.benchmark.error import pose_error


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_jobs_run_at_once_on_a_thread_each_and_the_caller_keeps_its_own(two_threads):
    meeting = threading.Barrier(2, timeout=30)

    def job():
        meeting.wait()
        return torch.get_num_threads(), torch.is_grad_enabled()

    assert list(side_by_side(job, job)) == [(1, False)] * 2
    assert torch.get_num_threads() == 2


def test_two_threads_give_the_result_of_one(walker, still, walked, body_model, two_threads):
    laps = transfer(replace(walker, vertices=np.tile(walker.vertices, (4, 1, 1))), still, body_model).vertices
    assert max(pose_error(lap, walked.vertices) for lap in np.split(laps, 4)) < 0.001
