//! The address spaces, and the instructions that use pointers.

use std::ops::Range;

use super::control::Step;
use super::data::{Cell, Cells, Certainty, Data};
use crate::ir::{Access, AddressSpace, Combine, Literal, Opcode, Type, Value, eval};
use crate::{Error, Result};

/// The high halves of the generic addresses of workgroup and private memory.
const APERTURES: [(AddressSpace, u64); 2] =
    [(AddressSpace::Workgroup, 0x1_0000), (AddressSpace::Private, 0x2_0000)];
/// Unused bytes around each object, so that a small overrun is caught.
const GAP: u64 = 4096;

/// Objects at rising addresses.
pub(super) struct Space {
    start: u64,
    objects: Vec<(u64, Data)>,
    bytes: u64,
}

impl Space {
    pub fn new(start: u64) -> Self {
        Self { start, objects: Vec::new(), bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    /// The sum of the objects' sizes.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn allocate(&mut self, data: Data, align: u8) -> u64 {
        let end =
            self.objects.last().map_or(self.start, |(base, last)| base + last.bytes.len() as u64);
        let base = (end + GAP).next_multiple_of(GAP.max(1 << align));
        self.bytes += data.bytes.len() as u64;
        self.objects.push((base, data));
        base
    }

    /// Frees all but the first objects.
    pub fn truncate(&mut self, count: usize) {
        self.bytes -=
            self.objects.drain(count..).map(|(_, data)| data.bytes.len() as u64).sum::<u64>();
    }

    /// Makes every byte unspecified.
    pub fn forget(&mut self) {
        self.objects.iter_mut().for_each(|(_, data)| data.certainty.fill(Certainty::Unspecified));
    }

    fn locate(&self, address: u64, bytes: usize) -> Result<(usize, Range<usize>)> {
        let after =
            self.objects.partition_point(|&(base, _)| base <= address.saturating_add(GAP / 2));
        let index = after.checked_sub(1);
        let nearest = index.map(|index| (index, self.objects[index].1.bytes.len()));
        let (index, size) =
            nearest.ok_or_else(|| Error::new(format!("there is no memory at {address:#x}")))?;
        let offset = address.wrapping_sub(self.objects[index].0) as i64;
        match usize::try_from(offset) {
            Ok(start) if start.saturating_add(bytes) <= size => Ok((index, start..start + bytes)),
            _ => Err(Error::new(format!(
                "an access to {bytes} bytes at offset {offset} is outside an object of {size} bytes"
            ))),
        }
    }

    pub fn object(&self, address: u64) -> Result<&Data> {
        self.locate(address, 0).map(|(index, _)| &self.objects[index].1)
    }

    pub fn read(&self, address: u64, bytes: usize) -> Result<Data> {
        self.locate(address, bytes).map(|(index, range)| self.objects[index].1.get(range))
    }

    pub fn write(&mut self, address: u64, data: &Data) -> Result<()> {
        let (index, range) = self.locate(address, data.bytes.len())?;
        self.objects[index].1.put(range.start, data);
        Ok(())
    }
}

/// The space that a generic address lies in, and the address there.
pub(super) fn resolve(address: u64) -> (AddressSpace, u64) {
    let aperture = APERTURES.iter().find(|aperture| aperture.1 == address >> 32);
    aperture.map_or((AddressSpace::Global, address), |aperture| (aperture.0, address & 0xffff_ffff))
}

/// The result of `space_cast`.
pub(super) fn cast(cell: Cell, from: Type, to: Type) -> Cell {
    let address = cell.bits as u64;
    let converted = match APERTURES.iter().find(|aperture| Some(aperture.0) == from.space()) {
        _ if from == to => address,
        _ if address == Literal::null(from).bits => Literal::null(to).bits,
        Some(aperture) => aperture.1 << 32 | address,
        None => match resolve(address) {
            (AddressSpace::Global, _) if to.bits() == 64 => address,
            (space, inner) if Some(space) == to.space() => inner,
            _ => return Cell::UNSPECIFIED,
        },
    };
    Cell { bits: converted.into(), ..cell }
}

impl Step<'_, '_> {
    /// Uses the space and the address that a pointer gives, with an access's offset added.
    fn at<T>(
        &mut self,
        pointer: Value,
        lane: usize,
        access: Access,
        action: impl FnOnce(&mut Space, u64) -> Result<T>,
    ) -> Result<T> {
        let ty = self.func[pointer].ty;
        let base = self.known(pointer, lane, "an address")? as u64;
        let address = base.wrapping_add_signed(access.offset.into()) & ty.lane_mask();
        if address.trailing_zeros() < access.align.into() {
            let message =
                format!("the address {address:#x} is not aligned to {} bytes", 1 << access.align);
            return Err(self.fault(lane, Error::new(message)));
        }
        let (space, address) = match ty.space().unwrap_or_default() {
            AddressSpace::Generic => resolve(address),
            space => (space, address),
        };
        let space = match space {
            AddressSpace::Workgroup => &mut self.machine.workgroup,
            AddressSpace::Private => &mut self.wave.private[lane],
            _ => &mut self.machine.global,
        };
        action(space, address).map_err(|error| self.fault(lane, error))
    }

