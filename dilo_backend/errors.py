"""Errors meant for users. Each message names the thing at fault and what to do about it."""


class DiloError(Exception):
    """The CLI, the server and the panel show these without a traceback."""


class InputError(DiloError):
    """A file, mesh, setting or request cannot be used as it is."""


class FitError(DiloError):
    """The meshes are valid, but cannot be matched well enough for a usable result."""
