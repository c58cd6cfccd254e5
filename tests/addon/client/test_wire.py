import tracemalloc

import msgpack
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from blender_addon.shared.wire import FLOAT, INTEGER, PROTOCOL, WireError, pack, unpack

seeded = settings(max_examples=100, derandomize=True, database=None, deadline=None)

NAMES = st.text(max_size=8).filter(lambda name: name not in ("protocol", "arrays"))
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary()
PLAIN = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5)
SHAPES = hnp.array_shapes(min_dims=0, min_side=0, max_side=3)
ARRAYS = hnp.arrays(st.sampled_from(["<f4", ">f4", "<f2", "<i4", ">i4", "u2", "?"]), SHAPES)
MESSAGES = st.dictionaries(NAMES, PLAIN | ARRAYS | ARRAYS.map(np.transpose), max_size=4)


def sent(message):
    return [frame if isinstance(frame, bytes) else frame.tobytes("A") for frame in pack(message)]


def check_is_a_message_or_refused(frames):
    try:
        message = unpack(frames)
    except WireError as problem:
        assert "\n" not in str(problem)
    else:
        arrays = [value for value in message.values() if isinstance(value, np.ndarray)]
        assert [array.tobytes() for array in arrays] == frames[1:]
        assert all(array.dtype.str in (FLOAT, INTEGER) for array in arrays)


@seeded
@given(MESSAGES)
def test_a_message_arrives_as_it_was_sent(message):
    arrived = unpack(sent(message))
    np.testing.assert_equal(arrived, message)
    assert all(arrived[name].shape == value.shape for name, value in message.items() if isinstance(value, np.ndarray))


@seeded
@given(MESSAGES, st.data())
def test_damaged_bytes_are_a_message_or_refused(message, data):
    frames = sent(message)
    index = data.draw(st.integers(0, len(frames) - 1))
    start = data.draw(st.integers(0, len(frames[index])))
    end = data.draw(st.integers(start, len(frames[index])))
    frames[index] = frames[index][:start] + data.draw(st.binary(max_size=4)) + frames[index][end:]
    check_is_a_message_or_refused(frames)


@seeded
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "a\nb", "id", 1]),
            st.sampled_from([FLOAT, INTEGER, "O", None]),
            st.lists(st.integers(-1, 3) | SCALARS, max_size=3) | SCALARS,
        ),
        max_size=2,
    ),
    st.sampled_from([0, 3, 4, 8]),
)
@example([("a", FLOAT, [1]), ("a", FLOAT, [1])], 4)
def test_any_description_of_arrays_is_a_message_or_refused(entries, length):
    header = msgpack.packb({"protocol": PROTOCOL, "id": 1, "arrays": entries})
    check_is_a_message_or_refused([header, *[bytes(length)] * len(entries)])


@pytest.mark.parametrize("shape", [[-1], [0, 2**40], [0, 2**64 - 1], [0] * 100])
def test_an_empty_frame_cannot_claim_just_any_shape(shape):
    with pytest.raises(WireError, match="shape of 'a'"):
        unpack([msgpack.packb({"protocol": PROTOCOL, "arrays": [["a", FLOAT, shape]]}), b""])


def test_lists_that_claim_to_be_long_allocate_little():
    header = (b"\xdd" + (900_000).to_bytes(4, "big")) * 100
    tracemalloc.start()
    with pytest.raises(WireError, match="too long a list"):
        unpack([header.ljust(900_000)])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000_000


def test_an_index_does_not_wrap_around():
    with pytest.raises(WireError, match="'faces' holds numbers that do not fit"):
        pack({"faces": np.array([0, 1, 2**32 + 2])})


def test_arrays_are_copied_only_to_align_them():
    vertices = np.arange(12, dtype=np.float32).reshape(4, 3)
    header, frame = pack({"vertices": vertices})
    assert np.shares_memory(unpack([header, frame])["vertices"], vertices)
    shifted = unpack([header, memoryview(b"\0" + vertices.tobytes())[1:]])["vertices"]
    assert shifted.flags.aligned and np.array_equal(shifted, vertices)
