//! Turns stack slots into values.
//!
//! A slot whose address is only loaded from and stored to is cut wherever an access starts or
//! ends. Each piece becomes a variable, and an access that spans several is put together from them.

mod placement;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap};

use self::placement::Placement;
use super::Graph;
use super::edit::{Values, cast, copied, insert, join, make_copy, push_argument, rewrite, split};
use crate::ir::{Access, Block, Function, Opcode, Ordering, SlotData, StackSlot, Type, Value};

/// The largest array that stays in registers although its index varies.
const MOST_INDEXED_BYTES: u32 = 128;
const MOST_INDEXED_ELEMENTS: u32 = 32;

/// A pointer into a slot. The offset is `None` if it is not a constant.
#[derive(Clone, Copy, Debug, Default)]
struct Pointer {
    slot: PackedOption<StackSlot>,
    offset: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default)]
struct SlotState {
    /// It must stay in memory.
    stays: bool,
    /// The bytes in an element, if an index varies.
    element: Option<u32>,
    /// Its number among the slots that stay.
    number: u32,
}

/// A load or a store. One whose index varies covers its whole slot.
#[derive(Clone, Copy, Debug)]
struct Use {
    inst: Value,
    block: Block,
    slot: StackSlot,
    ty: Type,
    indexed: bool,
    /// Its bytes at first, then its pieces.
    start: u32,
    end: u32,
}

/// Part of a slot, which reaches to the next piece's offset.
#[derive(Clone, Copy, Debug)]
struct Piece {
    slot: StackSlot,
    offset: u32,
    ty: Type,
    /// What it holds at this point of the renaming.
    value: PackedOption<Value>,
}

#[derive(Debug, Default)]
pub(super) struct Promoter {
    pointers: Vec<Pointer>,
    /// The instructions that have an entry in `pointers`.
    addresses: Vec<Value>,
    slots: PrimaryMap<StackSlot, SlotState>,
    kept_slots: PrimaryMap<StackSlot, SlotData>,
    /// In dominator order.
    uses: Vec<Use>,
    pieces: Vec<Piece>,
    placement: Placement,
    /// Pieces and their earlier values, to restore on leaving a block's part of the dominator tree.
    undo: Vec<(u32, PackedOption<Value>)>,
    scopes: Vec<(Block, usize)>,
}

/// An integer or a vector of them with this many bytes, in lanes of at most `widest` bytes.
fn bytes_type(bytes: u32, widest: u32) -> Option<Type> {
    let lane = 1 << (bytes | widest).trailing_zeros();
    Type::int(lane * 8)?.by(bytes / lane)
}

impl Promoter {
    /// Leaves copies and dead code. Arrays with a varying index are taken only if `indexed` is set.
    /// Returns whether any slot has gone.
    pub fn run(&mut self, func: &mut Function, graph: &Graph, indexed: bool) -> bool {
        if func.stack_slots.is_empty() {
            return false;
        }
        self.find_uses(func, graph, indexed);
        self.cut_pieces(func);
        if self.slots.values().all(|slot| slot.stays) {
            return false;
        }
        self.uses.retain(|access| !self.slots[access.slot].stays);
        self.placement.run(func, graph, &self.uses, &self.pieces);
        self.rename(func, graph);
        self.drop_slots(func);
        true
    }

    fn find_uses(&mut self, func: &Function, graph: &Graph, indexed: bool) {
        self.pointers.clear();
        self.pointers.resize(func.value_count(), Pointer::default());
        self.slots.clear();
        func.stack_slots.keys().for_each(|_| _ = self.slots.push(SlotState::default()));
        self.uses.clear();
        self.addresses.clear();
        for &block in graph.cfg.dominator_order() {
            for inst in func.insts(block) {
                if func[inst].opcode == Opcode::StackAddr {
                    let slot: StackSlot = func[inst].immediate();
                    self.pointers[inst.index()] = Pointer { slot: slot.into(), offset: Some(0) };
                    self.addresses.push(inst);
                }
                for (index, operand) in func.operands(inst).iter().enumerate() {
                    if let Some(slot) = self.pointers[operand.index()].slot.expand() {
                        self.slots[slot].stays |=
                            self.note_use(func, block, inst, index, indexed).is_none();
                    }
                }
            }
            for argument in func.edges(block).iter().flat_map(|edge| func.arguments(edge)) {
                if let Some(slot) = self.pointers[argument.index()].slot.expand() {
                    self.slots[slot].stays = true;
                }
            }
        }
    }

