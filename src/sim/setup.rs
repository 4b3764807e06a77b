//! What the runtime and the hardware put in memory and in registers before a kernel starts.

use super::Launch;
use super::alu::Mode;
use super::dispatch::Context;
use super::memory::{PRIVATE_APERTURE, SCRATCH_BASE, SHARED_APERTURE};
use super::wave::Wave;
use crate::descriptor::{BufferDescriptor, Swizzle};
use crate::isa::{Operand, sgpr};
use crate::object::{ArgumentKind, DescriptorField as Field, Hidden, Input, Kernel};
use crate::target::{Features, Generation};

/// Where the queue lies after the dispatch packet.
const QUEUE: u64 = 64;

fn put(bytes: &mut [u8], at: u64, size: u32, value: u64) {
    let size = (size as usize).min(8);
    if let Some(field) = bytes.get_mut(at as usize..at as usize + size) {
        field.copy_from_slice(&value.to_le_bytes()[..size]);
    }
}

fn dimensions(launch: &Launch) -> u64 {
    (1..3).rfind(|&axis| launch.grid[axis] > 1 || launch.block[axis] > 1).unwrap_or(0) as u64 + 1
}

/// Fills in the hidden arguments that the metadata lists, and no others.
pub fn fill_hidden_arguments(kernarg: &mut [u8], kernel: &Kernel, launch: &Launch, packet: u64) {
    for argument in kernel.metadata.iter().flat_map(|metadata| &metadata.arguments) {
        let ArgumentKind::Hidden(hidden) = argument.kind else { continue };
        let value = match hidden {
            Hidden::BlockCountX | Hidden::BlockCountY | Hidden::BlockCountZ => {
                launch.grid[hidden as usize - Hidden::BlockCountX as usize].into()
            }
            Hidden::GroupSizeX | Hidden::GroupSizeY | Hidden::GroupSizeZ => {
                launch.block[hidden as usize - Hidden::GroupSizeX as usize].into()
            }
            Hidden::GridDims => dimensions(launch),
            Hidden::DynamicLdsSize => launch.dynamic_lds.into(),
            Hidden::PrivateBase => PRIVATE_APERTURE.into(),
            Hidden::SharedBase => SHARED_APERTURE.into(),
            Hidden::QueuePointer => packet + QUEUE,
            _ => 0,
        };
        put(kernarg, argument.offset.into(), argument.size, value);
    }
}

/// The size of an HSA dispatch packet and the start of a queue.
pub const PACKET_BYTES: usize = 256;

/// Writes the dispatch packet, and the apertures in the queue.
pub fn fill_packet(bytes: &mut [u8], cx: &Context, descriptor: u64) {
    const KERNEL_DISPATCH: u64 = 2;
    put(bytes, 0, 2, KERNEL_DISPATCH);
    put(bytes, 2, 2, dimensions(&cx.launch));
    for (axis, (groups, size)) in (0..).zip(cx.launch.grid.into_iter().zip(cx.launch.block)) {
        put(bytes, 4 + 2 * axis, 2, size.into());
        put(bytes, 12 + 4 * axis, 4, u64::from(groups) * u64::from(size));
    }
    put(bytes, 24, 4, cx.scratch_bytes.into());
    put(bytes, 28, 4, cx.lds_bytes.into());
    put(bytes, 32, 8, descriptor);
    put(bytes, 40, 8, cx.kernarg);
    put(bytes, QUEUE + 0x40, 4, SHARED_APERTURE.into());
    put(bytes, QUEUE + 0x44, 4, PRIVATE_APERTURE.into());
}

