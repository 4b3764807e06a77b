//! Access to buffers and images through their descriptors.

use super::control::Step;
use super::data::{Cell, Cells, Certainty, Data};
use crate::descriptor::{self, BufferDescriptor, Format, ImageDescriptor, Select};
use crate::ir::{BufferAccess, Conversion, ImageAccess, Opcode, Type, Value};
use crate::{Error, Result};

/// Four channels, as they are in registers.
type Channels = ([u32; 4], Certainty);

/// Packs channels of 16 or 32 bits into a value of type `ty`. What is left over is unspecified.
fn join(channels: impl IntoIterator<Item = (u32, Certainty)>, half: bool, ty: Type) -> Data {
    let mut data = Data::unspecified(ty.bytes() as usize);
    let size = if half { 2 } else { 4 };
    for (at, (bits, certainty)) in (0..data.bytes.len()).step_by(size).zip(channels) {
        data.put(at, &Data::new(&bits.to_le_bytes()[..size], certainty));
    }
    data
}

/// Spreads a value's channels of 16 or 32 bits over those that `mask` names. The others are 0.
fn spread(value: &Data, half: bool, mask: u8) -> Channels {
    let (mut channels, mut certainty) = ([0; 4], Certainty::Exact);
    let lane = if half { Type::I16 } else { Type::I32 };
    let cells = value.unpack(lane.by(value.bytes.len() as u32 / lane.bytes()).unwrap_or(lane));
    for (channel, cell) in (0..4).filter(|channel| mask >> channel & 1 != 0).zip(cells) {
        (channels[channel], certainty) = (cell.bits as u32, certainty.max(cell.certainty));
    }
    (channels, certainty)
}

impl Step<'_, '_> {
    fn words<const N: usize>(&self, value: Value, lane: usize) -> Result<[u32; N]> {
        let cells = self.get(value, lane);
        if cells.iter().any(|cell| cell.certainty == Certainty::Unspecified) {
            return Err(Error::new(
                "a descriptor, an offset or a coordinate is an unspecified value",
            ));
        }
        Ok(std::array::from_fn(|at| cells[at].bits as u32))
    }

    /// Reads global memory, or zeros where there is no address.
    fn read_or_zero(&self, address: Option<u64>, bytes: usize) -> Result<Data> {
        address.map_or(Ok(Data::exact(vec![0; bytes])), |at| self.machine.global.read(at, bytes))
    }

    fn load_texel(
        &self,
        at: Option<u64>,
        format: Format,
        select: [Select; 4],
        half: bool,
    ) -> Result<Channels> {
        let texel = self.read_or_zero(at, format.bytes() as usize)?;
        Ok((
            format.load(&texel.bytes, select, half),
            texel.least_certain(0..texel.bytes.len()).of_bits(),
        ))
    }

    fn store_texel(
        &mut self,
        at: Option<u64>,
        format: Format,
        channels: Channels,
        half: bool,
    ) -> Result<Cells> {
        let mut texel = Data::new(vec![0; format.bytes() as usize], channels.1);
        format.store(&mut texel.bytes, channels.0, half);
        at.map_or(Ok(()), |at| self.machine.global.write(at, &texel)).map(|()| Cells::new())
    }

