"""The wire format: a msgpack header, then each array's raw bytes as a ZeroMQ frame of its own."""

from collections.abc import Sequence
from typing import Any

import msgpack
import numpy as np

PROTOCOL = 1
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 47615
FACE_MODEL = "face"
# A mask fades in over this share of the way from its edge to its middle.
DEFAULT_SOFTNESS = 0.25
# A backend prints this and its address once it is ready.
READY = "DiLO backend listening on "
FLOAT, INTEGER = "<f4", "<i4"

Message = dict[str, Any]


class WireError(ValueError):
    """The frames are not a message of this protocol version."""


def pack(message: Message) -> list[Any]:
    """The frames for a message whose values are arrays or anything that msgpack takes."""
    arrays = {
        name: np.ascontiguousarray(value, FLOAT if value.dtype.kind == "f" else INTEGER)
        for name, value in message.items()
        if isinstance(value, np.ndarray)
    }
    header = {name: value for name, value in message.items() if name not in arrays}
    header["arrays"] = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    return [msgpack.packb(header | {"protocol": PROTOCOL}), *arrays.values()]


def unpack(frames: Sequence[bytes]) -> Message:
    try:
        message = dict(msgpack.unpackb(frames[0]))
        protocol = message.pop("protocol")
        if protocol == PROTOCOL:
            for (name, dtype, shape), buffer in zip(message.pop("arrays", []), frames[1:], strict=True):
                if dtype not in (FLOAT, INTEGER):
                    raise ValueError(f"array '{name}' is neither {FLOAT} nor {INTEGER}")
                message[name] = np.frombuffer(buffer, dtype).reshape(shape)
            return message
    except (ValueError, TypeError, LookupError) as problem:
        raise WireError(f"Malformed message: {problem!r}") from problem
    raise WireError(
        f"The other side speaks protocol {protocol} and this side {PROTOCOL}; "
        "use an add-on and a backend of the same release"
    )
