//! Code objects: ELF, kernel descriptors, metadata and DWARF.
