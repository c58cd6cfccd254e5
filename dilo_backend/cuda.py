"""Whether CUDA can be used. PyTorch calls it available also on a card that its build has no kernels for."""

import logging
import warnings
from functools import cache

import torch


def cuda_usable() -> bool:
    return torch.cuda.is_available() and not cuda_fault()


@cache
def cuda_fault() -> str:
    """Return why the GPU that PyTorch sees cannot compute, or nothing. The first call logs it."""
    if not torch.cuda.is_available():
        return ""
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch's own warning fills a screen.
            torch.ones(1, device="cuda").item()
    except RuntimeError as problem:
        cause = str(problem).partition("\n")[0]
        logging.warning(fault := f"Using the CPU, since PyTorch {torch.__version__} cannot run on this GPU ({cause})")
        return fault
    return ""
