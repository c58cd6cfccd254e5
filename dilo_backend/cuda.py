"""Whether CUDA can be used. PyTorch calls it available also on a card that its build has no kernels for."""

import logging
import warnings
from functools import cache

import torch


def cuda_usable() -> bool:
    return torch.cuda.is_available() and not cuda_fault()


def enter_context() -> None:
    """Make CUDA's context current in a new thread. cuBLAS does not, and PyTorch warns if that comes first."""
    if cuda_usable():
        torch.cuda.synchronize()


@cache
def cuda_fault() -> str:
    """Return why the GPU that PyTorch sees cannot compute, or nothing. The first call logs it."""
    if not torch.cuda.is_available():
        return ""
    try:
        # PyTorch's own warning fills a screen.
        with warnings.catch_warnings(action="ignore"), torch.inference_mode(False), torch.enable_grad():
            # Gradients have a thread of their own, which gets its context from its first kernel: see `enter_context`.
            probe = torch.ones(1, device="cuda", requires_grad=True)
            torch.autograd.grad(probe.square(), probe)[0].item()
    except RuntimeError as problem:
        cause = str(problem).partition("\n")[0]
        logging.warning(fault := f"Using the CPU, since PyTorch {torch.__version__} cannot run on this GPU ({cause})")
        return fault
    return ""
