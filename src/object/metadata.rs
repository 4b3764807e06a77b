//! The MessagePack note from which runtimes learn a kernel's arguments and sizes.

use rmp::encode::{self, ByteBuf};
use rmp::{Marker, decode};

use super::{Argument, ArgumentKind, Inputs, Modes, Resources};
use crate::target::Features;
use crate::{Error, Result, Target};

/// All that the descriptor and the metadata say of a kernel that is being written.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelInfo<'a> {
    /// What it and its callees use.
    pub resources: Resources,
    /// What it asks the hardware for.
    pub inputs: Inputs,
    /// The modes that it starts in.
    pub modes: Modes,
    /// The explicit arguments, then the hidden ones that it reads.
    pub arguments: &'a [Argument],
    /// The size of the kernarg segment.
    pub kernarg_size: u32,
    /// The alignment of the kernarg segment.
    pub kernarg_align: u32,
    /// The most work-items in a workgroup.
    pub max_workgroup_size: u32,
    /// The only shape of workgroup that it may be launched with.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// Whether the grid must be a whole number of workgroups.
    pub uniform_workgroups: bool,
}

/// What the metadata of a finished object says of a kernel. A missing figure is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelMetadata {
    /// Its name in the source.
    pub name: String,
    /// The symbol of its descriptor.
    pub symbol: String,
    /// The explicit arguments, then the hidden ones.
    pub arguments: Vec<Argument>,
    /// The size of the kernarg segment.
    pub kernarg_size: u32,
    /// The alignment of the kernarg segment.
    pub kernarg_align: u32,
    /// Bytes of workgroup memory, without the dynamic part.
    pub lds_bytes: u32,
    /// Bytes of scratch memory for each lane.
    pub scratch_bytes: u32,
    /// Whether the runtime must add to the scratch memory.
    pub dynamic_stack: bool,
    /// SGPRs, with `vcc` and its kin.
    pub sgprs: u32,
    /// Vector registers; in a unified file, AGPRs too.
    pub vgprs: u32,
    /// AGPRs.
    pub agprs: u32,
    /// SGPRs spilled.
    pub sgpr_spills: u32,
    /// VGPRs spilled.
    pub vgpr_spills: u32,
    /// Lanes in a wave.
    pub wave_size: u32,
    /// The most work-items in a workgroup.
    pub max_workgroup_size: u32,
    /// The only shape of workgroup that it may be launched with.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// Whether the grid must be a whole number of workgroups.
    pub uniform_workgroups: bool,
}

/// The head of a MessagePack value; the members of a map or array follow it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Map(u32),
    Array(u32),
    Text(&'a str),
    Number(i64),
    Flag(bool),
    Nil,
}

impl<'a> Token<'a> {
    #[inline(always)]
    pub(super) fn write(self, out: &mut ByteBuf) {
        match self {
            // Nearly everything is this small, and for a constant key it folds to one copy.
            Self::Text(text) if text.len() < 32 => {
                out.as_mut_vec().push(Marker::FixStr(text.len() as u8).to_u8());
                out.as_mut_vec().extend_from_slice(text.as_bytes());
            }
            Self::Number(number @ 0..128) => out.as_mut_vec().push(number as u8),
            Self::Map(entries) => _ = encode::write_map_len(out, entries),
            Self::Array(length) => _ = encode::write_array_len(out, length),
            Self::Text(text) => _ = encode::write_str(out, text),
            Self::Number(number) => _ = encode::write_sint(out, number),
            Self::Flag(flag) => _ = encode::write_bool(out, flag),
            Self::Nil => _ = encode::write_nil(out),
        }
    }

    pub(super) fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        Some(match Marker::from_u8(*bytes.first()?) {
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
                Self::Map(decode::read_map_len(bytes).ok()?)
            }
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
                Self::Array(decode::read_array_len(bytes).ok()?)
            }
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                let length = decode::read_str_len(bytes).ok()? as usize;
                Self::Text(str::from_utf8(bytes.split_off(..length)?).ok()?)
            }
            Marker::True | Marker::False => Self::Flag(decode::read_bool(bytes).ok()?),
            Marker::Null => decode::read_nil(bytes).map(|()| Self::Nil).ok()?,
            _ => Self::Number(decode::read_int(bytes).ok()?),
        })
    }
}

