"""The wire format: a msgpack header, then each array's raw bytes as a ZeroMQ frame of its own."""

import math
from collections.abc import Sequence
from typing import Any

import msgpack
import numpy as np

from .limits import MAX_MESSAGE_BYTES

PROTOCOL = 1
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 47615
DEFAULT_ADDRESS = f"tcp://{DEFAULT_HOST}:{DEFAULT_PORT}"
# A backend on this machine answers within milliseconds, and a closed port at once.
PROBE_SECONDS = 2.0
FACE_MODEL = "face"
# What a character may be said to face along, or to have as up.
AXES = ("x", "-x", "y", "-y", "z", "-z")
# A mask fades in over this share of the way from its edge to its middle.
DEFAULT_SOFTNESS = 0.25
# A backend prints this and its address once it is ready.
READY = "DiLO backend listening on "
FLOAT, INTEGER = "<f4", "<i4"
ITEM_BYTES = 4
# Decoding can turn each byte of a header into an object of 60. This holds the names of thousands of shape keys.
MAX_HEADER_BYTES = 1_000_000
# msgpack 1.1 allocates a list by the length that it claims, and lists nest a thousand deep.
MAX_LIST_LENGTH = 10_000

Message = dict[str, Any]


class WireError(ValueError):
    """The frames are not a message of this protocol version, or the message cannot become frames."""


def pack(message: Message) -> list[Any]:
    """Return the ZeroMQ frames of a message whose values are arrays or anything that msgpack takes.

    An array that is contiguous and of the wire's type is not copied.
    """
    arrays = {name: value for name, value in message.items() if isinstance(value, np.ndarray)}
    types = {name: FLOAT if array.dtype.kind == "f" else INTEGER for name, array in arrays.items()}
    fields = {name: value for name, value in message.items() if name not in arrays}
    fields["arrays"] = [[name, types[name], array.shape] for name, array in arrays.items()]
    header = msgpack.packb(fields | {"protocol": PROTOCOL}, unicode_errors="replace")
    _check_size([len(header), *(ITEM_BYTES * array.size for array in arrays.values())])
    return [header, *(_converted(name, array, types[name]) for name, array in arrays.items())]


def unpack(frames: Sequence[Any]) -> Message:
    """Return the message in some ZeroMQ frames. Its arrays are views of them."""
    _check_size([memoryview(frame).nbytes for frame in frames])
    try:
        message = msgpack.unpackb(frames[0], max_array_len=MAX_LIST_LENGTH)
    except ValueError as problem:
        raise WireError("Malformed message: its header is not msgpack, or has too long a list") from problem
    if not isinstance(message, dict) or type(protocol := message.pop("protocol", None)) is not int:
        raise WireError("Malformed message: its header is not a map with a 'protocol' number")
    if protocol != PROTOCOL:
        raise WireError(
            f"The other side speaks protocol {protocol} and this side {PROTOCOL}; "
            "use an add-on and a backend of the same release"
        )
    entries = message.pop("arrays", [])
    if not isinstance(entries, list) or len(entries) != len(frames) - 1:
        raise WireError(f"Malformed message: 'arrays' must list its {len(frames) - 1} further frames")
    for entry, frame in zip(entries, frames[1:], strict=True):
        match entry:
            case [str(name), str(dtype), list(shape)] if dtype in (FLOAT, INTEGER) and name not in message:
                message[name] = _array(name, dtype, shape, frame)
            case _:
                raise WireError(f"Malformed message: each array needs a new name, {FLOAT} or {INTEGER}, and a shape")
    return message


def _check_size(frame_bytes: list[int]) -> None:
    for what, size, limit in (
        ("message's header", frame_bytes[0], MAX_HEADER_BYTES),
        ("message", sum(frame_bytes), MAX_MESSAGE_BYTES),
    ):
        if size > limit:
            raise WireError(f"The {what} takes {size:,} bytes, and the limit is {limit:,}")


def _converted(name: str, array: np.ndarray, dtype: str) -> np.ndarray:
    converted = np.asarray(array, dtype, order="C")
    # An index that wrapped around could pass for a valid one.
    if dtype == INTEGER and array.dtype != dtype and not np.array_equal(converted, array):
        raise WireError(f"'{name}' holds numbers that do not fit in 32 bits")
    return converted


def _array(name: str, dtype: str, shape: list[Any], frame: Any) -> np.ndarray:
    problem = WireError(f"Malformed message: the shape of {name!r} does not match its bytes")
    if not all(type(length) is int and length >= 0 for length in shape):
        raise problem
    try:
        array = np.frombuffer(frame, dtype).reshape(shape)
    except (ValueError, OverflowError) as cause:
        raise problem from cause
    # An empty array takes no bytes whatever its other lengths, but whoever reads it may allocate by them.
    if math.prod(filter(None, shape)) > MAX_MESSAGE_BYTES // ITEM_BYTES:
        raise problem
    # ZeroMQ leaves small frames at any offset of its own buffer, and compiled code expects aligned numbers.
    return array if array.flags.aligned else array.copy()
