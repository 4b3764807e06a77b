//! Statements that reach memory through the descriptors of buffers and images.

use super::Generator;
use super::memory::ROW;
use crate::descriptor::{self, BufferDescriptor, Format, ImageDescriptor, Number};
use crate::ir::{
    BufferAccess, Conversion, Dimension, Fetch, Flags, ImageAccess, Opcode, Type, Value,
};
use crate::isa::Op;
use crate::legalize::emit::{Emit, Values};
use crate::target::{Generation, Isa};

use Opcode::*;

/// Whether one buffer instruction can move the type.
fn is_moved(ty: Type) -> bool {
    let lanes = ty.lane_bits() >= 8 && ty.lane_bits().is_power_of_two();
    lanes && matches!(ty.bits(), 8 | 16 | 32 | 64 | 96 | 128)
}

impl Generator<'_, '_> {
    /// A descriptor whose first two words also hold an address, shifted right by some bits.
    fn descriptor(&mut self, words: &[u32], address: Value, shift: u64) -> Value {
        let mut words: Values =
            words.iter().map(|&word| self.constant(Type::I32, word.into())).collect();
        let mut bits = self.bitcast(Type::I64, address);
        if shift > 0 {
            bits = self.binary_constant(Ushr, bits, shift);
        }
        let halves = self.bitcast(Type::I32X2, bits);
        let (low, high) = (self.lane(halves, 0), self.lane(halves, 1));
        (words[0], words[1]) = (low, self.binary(Bor, high, words[1]));
        self.vector(&words)
    }

    fn buffer(&mut self, base: Value, descriptor: BufferDescriptor) -> Value {
        self.descriptor(&descriptor.encode(self.program.target.generation()), base, 0)
    }

    /// The four operands that reach some bytes of the global row, or miss the buffer altogether.
    fn buffer_place(&mut self, bytes: u32, format: Format) -> (Values, BufferAccess) {
        let size = bytes.next_power_of_two();
        let (slot, zero) = (self.index(ROW / 2 / size), self.constant(Type::I32, 0));
        let (mut index, mut offset) = (zero, self.binary_constant(Imul, slot, size.into()));
        let (output, thread, threads) =
            (self.frame.output, self.frame.thread, self.program.threads());
        let structured =
            BufferDescriptor::structured(0, ROW, threads).ok().filter(|_| self.choices.percent(25));
        let (base, descriptor) = if let Some(descriptor) = structured {
            index = thread;
            (output, descriptor)
        } else if self.choices.percent(15) {
            (self.row(Type::PTR_GLOBAL), BufferDescriptor::raw(0, ROW))
        } else {
            offset = self.scaled_sum(offset, thread, ROW);
            (output, BufferDescriptor::raw(0, ROW * threads))
        };
        let buffer = self.buffer(base, descriptor.with_format(format));
        if self.choices.percent(30) {
            let (misses, far) = (self.value(Type::I1), self.constant(Type::I32, 1 << 31));
            let checked = if structured.is_some() { &mut index } else { &mut offset };
            *checked = self.select(misses, far, *checked);
        }
        let (half, mut scalar_offset) = (self.constant(Type::I32, (ROW / 2).into()), zero);
        match self.choices.between(0, 4) {
            0 => {
                let count = self.index(2);
                scalar_offset = self.binary(Imul, count, half);
            }
            1 => offset = self.flagged(Iadd, Type::I32, 0, &[offset, half], Flags::NUW),
            _ => {}
        }
        let access = BufferAccess { indexed: structured.is_some(), ..BufferAccess::default() };
        (Values::from_slice(&[buffer, index, offset, scalar_offset]), access)
    }

    fn finish_buffer_access(&mut self, op: Opcode, ty: Type, access: BufferAccess, of: &[Value]) {
        let inst = self.with(op, if op == BufferStore { Type::VOID } else { ty }, access, of);
        self.optional(inst);
        match op {
            BufferStore => {}
            BufferLoad => self.offer_loaded(inst),
            // Out of range, the result is unspecified.
            _ => self.observe(inst),
        }
    }

