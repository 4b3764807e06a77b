//! The external terms of the memory rules, which `isle/lower/` documents.

/// Defines them within the implementation of the rules' `Context`.
macro_rules! memory_terms {
    () => {
        terms! { self:
            address(vector: Operand, scalar: Operand, offset: i32) -> memory::Address =
                memory::Address { vector, scalar, offset: offset.into() };
            displaced(base: Operand, offset: i32) -> Operand =
                self.offset_address(base, offset.into());
            past(start: u32, offset: i32) -> i32 = offset.wrapping_add_unsigned(start);
            at_most(x: i32, y: i32) -> bool = x <= y;
            absent(x: Operand) -> Option<()> = (x.dwords == 0).then_some(());
            takes_negative_scratch_base() -> bool = self.scratch_base_may_be_negative();
            adds_to_scalar_offset(offset: i32) -> bool =
                offset == 0 || self.scalar_loads_take_both_offsets();
            hidden_arguments_address(offset: i32) -> memory::Address =
                self.hidden_argument_at(offset);

            scalar_load(inst: Value, pointer: Value) -> Option<Operand> =
                self.lower_scalar_load(inst, pointer);
            vector_load(inst: Value) -> Option<Operand> = self.lower_load(inst);
            vector_store(inst: Value) -> Option<Operand> = self.lower_store(inst).map(done);
            atomic(inst: Value) -> Option<Operand> = self.lower_atomic(inst);
            order_memory(access: Access) -> Operand = { self.lower_fence(access); Operand::NONE };
            prefetch_lines(base: Value, offset: u32, lines: Value) -> Operand =
                { self.lower_prefetch(base, offset, lines); Operand::NONE };

            scalar_loadable(ty: Type) -> Option<()> = self.has_scalar_load(ty).then_some(());
            scalar_buffer_load(inst: Value, buffer: Operand, at: memory::Address)
                -> Option<Operand> = self.lower_scalar_buffer_load(inst, buffer, at);
            site(inst: Value, buffer: Value, index: Operand, at: memory::Address, scalar: Value)
                -> memory::Site =
                memory::Site::new(self.func, inst, buffer, index, at, Some(scalar));
            constant_site(inst: Value, buffer: Value, at: memory::Address) -> memory::Site =
                memory::Site::new(self.func, inst, buffer, Operand::NONE, at, None);
            read_buffer(inst: Value, site: memory::Site) -> Option<Operand> =
                self.lower_buffer_load(inst, site);
            write_buffer(value: Value, site: memory::Site) -> Option<Operand> =
                self.lower_buffer_store(value, site).map(done);
            update_buffer(inst: Value, site: memory::Site) -> Option<Operand> =
                self.lower_buffer_atomic(inst, site);

            uses_msaa_load(access: ImageAccess) -> bool = self.has_msaa_load_for(access);
            through_image(inst: Value, op: Op) -> Operand = self.lower_image(inst, op);
        }
    };
}
pub(in crate::lower) use memory_terms;