    /// Records a use of a pointer into a slot. `None` if the slot must stay for it.
    fn note_use(
        &mut self,
        func: &Function,
        block: Block,
        inst: Value,
        index: usize,
        indexed: bool,
    ) -> Option<()> {
        let operands = func.operands(inst);
        let mut pointer = self.pointers[operands[index].index()];
        let ty = match (func[inst].opcode, index) {
            (Opcode::Load, 0) => func[inst].ty,
            (Opcode::Store, 1) => func[operands[0]].ty,
            (opcode, _) => {
                if opcode == Opcode::PtrAdd {
                    let step = func
                        .constant(operands[1])
                        .map(|bits| super::facts::signed(func[operands[1]].ty, bits));
                    pointer.offset =
                        step.and_then(|step| pointer.offset?.checked_add(step.try_into().ok()?));
                } else if opcode != Opcode::SpaceCast {
                    copied(func, inst)?;
                }
                self.pointers[inst.index()] = pointer;
                self.addresses.push(inst);
                return Some(());
            }
        };
        let (access, slot): (Access, _) = (func[inst].immediate(), pointer.slot.expand()?);
        let (SlotData { bytes, align }, element) = (func.stack_slots[slot], ty.lane().bytes());
        let (start, end) = match pointer.offset {
            Some(offset) => {
                let start = u32::try_from(offset.checked_add(access.offset)?).ok()?;
                (start, start + ty.bytes())
            }
            None => {
                let whole_elements = element * 8 == ty.lane_bits()
                    && element.is_power_of_two()
                    && element.ilog2() <= access.align.min(align).into()
                    && bytes.is_multiple_of(element);
                let small = bytes <= MOST_INDEXED_BYTES
                    && (2..=MOST_INDEXED_ELEMENTS).contains(&(bytes / element));
                let alike = *self.slots[slot].element.get_or_insert(element) == element;
                (indexed && whole_elements && small && alike).then_some((0, bytes))?
            }
        };
        self.uses.push(Use {
            inst,
            block,
            slot,
            ty,
            indexed: pointer.offset.is_none(),
            start,
            end,
        });
        (!access.volatile && access.order == Ordering::Plain && end <= bytes).then_some(())
    }