    pub(super) fn access_buffer(&mut self, inst: Value, lane: usize) -> Result<Cells> {
        let (data, operands) = (self.func[inst], self.func.operands(inst));
        let (access, generation) =
            (data.immediate::<BufferAccess>(), self.machine.target.generation());
        let buffer = BufferDescriptor::decode(generation, self.words(operands[0], lane)?);
        let word = |at: usize| self.words(operands[at], lane).map(|[word]| word);
        let constant = data.opcode == Opcode::ConstantBufferLoad;
        let index = (access.indexed && !constant).then(|| word(1)).transpose()?;
        let (offset, scalar_offset) = if constant { (word(1)?, 0) } else { (word(2)?, word(3)?) };
        let locate = |start: usize, bytes: usize| {
            let (offset, bytes) = (offset.wrapping_add(start as u32), bytes as u32);
            if constant {
                return buffer.locate_scalar(offset.into(), bytes);
            }
            let place =
                descriptor::BufferAccess { index, offset, scalar_offset, lane: lane as u32, bytes };
            buffer.locate(generation, place)
        };
        let value = operands.get(4).copied();
        let ty = value.map_or(data.ty, |value| self.func[value].ty);
        let (size, half) = (ty.bytes() as usize, ty.lane_bits() == 16);
        let converted = match access.conversion {
            Conversion::Raw => None,
            Conversion::Typed => {
                Some((Format::from_code(generation, access.format.into())?, Select::IDENTITY))
            }
            Conversion::Formatted => {
                let format =
                    buffer.format.ok_or_else(|| Error::new("the buffer has no known format"))?;
                Some((format, buffer.select))
            }
        };
        if let Some((format, select)) = converted {
            let at = locate(0, format.bytes() as usize);
            if let Some(value) = value {
                return self.store_texel(
                    at,
                    format,
                    spread(&self.packed(value, lane), half, 15),
                    half,
                );
            }
            let (channels, certainty) = self.load_texel(at, format, select, half)?;
            return Ok(join(channels.map(|bits| (bits, certainty)), half, ty).unpack(ty));
        }
        if let (Opcode::BufferRmw | Opcode::BufferCas, Some(value)) = (data.opcode, value) {
            let update = self.update(access.op, value, operands.get(5).copied(), lane);
            if buffer.add_lane && !access.swizzled {
                return Err(Error::new("the descriptor adds the lane's number; say `swizzled`"));
            }
            let missed =
                if data.opcode == Opcode::BufferCas { Cell::exact(0u8) } else { Cell::UNSPECIFIED };
            let Some(at) = locate(0, size) else { return Ok(missed.fill(ty)) };
            return update.apply(&mut self.machine.global, at);
        }
        let mut bytes =
            value.map_or_else(|| Data::unspecified(size), |value| self.packed(value, lane));
        for piece in (0..size).step_by(4).map(|start| start..size.min(start + 4)) {
            match (locate(piece.start, piece.len()), value) {
                (at, None) => bytes.put(piece.start, &self.read_or_zero(at, piece.len())?),
                (Some(at), Some(_)) => self.machine.global.write(at, &bytes.get(piece))?,
                (None, Some(_)) => {}
            }
        }
        Ok(bytes.unpack(ty))
    }

    pub(super) fn access_image(&mut self, inst: Value, lane: usize) -> Result<Cells> {
        let (data, operands) = (self.func[inst], self.func.operands(inst));
        let access: ImageAccess = data.immediate();
        let ImageAccess { mask, half, .. } = access;
        let generation = self.machine.target.generation();
        let image = ImageDescriptor::decode(generation, self.words(operands[0], lane)?)?;
        let stores = data.opcode == Opcode::ImageStore;
        let (mut position, mut level) = ([0; 4], 0);
        for (at, &coordinate) in operands[1 + usize::from(stores)..].iter().enumerate() {
            let place =
                access.dimension.axes().get(at).map_or(&mut level, |&axis| &mut position[axis]);
            [*place] = self.words(coordinate, lane)?;
        }
        let locate = |position| image.locate(position).filter(|_| level == 0);
        if stores {
            let channels = spread(&self.packed(operands[1], lane), half, mask);
            return self.store_texel(locate(position), image.format, channels, half);
        }
        let wanted = (0..4).filter(|channel| mask >> channel & 1 != 0);
        let first = mask.trailing_zeros() as usize;
        let sources: Vec<_> = match access.gathers(&self.machine.target) {
            true => (0..4).map(|sample| (position[3] & !3 | sample, first)).collect(),
            false => wanted.map(|channel| (position[3], channel)).collect(),
        };
        let mut values = Vec::new();
        for (sample, channel) in sources {
            let at = locate([position[0], position[1], position[2], sample]);
            let (channels, certainty) = self.load_texel(at, image.format, image.select, half)?;
            values.push((channels[channel], certainty));
        }
        // Any padding, then the status.
        values.extend([(0, Certainty::Exact); 5]);
        Ok(join(values, half, data.ty).unpack(data.ty))
    }
}