/// A map that counts its entries as they are written.
struct MapWriter<'a> {
    out: &'a mut ByteBuf,
    head: usize,
    entries: u8,
}

impl<'a> MapWriter<'a> {
    /// Reserves the head of a map of up to `capacity` entries.
    fn new(out: &'a mut ByteBuf, capacity: u32) -> Self {
        Token::Map(capacity).write(out);
        Self { head: out.as_slice().len() - 1, out, entries: 0 }
    }

    #[inline]
    fn entry(&mut self, key: &str, value: Token) {
        self.entries += 1;
        Token::Text(key).write(self.out);
        value.write(self.out);
    }

    #[inline]
    fn number(&mut self, key: &str, number: u32) {
        self.entry(key, Token::Number(number.into()));
    }

    /// Both sizes of head end in the count: the short one in its low four bits.
    fn finish(self) {
        let last = &mut self.out.as_mut_vec()[self.head];
        *last = *last & 0x80 | self.entries;
    }
}

/// Appends one entry of `amdhsa.kernels`.
pub(super) fn write_kernel(out: &mut ByteBuf, target: &Target, symbol: &str, kernel: &KernelInfo) {
    let resources = kernel.resources.covering(target, kernel.inputs);
    let mut map = MapWriter::new(out, 32);
    map.entry(".name", Token::Text(symbol.strip_suffix(".kd").unwrap_or(symbol)));
    map.entry(".symbol", Token::Text(symbol));
    map.entry(".args", Token::Array(kernel.arguments.len() as u32));
    kernel.arguments.iter().for_each(|argument| write_argument(map.out, argument));
    map.number(".kernarg_segment_size", kernel.kernarg_size);
    map.number(".kernarg_segment_align", kernel.kernarg_align.max(4));
    map.number(".group_segment_fixed_size", resources.lds_bytes);
    map.number(".private_segment_fixed_size", resources.scratch_bytes);
    map.entry(".uses_dynamic_stack", Token::Flag(resources.dynamic_stack));
    map.number(".sgpr_count", resources.total_sgprs(target, kernel.inputs));
    map.number(".vgpr_count", resources.total_vgprs(target));
    if target.has(Features::AGPRS) {
        map.number(".agpr_count", resources.agprs);
    }
    map.number(".sgpr_spill_count", resources.sgpr_spills);
    map.number(".vgpr_spill_count", resources.vgpr_spills);
    map.number(".wavefront_size", target.wave_size());
    map.number(".max_flat_workgroup_size", kernel.max_workgroup_size);
    if let Some(sizes) = kernel.required_workgroup_size {
        map.entry(".reqd_workgroup_size", Token::Array(3));
        sizes.iter().for_each(|&size| Token::Number(size.into()).write(map.out));
    }
    if kernel.uniform_workgroups {
        map.number(".uniform_work_group_size", 1);
    }
    if target.has(Features::WAVE32) {
        map.number(".workgroup_processor_mode", kernel.modes.workgroup_processor.into());
    }
    map.finish();
}

fn write_argument(out: &mut ByteBuf, argument: &Argument) {
    let mut map = MapWriter::new(out, 6);
    if !argument.name.is_empty() {
        map.entry(".name", Token::Text(&argument.name));
    }
    map.number(".offset", argument.offset);
    map.number(".size", argument.size);
    map.entry(".value_kind", Token::Text(argument.kind.name()));
    match argument.kind {
        ArgumentKind::GlobalBuffer => map.entry(".address_space", Token::Text("global")),
        ArgumentKind::DynamicLds { align } => {
            map.entry(".address_space", Token::Text("local"));
            map.number(".pointee_align", align);
        }
        ArgumentKind::Value | ArgumentKind::Hidden(_) => {}
    }
    map.finish();
}

/// Appends the start of the note; the entries of that many kernels must follow.
pub(super) fn write_head(out: &mut ByteBuf, target: &Target, kernels: u32) {
    let mut map = MapWriter::new(out, 3);
    map.entry("amdhsa.version", Token::Array(2));
    Token::Number(1).write(map.out);
    Token::Number(2).write(map.out);
    map.entry("amdhsa.target", Token::Text(&target.full_id()));
    map.entry("amdhsa.kernels", Token::Array(kernels));
    map.finish();
}

