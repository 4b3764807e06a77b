//! A module, and what is declared about its functions and variables.

use cranelift_entity::PrimaryMap;

use super::{AddressSpace, FuncRef, Function, Global};

/// Where an instruction came from: a line of the input text, or a number that the builder gave
/// out. 0 is nowhere. [`Module::origins`] may map it to a place in the user's own source.
pub type Location = u32;

/// Kernels, with the functions and variables that they use.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub functions: PrimaryMap<FuncRef, Function>,
    pub globals: PrimaryMap<Global, GlobalData>,
    /// The wave size that the code is written for.
    pub wave_size: Option<u32>,
    /// The code object version that the code is written for: 5 or 6.
    pub code_object_version: Option<u32>,
    /// The paths that [`Origin::file`] counts.
    pub files: Vec<String>,
    /// Sorted by location.
    pub origins: Vec<(Location, Origin)>,
    /// Emptied functions, whose memory is used again.
    spare: Vec<Function>,
}

impl Module {
    /// Empties it and keeps its memory.
    pub fn clear(&mut self) {
        self.spare.extend(self.functions.values_mut().rev().map(std::mem::take));
        self.functions.clear();
        self.globals.clear();
        self.files.clear();
        self.origins.clear();
        (self.wave_size, self.code_object_version) = (None, None);
    }

    /// Adds a function with no blocks.
    pub fn declare_function(&mut self, name: &str, kind: FunctionKind) -> FuncRef {
        let mut function = self.spare.pop().unwrap_or_default();
        function.clear();
        function.name.push_str(name);
        function.attributes.kind = kind;
        self.functions.push(function)
    }

    /// The place in the user's source that a location stands for.
    pub fn origin(&self, location: Location) -> Option<Origin> {
        let index = self.origins.binary_search_by_key(&location, |entry| entry.0).ok()?;
        Some(self.origins[index].1)
    }
}

/// A place in the user's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

/// How a function is entered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FunctionKind {
    /// By a dispatch, with its arguments in memory.
    Kernel,
    /// With its arguments in registers, where it also leaves its results.
    Shader,
    /// By a call.
    #[default]
    Function,
}

/// What is declared about a function as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    pub kind: FunctionKind,
    /// The only size of workgroup that it is launched with.
    pub workgroup_size: Option<[u32; 3]>,
    /// The most work-items in a workgroup, if under 1024.
    pub max_workgroup_size: Option<u32>,
    /// Use few enough registers for this many waves on each SIMD.
    pub min_waves: Option<u32>,
    /// Do not save registers for more waves than this.
    pub max_waves: Option<u32>,
    /// `f32` denormals may be flushed to zero.
    pub flush_f32_denormals: bool,
    /// `f16` and `f64` denormals may be flushed to zero.
    pub flush_f64_denormals: bool,
    /// For a kernel: an `f16` or 8-bit float that overflows becomes the greatest finite one. This
    /// needs gfx9 or later.
    pub clamp_overflow: bool,
    /// Keep calls to it as calls.
    pub no_inline: bool,
}

impl Attributes {
    /// The most work-items that a workgroup can have.
    pub fn workgroup_limit(&self) -> u32 {
        let exact = self.workgroup_size.map(|size| size.into_iter().fold(1, u32::saturating_mul));
        exact.or(self.max_workgroup_size).unwrap_or(1024)
    }
}

/// What is declared about a parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parameter {
    /// Memory that is written during the call is reached through this pointer only, or not at all.
    pub no_alias: bool,
    /// Nothing is written through this pointer.
    pub read_only: bool,
    /// A shader's parameter that is the same in every lane, and arrives in SGPRs.
    pub uniform: bool,
    /// The base-2 logarithm of the alignment of what the pointer points to.
    pub align: u8,
    /// For a kernel: the argument is this many bytes, and the parameter is their `constant` address.
    pub by_reference: Option<u32>,
}

/// The size of a stack slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotData {
    pub bytes: u32,
    /// The base-2 logarithm of its alignment.
    pub align: u8,
}

/// A variable.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GlobalData {
    pub name: String,
    /// `global`, `constant` or `workgroup`.
    pub space: AddressSpace,
    pub bytes: u64,
    /// The base-2 logarithm of its alignment.
    pub align: u8,
    /// Workgroup memory whose size the launch gives. All such variables share one address.
    pub dynamic: bool,
    /// Whether the host can look it up by name, so that it stays even if unused.
    pub exported: bool,
    /// Its first bytes; the rest are 0. Workgroup memory starts unspecified.
    pub initializer: Vec<u8>,
    /// The 64-bit addresses among its bytes.
    pub relocations: Vec<Relocation>,
    pub location: Location,
}

/// An address in a variable's initial value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub symbol: Symbol,
    pub addend: i64,
}

/// Something that has an address in the code object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Global(Global),
    Function(FuncRef),
}
