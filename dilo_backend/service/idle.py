"""An idle backend hands its spare memory back, since Blender shares the machine and the graphics card."""

import ctypes
import platform

import torch


def release_memory() -> None:
    torch.cuda.empty_cache()
    # glibc keeps what each thread has freed for that thread, which adds up to hundreds of megabytes.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