/// Reads values from the front of a note. Every method gives `None` on a malformed one.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn map(&mut self, mut entry: impl FnMut(&mut Self, &str) -> Option<()>) -> Option<()> {
        let Token::Map(entries) = Token::read(&mut self.0)? else { return None };
        (0..entries).try_for_each(|_| self.text().and_then(|key| entry(self, key)))
    }

    fn array<T>(&mut self, mut member: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let Token::Array(length) = Token::read(&mut self.0)? else { return None };
        (0..length).map(|_| member(self)).collect()
    }

    fn text(&mut self) -> Option<&'a str> {
        let Token::Text(text) = Token::read(&mut self.0)? else { return None };
        Some(text)
    }

    fn number(&mut self) -> Option<u32> {
        match Token::read(&mut self.0)? {
            Token::Number(number) => number.try_into().ok(),
            Token::Flag(flag) => Some(flag.into()),
            _ => None,
        }
    }

    fn skip(&mut self) -> Option<()> {
        let mut left = 1u64;
        while left > 0 {
            left = (left - 1).checked_add(match Token::read(&mut self.0)? {
                Token::Map(entries) => 2 * u64::from(entries),
                Token::Array(length) => length.into(),
                _ => 0,
            })?;
        }
        Some(())
    }

    fn kernel(&mut self) -> Option<KernelMetadata> {
        let mut kernel = KernelMetadata::default();
        self.map(|value, key| {
            match key {
                ".name" => kernel.name = value.text()?.to_owned(),
                ".symbol" => kernel.symbol = value.text()?.to_owned(),
                ".args" => kernel.arguments = value.array(Self::argument)?,
                ".kernarg_segment_size" => kernel.kernarg_size = value.number()?,
                ".kernarg_segment_align" => kernel.kernarg_align = value.number()?,
                ".group_segment_fixed_size" => kernel.lds_bytes = value.number()?,
                ".private_segment_fixed_size" => kernel.scratch_bytes = value.number()?,
                ".uses_dynamic_stack" => kernel.dynamic_stack = value.number()? != 0,
                ".sgpr_count" => kernel.sgprs = value.number()?,
                ".vgpr_count" => kernel.vgprs = value.number()?,
                ".agpr_count" => kernel.agprs = value.number()?,
                ".sgpr_spill_count" => kernel.sgpr_spills = value.number()?,
                ".vgpr_spill_count" => kernel.vgpr_spills = value.number()?,
                ".wavefront_size" => kernel.wave_size = value.number()?,
                ".max_flat_workgroup_size" => kernel.max_workgroup_size = value.number()?,
                ".reqd_workgroup_size" => {
                    let sizes = value.array(Self::number)?.try_into().ok()?;
                    kernel.required_workgroup_size = Some(sizes);
                }
                ".uniform_work_group_size" => kernel.uniform_workgroups = value.number()? != 0,
                _ => value.skip()?,
            }
            Some(())
        })?;
        Some(kernel)
    }

    fn argument(&mut self) -> Option<Argument> {
        let (mut argument, mut kind, mut align) = (Argument::default(), "", 1);
        self.map(|value, key| {
            match key {
                ".name" => argument.name = value.text()?.to_owned(),
                ".offset" => argument.offset = value.number()?,
                ".size" => argument.size = value.number()?,
                ".value_kind" => kind = value.text()?,
                ".pointee_align" => align = value.number().filter(|n| n.is_power_of_two())?,
                _ => value.skip()?,
            }
            Some(())
        })?;
        Some(Argument { kind: ArgumentKind::from_name(kind, align), ..argument })
    }
}

/// The kernels that a note describes.
pub(super) fn read_kernels(note: &[u8]) -> Result<Vec<KernelMetadata>> {
    let mut kernels = Vec::new();
    let read = Reader(note).map(|value, key| match key {
        "amdhsa.kernels" => value.array(Reader::kernel).map(|found| kernels = found),
        _ => value.skip(),
    });
    read.map(|()| kernels).ok_or_else(|| Error::new("the code object's metadata is malformed"))
}