/// Starts a wave as its kernel's descriptor asks.
pub fn start_wave<'p>(cx: &Context<'p>, group: [u32; 3], index: usize, kernarg: &[u8]) -> Wave<'p> {
    let (descriptor, target) = (&cx.kernel.descriptor, &cx.target);
    let mut wave = Wave::new(index, target.wave_size() as usize, cx.vgprs, cx.agprs);
    wave.pc = cx.entry;
    wave.scratch_start = SCRATCH_BASE + u64::from(cx.scratch_offset(index));
    let modern = target.generation() >= Generation::Gfx12;
    wave.mode.0 = descriptor.get(Field::FLOAT_MODE)
        | (Mode::DX10_CLAMP * (descriptor.get(Field::DX10_CLAMP) | u32::from(modern)))
        | (Mode::F16_SATURATES * descriptor.get(Field::F16_OVERFLOW))
        | (Mode::IEEE * descriptor.get(Field::IEEE_MODE));
    let items = cx.launch.block.iter().product::<u32>() as usize;
    let active = (items - index * wave.lanes).min(wave.lanes);
    wave.set_scalar(Operand::sgpr(sgpr::EXEC, 2), u64::MAX >> (64 - active));
    set_scalar_inputs(&mut wave, cx, group);

    let first = descriptor.inputs().unpadded_user_sgprs(target) as usize;
    let preloaded =
        kernarg.as_chunks().0.iter().skip(descriptor.get(Field::PRELOAD_OFFSET) as usize);
    for (at, &word) in preloaded.take(descriptor.get(Field::PRELOAD_LENGTH) as usize).enumerate() {
        wave.scalars[first + at] = u32::from_le_bytes(word);
        // The first 256 bytes load the same registers, for firmware that cannot.
        wave.pc = cx.entry + 256;
    }

    let [width, height, _] = cx.launch.block;
    let axes = descriptor.get(Field::LAST_WORKITEM_AXIS).min(2) + 1;
    let (exec, first_item) = (wave.exec(), index * wave.lanes);
    let id = |lane: usize, axis: u32| {
        let item = (first_item + lane) as u32;
        [item % width, item / width % height, item / width / height][axis as usize]
    };
    if target.has(Features::PACKED_WORKITEM_IDS) {
        let packed = |lane, _| (0..axes).map(|axis| id(lane, axis) << (10 * axis)).sum();
        wave.update(Operand::vgpr(0, 1), 0, exec, packed);
    } else {
        (0..axes).for_each(|axis| {
            wave.update(Operand::vgpr(axis, 1), 0, exec, |lane, _| id(lane, axis))
        });
    }
    wave
}

fn set_scalar_inputs(wave: &mut Wave, cx: &Context, group: [u32; 3]) {
    let (descriptor, target) = (&cx.kernel.descriptor, &cx.target);
    let offset = cx.scratch_offset(wave.index);
    let flat_scratch = match target.generation() {
        Generation::Gfx7 | Generation::Gfx8 => u64::from(cx.scratch_bytes) << 32,
        _ => SCRATCH_BASE,
    };
    let in_ttmp = target.has(Features::WORKGROUP_IDS_IN_TTMP);
    let has_z = descriptor.inputs().contains(Input::WorkgroupIdZ);
    let y_and_z = group[1] | if has_z { group[2] << 16 } else { 0 };
    let values = [
        (Input::DispatchPointer, cx.packet),
        (Input::QueuePointer, cx.packet + QUEUE),
        (Input::KernargPointer, cx.kernarg),
        (Input::DispatchId, 0),
        (Input::FlatScratchInit, flat_scratch),
        (Input::ScratchSize, cx.scratch_bytes.into()),
        (Input::WorkgroupIdX, group[0].into()),
        (Input::WorkgroupIdY, if in_ttmp { y_and_z } else { group[1] }.into()),
        (Input::WorkgroupIdZ, if in_ttmp { y_and_z } else { group[2] }.into()),
        (
            Input::WorkgroupInfo,
            (usize::from(wave.index == 0) << 31 | wave.index << 20 | cx.waves) as u64,
        ),
        (Input::ScratchWaveOffset, offset.into()),
    ];
    for (input, value) in values {
        if let Some(place) = descriptor.place(target, input) {
            wave.set_scalar(place.register, value);
        }
    }
    if let Some(place) = descriptor.place(target, Input::ScratchBuffer) {
        let swizzle = Some(Swizzle { element_bytes: 4, index_stride: target.wave_size() });
        let buffer = BufferDescriptor {
            swizzle,
            add_lane: true,
            ..BufferDescriptor::raw(SCRATCH_BASE, u32::MAX)
        };
        for (index, word) in buffer.encode(target.generation()).into_iter().enumerate() {
            wave.set_word(place.register, index, word);
        }
    }
    if target.has(Features::ARCHITECTED_SCRATCH)
        && descriptor.inputs().contains(Input::ScratchWaveOffset)
    {
        wave.set_scalar(Operand::sgpr(sgpr::FLAT_SCRATCH, 2), wave.scratch_start);
    }
    if in_ttmp {
        wave.scalars[sgpr::TTMP0 as usize + 8] = (wave.index as u32) << 25;
    }
}
