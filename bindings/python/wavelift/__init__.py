"""A fast compiler from SSA IR to AMDGPU code objects, with no LLVM."""

from wavelift._native import (
    VERSION,
    Buffer,
    CodeObject,
    Counts,
    Device,
    Error,
    Kernel,
    Lds,
    Module,
    Statistics,
    compile,
    disassemble,
)

__all__ = [
    "VERSION",
    "Buffer",
    "CodeObject",
    "Counts",
    "Device",
    "Error",
    "Kernel",
    "Lds",
    "Module",
    "Statistics",
    "compile",
    "disassemble",
]