    pub(super) fn buffer_access(&mut self) {
        let opcodes = [
            (BufferLoad, 2),
            (BufferStore, 2),
            (BufferRmw, 2),
            (BufferCas, 1),
            (ConstantBufferLoad, 1),
        ];
        let opcode = self.choices.weighted(&opcodes);
        let update = (opcode == BufferRmw).then(|| self.update(32));
        let ty = match (opcode, update) {
            (ConstantBufferLoad, _) => return self.constant_buffer_load(),
            (_, Some((_, value))) => self.ty(value),
            (BufferCas, _) => self.choices.pick(&[Type::I32, Type::I64]),
            _ => self.type_where(is_moved, Type::I32),
        };
        let (mut operands, mut access) = self.buffer_place(ty.bytes(), Format::F32);
        if let Some((op, value)) = update {
            if ty.is_float() {
                // What the row held could be a NaN, whose payload would show.
                let start = [&operands[..], &[self.tame(ty)]].concat();
                self.with(BufferStore, Type::VOID, access, &start);
            }
            access.op = op;
            operands.push(value);
        } else if opcode == BufferCas {
            operands.extend([self.operand(ty), self.operand(ty)]);
        } else {
            (access.cache, access.volatile) =
                (self.choices.pick(&[0, 0, 1, 2]), self.choices.percent(10));
            operands.extend((opcode == BufferStore).then(|| self.stored_value(ty)));
        }
        self.finish_buffer_access(opcode, ty, access, &operands);
    }

    /// Reads a table, or past its end.
    fn constant_buffer_load(&mut self) {
        let table = self.table(Type::I32X8);
        let (base, bytes) = (self.address_of(table), self.program.module.globals[table].bytes);
        let buffer = self.buffer(base, BufferDescriptor::raw(0, bytes as u32));
        let otherwise = Type::I32.by(self.choices.pick(&[1, 3, 8, 16])).unwrap_or(Type::I32);
        let ty =
            if self.choices.percent(50) { self.type_where(is_moved, otherwise) } else { otherwise };
        let word = self.index(32);
        let mut offset = self.binary_constant(Ishl, word, 2);
        if self.choices.percent(40) {
            let more = self.choices.pick(&[4, 16, 1 << 20, 1 << 24]);
            let more = self.constant(Type::I32, more);
            offset = self.flagged(Iadd, Type::I32, 0, &[offset, more], Flags::NUW);
        }
        let loaded = self.with(ConstantBufferLoad, ty, BufferAccess::default(), &[buffer, offset]);
        self.offer_loaded(loaded);
    }

    pub(super) fn buffer_prefetch(&mut self, lines: u32) -> Value {
        let buffer = self.buffer(self.frame.output, BufferDescriptor::raw(0, ROW));
        let lines = self.constant(Type::I32, lines.into());
        self.with(BufferPrefetch, Type::VOID, 0u32, &[buffer, lines])
    }

    /// A format with at most so many channels.
    fn format(&mut self, channels: u32) -> Format {
        use Number::*;
        let (width, channels) =
            (self.choices.pick(&[32, 16, 8]), self.choices.between(1, channels));
        let number = self.choices.pick(&[Uint, Sint, Float, Unorm, Snorm, Uscaled, Sscaled]);
        let formats = [number, Uint].map(|number| Format::new(width, channels as u8, number));
        formats.into_iter().find_map(Result::ok).unwrap_or(Format::F32)
    }

    pub(super) fn formatted_access(&mut self) {
        if !self.has(Op::BufferLoadFormatX) {
            return self.buffer_access();
        }
        let halves = self.has(Op::BufferLoadD16FormatX) && self.choices.percent(50);
        let lane = if halves { Type::F16 } else { Type::F32 };
        let ty = lane.by(self.choices.between(1, 4)).unwrap_or(lane);
        let opcode = self.choices.pick(&[BufferLoad, BufferStore]);
        let format = self.format(if opcode == BufferStore { ty.lanes() } else { 4 });
        let is_typed = self.choices.percent(50);
        let (mut operands, mut access) =
            self.buffer_place(format.bytes(), if is_typed { Format::F32 } else { format });
        access.conversion = if is_typed { Conversion::Typed } else { Conversion::Formatted };
        access.format = format.code(self.program.target.generation()) as u8 * u8::from(is_typed);
        if opcode == BufferStore {
            operands.push(self.stored_value(ty));
        } else if let Some(words) = Type::I32.by(format.bytes() / 4) {
            let start = [&operands[..], &[self.value(words)]].concat();
            let raw = BufferAccess { indexed: access.indexed, ..BufferAccess::default() };
            let store = self.with(BufferStore, Type::VOID, raw, &start);
            self.optional(store);
        }
        self.finish_buffer_access(opcode, ty, access, &operands);
    }

