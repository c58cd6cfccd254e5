"""A stand-in for a full disk."""

import resource
from contextlib import contextmanager


@contextmanager
def files_of_at_most(size):
    """Writing beyond this many bytes of any file fails."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
