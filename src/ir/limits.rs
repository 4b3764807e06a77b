//! How large a module may be. Each limit is far above what real kernels need.

/// Bytes of `.wlir` text.
pub const TEXT_BYTES: usize = 256 << 20;
/// Instructions, parameters and constants in one function.
pub const VALUES: usize = 1 << 22;
/// Operands of the instructions of one function that have more than three.
pub const OPERANDS: usize = 1 << 24;
/// Blocks in one function.
pub const BLOCKS: usize = 1 << 20;
/// Parameters of a function, and results of a function.
pub const PARAMETERS: usize = 1 << 12;
/// Work-items in a workgroup.
pub const WORKGROUP: u32 = 1024;
/// Bytes in all the stack slots of one function, and in an argument passed by reference.
pub const STACK_BYTES: u64 = 1 << 24;
/// Bytes in one global.
pub const GLOBAL_BYTES: u64 = 1 << 30;
/// The base-2 logarithm of an alignment.
pub const ALIGN: u8 = 16;
