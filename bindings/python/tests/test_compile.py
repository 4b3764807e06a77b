import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import wavelift

ADD = (Path(__file__).parents[3] / "examples/vector_add.wlir").read_text()


def test_a_code_object_comes_with_statistics_and_listings():
    code = wavelift.compile(ADD, "gfx1100")
    assert code.bytes.startswith(b"\x7fELF") and bytes(code) == code.bytes
    [kernel] = code.kernels
    assert (kernel.name, kernel.occupancy, kernel.scratch_bytes) == ("vector_add", 16, 0)
    assert "vgprs" in dir(kernel) and f"vgprs={kernel.vgprs}" in repr(kernel)
    assert not hasattr(kernel, "registers")
    assert "v_add_f32" in code.assembly and "fadd" in code.ir
    assert "v_add_f32" in wavelift.disassemble(code.bytes)


def test_the_stub_names_real_statistics():
    stub = Path(wavelift.__file__).with_name("_native.pyi").read_text()
    fields = stub.split("class Statistics:\n")[1].split("\n\n")[0].splitlines()
    kernel = wavelift.compile(ADD, "gfx942").kernels[0]
    assert len(fields) > 5 and all(hasattr(kernel, line.split(":")[0].strip()) for line in fields)


def test_llvm_ir_is_read_too():
    text = """define amdgpu_kernel void @one(ptr addrspace(1) %out) {
      store i32 1, ptr addrspace(1) %out
      ret void
    }"""
    assert "global_store_dword" in wavelift.compile(text, "gfx942").assembly


def test_text_as_people_save_it():
    saved = "\ufeff" + ADD.replace("\n", "\r\n")
    assert wavelift.compile(saved, "GFX1100").bytes == wavelift.compile(ADD, "gfx1100").bytes


def test_options_reach_the_compiler():
    code = wavelift.compile(ADD, "gfx1100", wave_size=64, flush_denormals=True, debug_info="a.wlir")
    assert ".amdhsa_wavefront_size32 0" in code.assembly
    keeps_denormals = ".amdhsa_float_denorm_mode_32 3"
    assert keeps_denormals in wavelift.compile(ADD, "gfx1100").assembly
    assert keeps_denormals not in code.assembly
    assert b"a.wlir" in code.bytes


def test_errors_are_located():
    with pytest.raises(wavelift.Error, match=r"line 2: .*frobnicate") as caught:
        wavelift.compile("kernel %k() {\n    x = frobnicate\n}", "gfx1100")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.line, error.column) == (2, 9)
    assert error.__notes__ == ["    x = frobnicate", "        ^"]

    with pytest.raises(wavelift.Error, match="unknown target") as caught:
        wavelift.compile(ADD, "gfx1109")
    assert caught.value.line is None and "nearest" in caught.value.help


def test_threads_get_the_same_bytes():
    targets = ["gfx1100", "gfx942", "gfx1201"] * 4
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda target: wavelift.compile(ADD, target).bytes, targets))
    assert found == [wavelift.compile(ADD, target).bytes for target in targets]


def test_other_threads_run_during_a_compile():
    # With so long a switch interval, only a call that releases the GIL lets the other thread run.
    go, ran = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: go.wait() and ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        assert any(wavelift.compile(ADD, "gfx1100") and ran.is_set() for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()
