import builtins
from collections.abc import Sequence
from typing import Any, Final, TypeAlias, final

# Anything with the buffer protocol. NumPy's types declare it only from Python 3.12.
_Array: TypeAlias = Any

VERSION: Final[str]

class Error(Exception):
    message: str
    function: str | None
    line: int | None
    column: int | None
    help: str | None

@final
class Statistics:
    name: Final[str]
    instructions: Final[int]
    code_bytes: Final[int]
    sgprs: Final[int]
    vgprs: Final[int]
    agprs: Final[int]
    sgpr_spills: Final[int]
    vgpr_spills: Final[int]
    lds_bytes: Final[int]
    scratch_bytes: Final[int]
    occupancy: Final[int]

@final
class CodeObject:
    bytes: Final[builtins.bytes]
    kernels: Final[list[Statistics]]
    assembly: Final[str]
    ir: Final[str]
    def __bytes__(self) -> builtins.bytes: ...

def compile(
    text: str,
    target: str,
    *,
    wave_size: int | None = None,
    max_vgprs: int | None = None,
    max_sgprs: int | None = None,
    min_waves: int | None = None,
    flush_denormals: bool | None = None,
    debug_info: str | None = None,
) -> CodeObject: ...
def disassemble(code: bytes) -> str: ...

@final
class Buffer:
    address: Final[int]
    def write(self, array: _Array, offset: int = 0) -> None: ...
    def read_into(self, array: _Array, offset: int = 0) -> None: ...
    def __len__(self) -> int: ...

@final
class Lds:
    def __new__(cls, size: int) -> Lds: ...

@final
class Counts:
    waves: Final[int]
    instructions: Final[int]
    cycles: Final[int]

@final
class Kernel:
    def __call__(
        self,
        *arguments: Buffer | Lds | bytes | _Array,
        grid: int | Sequence[int] | None = None,
        block: int | Sequence[int] | None = None,
        dynamic_lds: int = 0,
    ) -> Counts: ...

@final
class Module:
    kernel_names: Final[list[str]]
    def kernel(self, name: str) -> Kernel: ...

@final
class Device:
    target: Final[str]
    def __new__(cls, name: str = "sim") -> Device: ...
    def load(self, code: CodeObject | bytes) -> Module: ...
    def zeroed(self, size: int) -> Buffer: ...
    def upload(self, array: _Array) -> Buffer: ...