    /// An image in the output, in which each work-item owns a column. Its base is an offset.
    fn new_image(&mut self) -> Option<ImageDescriptor> {
        let dimension = descriptor::Dimension::from_code(self.choices.between(0, 7));
        let sizes = [self.program.threads(), 2, 2, 4];
        let sizes: Vec<_> = dimension.axes().iter().map(|&axis| sizes[axis]).collect();
        let base = self.program.output_bytes.next_multiple_of(256);
        let image = ImageDescriptor::new(base.into(), dimension, self.format(4), &sizes).ok()?;
        self.program.output_bytes = base + image.bytes() as u32;
        Some(image)
    }

    fn image_descriptor(&mut self, image: ImageDescriptor) -> Value {
        let offset = self.constant(Type::I64, image.base);
        let base = self.binary(PtrAdd, self.frame.output, offset);
        let words = ImageDescriptor { base: 0, ..image }.encode(self.program.target.generation());
        self.descriptor(&words, base, 8)
    }

    /// Writes a texel and reads one back.
    pub(super) fn image_access(&mut self) {
        let Some(image) = self.image.or_else(|| self.new_image()) else { return };
        self.image = Some(image);
        let mut descriptor = self.image_descriptor(image);
        if self.choices.percent(25) {
            let [red, green, blue, alpha] = image.select;
            let other = ImageDescriptor { select: [green, red, blue, alpha], ..image };
            let (other, condition) = (self.image_descriptor(other), self.value(Type::I1));
            let chosen = self.select(condition, descriptor, other);
            self.use_image(ImageStore, image, descriptor);
            descriptor = chosen;
        } else {
            self.use_image(ImageStore, image, descriptor);
        }
        self.use_image(ImageLoad, image, descriptor);
    }

    fn use_image(&mut self, opcode: Opcode, image: ImageDescriptor, descriptor: Value) {
        let (target, axes) = (self.program.target, image.dimension.axes());
        let (has_samples, loads) = (axes.contains(&3), opcode == ImageLoad);
        let mut access = ImageAccess {
            dimension: Dimension::ALL[image.dimension as usize],
            mask: if loads { self.choices.between(1, 15) as u8 } else { 15 },
            mip: !has_samples && self.choices.percent(25),
            tfe: loads && target.isa() != Isa::Gfx90a && self.choices.percent(15),
            half: target.generation() >= Generation::Gfx8 && self.choices.percent(25),
            ..ImageAccess::default()
        };
        if loads && has_samples && self.choices.percent(50) {
            if target.generation() >= Generation::Gfx11 {
                (access.fetch, access.mask) = (Fetch::Samples, 1 << self.choices.between(0, 3));
            } else if target.isa() == Isa::Gfx1030 {
                access.fetch = Fetch::SamplesX;
            }
        }
        let ty = Type::I32.by(access.data_words() + u32::from(access.tfe)).unwrap_or(Type::I32);
        let mut operands = Values::from_slice(&[descriptor]);
        operands.extend((!loads).then(|| self.operand(ty)));
        let mut coordinates = Values::from_slice(&[self.frame.thread]);
        for _ in 1..axes.len() {
            let limit = self.choices.pick(&[2, 2, 4]);
            coordinates.push(self.index(limit));
        }
        coordinates.extend(access.mip.then(|| self.constant(Type::I32, 0)));
        let narrow = target.generation() >= Generation::Gfx9 && self.choices.percent(25);
        let width = if narrow { Type::I16 } else { Type::I32 };
        operands.extend(coordinates.into_iter().map(|x| self.resize(width, x)));
        let inst = self.with(opcode, if loads { ty } else { Type::VOID }, access, &operands);
        self.optional(inst);
        // Hardware leaves the spare half of the last word as it likes.
        if loads && !(access.half && access.mask.count_ones() % 2 == 1) {
            self.offer_loaded(inst);
        } else if loads {
            let word = self.lane(inst, 0);
            let half = self.resize(Type::I16, word);
            self.offer(half);
        }
    }
}
