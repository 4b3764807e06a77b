//! Code objects: linked ELF with kernel descriptors, metadata and line tables, written and read.

mod arguments;
mod assembly;
mod descriptor;
mod directives;
mod elf;
mod footprint;
mod inputs;
mod lines;
mod metadata;
mod reader;
#[cfg(test)]
mod tests;
mod writer;
mod yaml;

pub use arguments::{Argument, ArgumentKind, Hidden};
pub use assembly::quote_symbol;
pub use descriptor::{Denormals, DescriptorField, KernelDescriptor, Modes, Resources};
pub use directives::Directives;
pub use footprint::Footprint;
pub use inputs::{Input, Inputs, Place};
pub use lines::SourceLine;
pub use metadata::{KernelInfo, KernelMetadata};
pub use reader::{Kernel, LoadedSymbol, Object, Relocation};
pub use writer::{
    FunctionCode, ObjectWriter, Reference, ReferenceKind, Section, Symbol, Variable, Version,
};
pub use yaml::{metadata_from_yaml, metadata_to_yaml};
