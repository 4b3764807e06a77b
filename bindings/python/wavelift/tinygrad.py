"""Importing this makes tinygrad's AMD backend compile with wavelift.

It also adds the interface SIM, which is wavelift's simulator: `DEV=SIM+AMD::gfx942` needs no GPU.
"""

import struct
import time
from typing import Any, NamedTuple

from tinygrad import device
from tinygrad.helpers import DEV, Target
from tinygrad.renderer import llvmir
from tinygrad.runtime import ops_amd
from tinygrad.runtime.support import compiler_llvm

import wavelift

if any(name.partition(":")[0] == "AMD" for name in device.Device._opened_devices):
    raise ImportError("import wavelift.tinygrad before tinygrad first uses its AMD device")


class Compiler(device.Compiler):
    """Takes the place of LLVM. It has no key, so tinygrad keeps no disk cache for it."""

    def __init__(self, arch: str) -> None:
        super().__init__(cachekey=None)
        self.arch = arch

    def compile(self, src: str) -> bytes:
        try:
            return wavelift.compile(src, self.arch).bytes
        except wavelift.Error as error:
            raise device.CompileError(str(error)) from error

    def disassemble(self, lib: bytes) -> None:
        print(wavelift.disassemble(lib))


class AMDLLVMRenderer(llvmir.AMDLLVMRenderer):
    """tinygrad's own, under the name that `DEV=AMD:LLVM` looks for.

    Renderers are pickled by class, so this one makes tinygrad's worker processes import us too.
    """


class View(NamedTuple):
    """Simulated memory, from some way into a buffer."""

    buffer: wavelift.Buffer
    offset: int = 0


class SimulatedAllocator(device.Allocator["SimulatedDevice"]):
    def _alloc(self, size: int, options: device.BufferSpec) -> View:
        try:
            return View(self.dev.simulator.zeroed(size))
        except wavelift.Error as error:
            raise MemoryError(str(error)) from error

    def _offset(self, buf: View, size: int, offset: int) -> View:
        return View(buf.buffer, buf.offset + offset)

    def _copyin(self, dest: View, src: memoryview) -> None:
        dest.buffer.write(src, dest.offset)

    def _copyout(self, dest: memoryview, src: View) -> None:
        src.buffer.read_into(dest, src.offset)


class SimulatedProgram(device.Program["SimulatedDevice"]):
    def __init__(self, dev: "SimulatedDevice", obj: device.TinyELF) -> None:
        self.kernel = dev.simulator.load(obj.lib).kernel(obj.name)
        self.types = [dtype for _, _, dtype, _ in obj.signature]

    def __call__(
        self,
        *bufs: View,
        global_size: tuple[int, ...] = (1, 1, 1),
        local_size: tuple[int, ...] | None = None,
        vals: tuple[int, ...] = (),
        wait: bool = False,
        **_: Any,
    ) -> float | None:
        pointers = (struct.pack("<Q", view.buffer.address + view.offset) for view in bufs)
        typed = zip(self.types[len(bufs) :], vals, strict=True)
        numbers = (struct.pack(f"<{dtype.fmt}", value) for dtype, value in typed)
        start = time.perf_counter()
        self.kernel(*pointers, *numbers, grid=global_size, block=local_size or 1)
        return time.perf_counter() - start if wait else None


class SimulatedDevice(device.Compiled):
    def __init__(self, name: str, target: Target) -> None:
        self.simulator = wavelift.Device(f"sim:{target.arch}")
        allocator, arch = SimulatedAllocator(self), self.simulator.target
        super().__init__(name, allocator, [AMDLLVMRenderer], SimulatedProgram, arch=arch)


class AMDDevice(ops_amd.AMDDevice):
    """tinygrad's own, but for the simulator and the choice of renderer."""

    def __new__(cls, name: str = "") -> Any:
        target = DEV.target("AMD")
        if target.interface.upper() == "SIM":
            return SimulatedDevice(name, target)
        return super().__new__(cls)

    def __init__(self, name: str = "") -> None:
        super().__init__(name)
        others = [other for other in self.renderers if other is not llvmir.AMDLLVMRenderer]
        self.renderers: list[Any] = [AMDLLVMRenderer, *others]


vars(compiler_llvm)["AMDLLVMCompiler"] = Compiler
vars(ops_amd)["AMDDevice"] = AMDDevice
# tinygrad remembers each device's class, even from a failed attempt to open it.
device.Device.get_class.cache_clear()
