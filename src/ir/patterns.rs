//! The Rust side of `isle/prelude.isle`, and of the terms that are generated from the opcodes.

include!(concat!(env!("OUT_DIR"), "/immediate_methods.rs"));

/// Implements the shared terms of an ISLE `Context`, for a type with `fn func(&self) -> &Function`.
macro_rules! prelude_methods {
    () => {
        immediate_methods!();
        prelude_methods!(operands: operand0 0, operand1 1, operand2 2, operand3 3, operand4 4, operand5 5);
        prelude_methods!(flags:
            no_unsigned_wrap NUW, no_signed_wrap NSW, may_contract CONTRACT, may_approximate APPROXIMATE);

        #[inline]
        fn opcode_of(&mut self, value: Value) -> Opcode {
            self.func()[value].opcode
        }

        #[inline]
        fn type_of(&mut self, value: Value) -> Type {
            self.func()[value].ty
        }

        #[inline]
        fn flags_of(&mut self, value: Value) -> Flags {
            self.func()[value].flags
        }

        #[inline]
        fn type_bits(&mut self, ty: Type) -> u32 {
            ty.bits()
        }
    };
    (operands: $($name:ident $index:literal),*) => {$(
        #[inline]
        fn $name(&mut self, value: Value) -> Value {
            self.func().operands(value).get($index).copied().unwrap_or(value)
        }
    )*};
    (flags: $($name:ident $flag:ident),*) => {$(
        #[inline]
        fn $name(&mut self, value: Value) -> Option<()> {
            self.func()[value].flags.contains(Flags::$flag).then_some(())
        }
    )*};
}

/// The types under the names that ISLE's constants have.
pub(crate) mod type_constants {
    use crate::ir::Type;

    macro_rules! constants {
        ($($name:ident)*) => {$(pub const $name: Type = Type::$name;)*};
    }
    constants!(I1 I8 I16 I32 I64 I128 F16 BF16 F32 F64 I32X2 I64X2);
}
