//! Kernel arguments as the metadata describes them to a runtime.

/// One entry of a kernel's argument list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Argument {
    /// Its name in the source; empty if it has none.
    pub name: String,
    /// Where it lies in the kernarg segment.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// What the runtime puts there.
    pub kind: ArgumentKind,
}

/// What the runtime passes for an argument.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ArgumentKind {
    /// The caller's bytes.
    #[default]
    Value,
    /// The address of global memory.
    GlobalBuffer,
    /// The address of workgroup memory whose size the caller chooses.
    DynamicLds {
        /// The alignment of that memory.
        align: u32,
    },
    /// Something that the runtime supplies by itself.
    Hidden(Hidden),
}

macro_rules! hidden {
    ($($variant:ident $name:literal $offset:literal $size:literal,)*) => {
        /// An argument that the runtime supplies, if the metadata lists it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Hidden { $(#[doc = $name] $variant,)* }

        impl Hidden {
            /// Every one, by rising offset.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
            const ROWS: &[(&str, u32, u32)] = &[$((concat!("hidden_", $name), $offset, $size),)*];
        }
    };
}

hidden! {
    BlockCountX "block_count_x" 0 4,
    BlockCountY "block_count_y" 4 4,
    BlockCountZ "block_count_z" 8 4,
    GroupSizeX "group_size_x" 12 2,
    GroupSizeY "group_size_y" 14 2,
    GroupSizeZ "group_size_z" 16 2,
    RemainderX "remainder_x" 18 2,
    RemainderY "remainder_y" 20 2,
    RemainderZ "remainder_z" 22 2,
    Padding "none" 24 8,
    GlobalOffsetX "global_offset_x" 40 8,
    GlobalOffsetY "global_offset_y" 48 8,
    GlobalOffsetZ "global_offset_z" 56 8,
    GridDims "grid_dims" 64 2,
    PrintfBuffer "printf_buffer" 72 8,
    HostcallBuffer "hostcall_buffer" 80 8,
    MultigridSync "multigrid_sync_arg" 88 8,
    Heap "heap_v1" 96 8,
    DefaultQueue "default_queue" 104 8,
    CompletionAction "completion_action" 112 8,
    DynamicLdsSize "dynamic_lds_size" 120 4,
    PrivateBase "private_base" 192 4,
    SharedBase "shared_base" 196 4,
    QueuePointer "queue_ptr" 200 8,
}

impl Hidden {
    /// The alignment of the block of hidden arguments, which follows the explicit ones.
    pub const BLOCK_ALIGN: u32 = 8;
    /// The size of that block.
    pub const BLOCK_SIZE: u32 = 256;

    /// Where it lies in the block.
    pub fn offset(self) -> u32 {
        Self::ROWS[self as usize].1
    }

    /// Its size in bytes.
    pub fn size(self) -> u32 {
        Self::ROWS[self as usize].2
    }

    /// Its entry in the argument list of a kernel whose block starts at `block`.
    pub fn argument(self, block: u32) -> Argument {
        let (offset, kind) = (block + self.offset(), ArgumentKind::Hidden(self));
        Argument { name: String::new(), offset, size: self.size(), kind }
    }
}

impl ArgumentKind {
    /// Its `.value_kind`.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Value => "by_value",
            Self::GlobalBuffer => "global_buffer",
            Self::DynamicLds { .. } => "dynamic_shared_pointer",
            Self::Hidden(hidden) => Hidden::ROWS[hidden as usize].0,
        }
    }

    /// Images, samplers, pipes and queues are handles, which the caller passes as values.
    pub(super) fn from_name(name: &str, align: u32) -> Self {
        let hidden = Hidden::ALL.iter().map(|&hidden| Self::Hidden(hidden));
        let mut known = [Self::GlobalBuffer, Self::DynamicLds { align }].into_iter().chain(hidden);
        let other =
            if name.starts_with("hidden_") { Self::Hidden(Hidden::Padding) } else { Self::Value };
        known.find(|kind| kind.name() == name).unwrap_or(other)
    }
}
