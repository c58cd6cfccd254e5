"""A training step as one CUDA graph, so that its thousands of small kernels are launched at once."""

from collections.abc import Callable
from itertools import count

import torch
from torch import Tensor

# Libraries choose their kernels and allocate their workspaces in the first calls, which a capture does not allow.
WARM_UP_CALLS = 3


def captured(step: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """Return what runs `step`, on CUDA by replaying it. Each call, the first too, is one real step.

    The step must read nothing back and keep its shapes. What changes between steps must change in place, and the
    result is overwritten by the next call.
    """
    if device.type != "cuda":
        return step
    graph, stream, calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(), count()
    result = torch.empty(0)

    def replayed() -> Tensor:
        nonlocal result
        if (call := next(calls)) < WARM_UP_CALLS:
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                result = step()
            torch.cuda.current_stream().wait_stream(stream)
            return result
        if call == WARM_UP_CALLS:
            with torch.cuda.graph(graph, stream=stream):
                result = step()
        graph.replay()
        return result

    return replayed
