import ctypes
from pathlib import Path

import numpy as np
import pytest

import wavelift

ADD = (Path(__file__).parents[3] / "examples/vector_add.wlir").read_text()


def load(text, device=None):
    device = device or wavelift.Device()
    module = device.load(wavelift.compile(text, device.target))
    return module.kernel(module.kernel_names[0])


def floats(count):
    return np.arange(count, dtype=np.float32)


@pytest.mark.parametrize(("name", "waves"), [("sim", 4), ("sim:gfx1201", 4), ("sim:gfx942", 2)])
def test_arrays_go_there_and_back(name, waves):
    total, a, b = np.zeros((10, 10), np.float32), floats(100), floats(100) * 2
    a.flags.writeable = False
    counts = load(ADD, wavelift.Device(name))(total, a, b, np.int32(100), grid=2)
    assert (total.ravel() == a + b).all()
    assert counts.waves == waves and counts.cycles > counts.instructions > 0


def test_arrays_that_overlap_share_memory():
    add, data = load(ADD), floats(8)
    add(data, data, data, np.int32(8))
    assert (data == floats(8) * 2).all()
    add(data[4:], data[:4], data, ctypes.c_int32(4), grid=(1, 1), block=[64])
    assert data.tolist() == [0, 2, 4, 6, 0, 4, 8, 12]
    add(data[:0], data[:0], data, np.int32(0))


def test_buffers_stay_on_the_device():
    device = wavelift.Device()
    add, total, step = load(ADD, device), device.zeroed(16), device.upload(floats(4))
    for _ in range(3):
        add(total, total, step, np.int32(4))
    total.write(np.array([-1], np.float32), offset=4)
    found = np.empty(3, np.float32)
    total.read_into(found, offset=4)
    assert found.tolist() == [-1, 6, 9] and len(total) == 16
    with pytest.raises(wavelift.Error, match="do not fit"):
        total.read_into(found, offset=8)
    with pytest.raises(ValueError, match="read-only"):
        total.read_into(b"1234")
    with pytest.raises(wavelift.Error, match="another device"):
        load(ADD)(total, total, step, np.int32(4))


def test_workgroup_memory_is_passed_by_size():
    kernel = load("""kernel %swap(out: ptr.global, tile: ptr.workgroup) {
        i = workitem_id.x
        store i, tile[i]
        other = bxor i, 1
        x = load.i32 tile[other] volatile
        store x, out[i]
        return
    }""")
    out = np.zeros(4, np.int32)
    kernel(out, wavelift.Lds(16), block=4)
    assert out.tolist() == [1, 0, 3, 2]
    with pytest.raises(TypeError, match="`block` must be given"):
        kernel(out, wavelift.Lds(16))


@pytest.mark.parametrize(
    ("position", "argument", "kind", "cause"),
    [
        (3, 4, TypeError, r"typed number.*not `int`\nin argument 4"),
        (3, np.int64(4), wavelift.Error, "must have 4 bytes, not 8"),
        (3, floats(1), wavelift.Error, "not a buffer"),
        (1, [1.0], TypeError, "not `list`"),
        (1, floats(8)[::2], ValueError, "not contiguous"),
        (1, floats(4).reshape(2, 2).T, ValueError, "not contiguous"),
        (1, floats(4).astype(">f4"), ValueError, "little-endian"),
        (1, np.array([None] * 4), ValueError, "little-endian numbers"),
        (1, floats(3), wavelift.Error, "outside a buffer"),
    ],
)
def test_bad_arguments_are_refused_and_change_nothing(position, argument, kind, cause):
    arguments = [np.zeros(4, np.float32), floats(4), floats(4), np.int32(4)]
    arguments[position] = argument
    with pytest.raises(kind, match=cause):
        load(ADD)(*arguments)
    assert not arguments[0].any()


def test_bad_launches_are_refused():
    add, data = load(ADD), floats(4)
    with pytest.raises(wavelift.Error, match="takes 4 arguments, not 1"):
        add(data)
    with pytest.raises(wavelift.Error, match="workgroup must be"):
        add(data, data, data, np.int32(4), block=32)
    with pytest.raises(ValueError, match="one to three"):
        add(data, data, data, np.int32(4), grid=(1, 1, 1, 1))
    with pytest.raises(wavelift.Error, match="no device"):
        wavelift.Device("cuda")
    with pytest.raises(wavelift.Error, match="not an AMDGPU code object"):
        wavelift.Device().load(b"nonsense")