    fn cut_pieces(&mut self, func: &Function) {
        // A varying offset is computed by the pointer's own instructions, which must have 32 bits.
        for &address in
            self.addresses.iter().filter(|&&address| func[address].ty != Type::PTR_PRIVATE)
        {
            if let Some(slot) = self.pointers[address.index()].slot.expand() {
                self.slots[slot].stays |= self.slots[slot].element.is_some();
            }
        }
        self.uses.retain(|access| !self.slots[access.slot].stays);
        let piece = |slot, offset| Piece { slot, offset, ty: Type::VOID, value: None.into() };
        self.pieces.clear();
        self.pieces.extend(
            self.uses.iter().flat_map(|at| [piece(at.slot, at.start), piece(at.slot, at.end)]),
        );
        for (slot, state) in self.slots.iter().filter(|(_, state)| !state.stays) {
            if let Some(element) = state.element {
                let offsets = (0..func.stack_slots[slot].bytes).step_by(element as usize);
                self.pieces.extend(offsets.map(|offset| piece(slot, offset)));
            }
        }
        let key = |piece: &Piece| u64::from(piece.slot.as_u32()) << 32 | u64::from(piece.offset);
        self.pieces.sort_unstable_by_key(key);
        self.pieces.dedup_by_key(|piece| key(piece));

        for access in &mut self.uses {
            let find = |offset| {
                self.pieces.partition_point(|other| key(other) < key(&piece(access.slot, offset)))
                    as u32
            };
            (access.start, access.end) = (find(access.start), find(access.end));
            let first = &mut self.pieces[access.start as usize];
            if access.end == access.start + 1 && first.ty == Type::VOID {
                first.ty = access.ty;
            }
        }
        for index in 1..self.pieces.len() {
            let (next, piece) = (self.pieces[index], &mut self.pieces[index - 1]);
            if piece.ty == Type::VOID && piece.slot == next.slot {
                piece.ty = bytes_type(next.offset - piece.offset, 4).unwrap_or(Type::VOID);
            }
        }
        // Only whole bytes can be read as another type, and only so many.
        for access in &self.uses {
            let pieces = &self.pieces[access.start as usize..access.end as usize];
            let castable =
                |ty: Type| ty.lane_bits().is_multiple_of(8) && ty.bytes() <= Type::MAX_LANES;
            let exact = matches!(pieces, [only] if only.ty == access.ty);
            self.slots[access.slot].stays |=
                !(exact || castable(access.ty) && pieces.iter().all(|piece| castable(piece.ty)));
        }
    }

    fn rename(&mut self, func: &mut Function, graph: &Graph) {
        self.undo.clear();
        self.scopes.clear();
        let mut next_use = 0;
        for &block in graph.cfg.dominator_order() {
            while let Some((_, length)) =
                self.scopes.pop_if(|scope| !graph.cfg.dominates(scope.0, block))
            {
                for (piece, value) in self.undo.drain(length..).rev() {
                    self.pieces[piece as usize].value = value;
                }
            }
            self.scopes.push((block, self.undo.len()));
            for index in 0..self.placement.pieces_at(block).len() {
                let piece = self.placement.pieces_at(block)[index].1;
                let param = func.append_param(block, self.pieces[piece as usize].ty);
                self.assign(piece, param);
            }
            while let Some(&access) = self.uses.get(next_use).filter(|access| access.block == block)
            {
                self.replace_access(func, access);
                next_use += 1;
            }
            for edge in 0..func.edges(block).len() {
                for &(_, piece) in self.placement.pieces_at(func.edges(block)[edge].target) {
                    let value = self.current(func, piece);
                    push_argument(func, block, edge, value);
                }
            }
        }
    }

    fn assign(&mut self, piece: u32, value: Value) {
        let old = std::mem::replace(&mut self.pieces[piece as usize].value, value.into());
        self.undo.push((piece, old));
    }

    fn current(&self, func: &mut Function, piece: u32) -> Value {
        let Piece { value, ty, .. } = self.pieces[piece as usize];
        value.expand().unwrap_or_else(|| func.make(Opcode::Undef, ty, 0, &[]))
    }

    fn replace_access(&mut self, func: &mut Function, access: Use) {
        let inst = access.inst;
        let stored = (func[inst].opcode == Opcode::Store).then(|| func.operands(inst)[0]);
        let value = match stored {
            _ if access.indexed => self.index_into(func, access, stored),
            Some(value) => value,
            None => self.gather(func, access),
        };
        if stored.is_some() {
            self.scatter(func, access, value);
            func.remove(inst);
        } else {
            rewrite(func, inst, Opcode::Bitcast, &[value]);
        }
    }

    /// The integer of which each of the access's pieces is a whole number.
    fn grain(&self, access: Use) -> Type {
        let pieces = &self.pieces[access.start as usize..access.end as usize];
        let sizes = pieces.iter().fold(8, |sizes, piece| sizes | piece.ty.bytes());
        Type::int(8 << sizes.trailing_zeros()).unwrap_or(Type::I8)
    }

