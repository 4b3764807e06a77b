//! Short sequences that most kernels need.

use super::{FunctionBuilder, Operand};
use crate::descriptor::{BufferDescriptor, ImageDescriptor};
use crate::ir::{
    Access, AddressSpace, Axis, Combine, Flags, Global, GlobalData, IntCC, Module, Ordering, Scope,
    Type, Value,
};
use crate::target::Generation;

impl Module {
    /// Adds workgroup memory for `count` elements. `global_addr` gives its address.
    pub fn add_workgroup_memory(&mut self, name: &str, element: Type, count: u32) -> Global {
        self.globals.push(GlobalData {
            name: name.into(),
            space: AddressSpace::Workgroup,
            bytes: u64::from(element.bytes()) * u64::from(count),
            align: 4,
            ..GlobalData::default()
        })
    }

    /// Adds a table in constant memory.
    pub fn add_constant_data(&mut self, name: &str, bytes: &[u8]) -> Global {
        self.globals.push(GlobalData {
            name: name.into(),
            space: AddressSpace::Constant,
            bytes: bytes.len() as u64,
            align: 4,
            initializer: bytes.into(),
            ..GlobalData::default()
        })
    }
}

impl Access {
    /// For an `atomic_rmw` on a value of type `ty` that is atomic across the device, and orders no
    /// other access.
    pub fn atomic(ty: Type, op: Combine) -> Self {
        Self { op, order: Ordering::Relaxed, scope: Scope::Agent, ..Self::of(ty) }
    }
}