    /// Runs an instruction that takes an `Access`, in one lane.
    pub(super) fn access(&mut self, inst: Value, lane: usize) -> Result<Cells> {
        let (data, operands) = (self.func[inst], self.func.operands(inst));
        let access: Access = data.immediate();
        match data.opcode {
            Opcode::Load => {
                let read = |space: &mut Space, at| space.read(at, data.ty.bytes() as usize);
                return Ok(self.at(operands[0], lane, access, read)?.unpack(data.ty));
            }
            Opcode::Store => {
                let value = self.packed(operands[0], lane);
                self.at(operands[1], lane, access, |space, at| space.write(at, &value))?;
            }
            Opcode::AtomicRmw | Opcode::AtomicCas => {
                let update = self.update(access.op, operands[0], operands.get(2).copied(), lane);
                return self.at(operands[1], lane, access, |space, at| update.apply(space, at));
            }
            _ => self.fill_or_copy(inst, lane)?,
        }
        Ok(Cells::new())
    }

    fn fill_or_copy(&mut self, inst: Value, lane: usize) -> Result<()> {
        let (data, operands) = (self.func[inst], self.func.operands(inst));
        let access: Access = data.immediate();
        let bytes = self.known(operands[2], lane, "a length")?.try_into().unwrap_or(usize::MAX);
        if bytes == 0 {
            return Ok(());
        }
        let source = if data.opcode == Opcode::Memset {
            self.at(operands[0], lane, access, |space, at| space.locate(at, bytes))?;
            let byte = self.cell(operands[1], lane, 0);
            Data::new(vec![byte.bits as u8; bytes], byte.certainty)
        } else {
            self.at(operands[1], lane, access, |space, at| space.read(at, bytes))?
        };
        self.at(operands[0], lane, access, |space, at| space.write(at, &source))
    }

    pub(super) fn update(
        &self,
        how: Combine,
        value: Value,
        expected: Option<Value>,
        lane: usize,
    ) -> Update {
        let expected = expected.map(|expected| self.get(expected, lane));
        Update {
            how,
            ty: self.func[value].ty,
            mode: self.mode,
            value: self.get(value, lane),
            expected,
        }
    }
}

/// One lane's atomic operation.
pub(super) struct Update {
    how: Combine,
    ty: Type,
    mode: eval::Mode,
    value: Cells,
    /// For a compare and swap.
    expected: Option<Cells>,
}

impl Update {
    /// Changes memory, and returns what was there.
    pub fn apply(&self, space: &mut Space, address: u64) -> Result<Cells> {
        let old = space.read(address, self.ty.bytes() as usize)?.unpack(self.ty);
        let new: Cells = match &self.expected {
            Some(expected) => {
                let equal = old.iter().zip(expected).all(|(a, b)| a.bits == b.bits);
                let certainty = old.iter().chain(expected).map(|cell| cell.certainty).max();
                let chosen = if equal { &self.value } else { &old }.iter();
                chosen.map(|cell| cell.chosen_by(certainty.unwrap_or(Certainty::Exact))).collect()
            }
            None => {
                let pairs = old.iter().zip(&self.value);
                pairs
                    .map(|(&old, &value)| old.combined(self.how, self.ty, self.mode, value))
                    .collect()
            }
        };
        space.write(address, &Data::pack(self.ty, &new)).map(|()| old)
    }
}

impl Cell {
    /// One step of an atomic operation or a reduction.
    pub fn combined(self, how: Combine, ty: Type, mode: eval::Mode, value: Self) -> Self {
        if how == Combine::Swap {
            return value;
        }
        let bits = eval::combine(how, ty, mode, self.bits, value.bits);
        Self::computed(ty, bits, self.certainty.max(value.certainty))
    }
}