    /// The contents of the access's pieces, as one value of any type.
    fn gather(&self, func: &mut Function, access: Use) -> Value {
        if access.end == access.start + 1 {
            return self.current(func, access.start);
        }
        let (grain, mut lanes) = (self.grain(access), Values::new());
        for piece in access.start..access.end {
            let value = self.current(func, piece);
            lanes.extend(split(func, access.inst, value, grain));
        }
        join(func, access.inst, &lanes)
    }

    fn scatter(&mut self, func: &mut Function, access: Use, value: Value) {
        if access.end == access.start + 1 {
            let value = cast(func, access.inst, value, self.pieces[access.start as usize].ty);
            return self.assign(access.start, value);
        }
        let grain = self.grain(access);
        let mut lanes = &split(func, access.inst, value, grain)[..];
        for piece in access.start..access.end {
            let ty = self.pieces[piece as usize].ty;
            let (own, rest) = lanes.split_at((ty.bits() / grain.bits()) as usize);
            let joined = join(func, access.inst, own);
            self.assign(piece, cast(func, access.inst, joined, ty));
            lanes = rest;
        }
    }

    /// What a load with a varying index gives, or the whole slot after such a store.
    fn index_into(&self, func: &mut Function, access: Use, stored: Option<Value>) -> Value {
        let (inst, element) = (access.inst, access.ty.lane().as_int());
        let whole = self.gather(func, access);
        let ty = element.by(func[whole].ty.bits() / element.bits()).unwrap_or(element);
        let mut array = cast(func, inst, whole, ty);
        let with = |func: &mut Function, opcode, x, bits| {
            let constant = func.make_constant(Type::I32, bits);
            insert(func, inst, opcode, Type::I32, &[x, constant])
        };
        // The slot's address is about to become 0, and pointers into it plain offsets.
        let address = func.operands(inst)[usize::from(stored.is_some())];
        let offset =
            with(func, Opcode::Iadd, address, func[inst].immediate::<Access>().offset as u64);
        let first = with(func, Opcode::Ushr, offset, element.bytes().ilog2().into());
        let indices: Values = (0..access.ty.lanes())
            .map(|lane| with(func, Opcode::Iadd, first, lane.into()))
            .collect();
        let Some(stored) = stored else {
            let read =
                |&index: &Value| insert(func, inst, Opcode::ExtractLane, element, &[array, index]);
            let lanes: Values = indices.iter().map(read).collect();
            return join(func, inst, &lanes);
        };
        for (lane, index) in split(func, inst, stored, element).into_iter().zip(indices) {
            array = insert(func, inst, Opcode::InsertLane, ty, &[array, lane, index]);
        }
        array
    }

    /// Renumbers the slots that stay, and turns pointers into the others into offsets or nothing.
    fn drop_slots(&mut self, func: &mut Function) {
        self.kept_slots.clear();
        for (slot, state) in self.slots.iter_mut().filter(|(_, state)| state.stays) {
            state.number = self.kept_slots.push(func.stack_slots[slot]).as_u32();
        }
        std::mem::swap(&mut func.stack_slots, &mut self.kept_slots);
        for &address in &self.addresses {
            let Some(slot) = self.pointers[address.index()].slot.expand() else { continue };
            let (state, opcode) = (self.slots[slot], func[address].opcode);
            match (state.stays, state.element) {
                (true, _) if opcode == Opcode::StackAddr => {
                    func[address].bits = state.number.into()
                }
                (true, _) => {}
                (false, None) => func.remove(address),
                (false, Some(_)) => {
                    let operands: Values = func.operands(address).into();
                    func[address].ty = Type::I32;
                    if opcode == Opcode::PtrAdd {
                        rewrite(func, address, Opcode::Iadd, &operands);
                    } else {
                        let source = operands
                            .first()
                            .copied()
                            .unwrap_or_else(|| func.make_constant(Type::I32, 0));
                        make_copy(func, address, source);
                    }
                }
            }
        }
    }
}