impl FunctionBuilder<'_> {
    /// The work-item's position in the whole grid.
    #[track_caller]
    pub fn global_id(&mut self, axis: Axis) -> Value {
        let (group, size) = (self.ins().workgroup_id(axis), self.ins().workgroup_size(axis));
        let (first, item) =
            (self.ins().with(Flags::NUW).imul(group, size), self.ins().workitem_id(axis));
        self.ins().with(Flags::NUW).iadd(first, item)
    }

    /// The address of element `index`, which is signed, in an array of `element`.
    #[track_caller]
    pub fn element_address(
        &mut self,
        element: Type,
        base: Value,
        index: impl Into<Operand>,
    ) -> Value {
        let [base, index] =
            [self.ins().value(base.into(), None), self.ins().value(index.into(), None)];
        let (block, location) = (self.block, self.location());
        self.func_mut().element_address(block, location, base, index, element)
    }

    /// Reads `base[index]`, which is naturally aligned.
    #[track_caller]
    pub fn load_element(&mut self, element: Type, base: Value, index: impl Into<Operand>) -> Value {
        let address = self.element_address(element, base, index);
        self.ins().load(element, Access::of(element), address)
    }

    /// Writes `base[index]`, which is naturally aligned.
    #[track_caller]
    pub fn store_element(&mut self, value: Value, base: Value, index: impl Into<Operand>) {
        let element = self.type_of(value);
        let address = self.element_address(element, base, index);
        self.ins().store(Access::of(element), value, address);
    }

    /// A vector with a scalar in every lane.
    #[track_caller]
    pub fn splat(&mut self, scalar: Value, lanes: u32) -> Value {
        self.ins().vector(&vec![scalar; lanes.min(Type::MAX_LANES + 1) as usize])
    }

    /// A vector of chosen lanes. Those of `y` are numbered after those of `x`.
    #[track_caller]
    pub fn shuffle(&mut self, x: Value, y: Value, lanes: &[u32]) -> Value {
        let (split, end) =
            (self.type_of(x).lanes(), self.type_of(x).lanes() + self.type_of(y).lanes());
        let mut chosen = Vec::new();
        for &lane in lanes {
            self.require(lane < end, || format!("there is no lane {lane} among {end}"));
            let (source, lane) = lane.checked_sub(split).map_or((x, lane), |lane| (y, lane));
            chosen.push(self.ins().extract_lane(source, lane));
        }
        self.ins().vector(&chosen)
    }

    /// Waits for the whole workgroup, and makes what it has written visible to all of it.
    #[track_caller]
    pub fn sync_workgroup(&mut self) {
        let fence = |order| Access { order, scope: Scope::Workgroup, ..Access::default() };
        self.ins().fence(fence(Ordering::Release));
        self.ins().barrier();
        self.ins().fence(fence(Ordering::Acquire));
    }

    /// Runs what `body` builds where the condition holds. Variables carry values out of it.
    #[track_caller]
    pub fn if_then(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let (then, after) = (self.create_block(), self.create_block());
        self.ins().brif(condition, then, &[], after, &[]);
        self.switch_to_block(then);
        body(self);
        if self.func().terminator(self.block).is_none() {
            self.ins().jump(after, &[]);
        }
        self.switch_to_block(after);
    }

    /// Runs what `body` builds for an index from `start`, in rising steps, while it is below `end`.
    /// All three are signed and of one type, and the index must not overflow.
    #[track_caller]
    pub fn for_range(
        &mut self,
        start: impl Into<Operand>,
        end: impl Into<Operand>,
        step: impl Into<Operand>,
        body: impl FnOnce(&mut Self, Value),
    ) {
        let bounds @ [start, end, step] = [start.into(), end.into(), step.into()];
        let ty = bounds.iter().find_map(|bound| match bound {
            Operand::Value(value) => Some(self.type_of(*value)),
            _ => None,
        });
        let start = self.ins().value(start, ty);
        let [header, inside, after] = [(); 3].map(|()| self.create_block());
        let index = self.append_block_param(header, self.type_of(start));
        self.ins().jump(header, &[start]);
        self.switch_to_block(header);
        let more = self.ins().icmp(IntCC::Slt, index, end);
        self.ins().brif(more, inside, &[], after, &[]);
        self.switch_to_block(inside);
        body(self, index);
        let next = self.ins().with(Flags::NSW).iadd(index, step);
        self.ins().jump(header, &[next]);
        self.switch_to_block(after);
    }

    /// A descriptor like `shape`, whose own address and size are ignored, for `records` records
    /// at a global address. Without a stride, a record is a byte.
    #[track_caller]
    pub fn buffer_descriptor(
        &mut self,
        generation: Generation,
        shape: BufferDescriptor,
        base: Value,
        records: impl Into<Operand>,
    ) -> Value {
        let [_, stride, unit, flags] =
            BufferDescriptor { base: 0, records: 1, ..shape }.encode(generation);
        let [low, high] = self.address_words(base, 0, stride);
        let (size, flags) = (self.ins().imul(records, unit), self.ins().iconst(Type::I32, flags));
        self.ins().vector(&[low, high, size, flags])
    }

    /// A descriptor like `shape`, whose own address is ignored, for an image at a global address
    /// that is a multiple of 256.
    #[track_caller]
    pub fn image_descriptor(
        &mut self,
        generation: Generation,
        shape: ImageDescriptor,
        base: Value,
    ) -> Value {
        let fixed = ImageDescriptor { base: 0, ..shape }.encode(generation);
        let mut words = fixed.map(|word| self.ins().iconst(Type::I32, word));
        [words[0], words[1]] = self.address_words(base, 8, fixed[1]);
        self.ins().vector(&words)
    }

    /// The 48 bits of an address, shifted right, with `others` set in the second word.
    #[track_caller]
    fn address_words(&mut self, base: Value, shift: u32, others: u32) -> [Value; 2] {
        let address = self.ins().bitcast(Type::I64, base);
        let (low, high) = (self.ins().ushr(address, shift), self.ins().ushr(address, 32 + shift));
        let (low, high) = (self.ins().ireduce(Type::I32, low), self.ins().ireduce(Type::I32, high));
        let high = self.ins().band(high, 0xffff >> shift);
        [low, self.ins().bor(high, others)]
    }
}
