//! Turns a few lines of assembly into a kernel, and runs it.

use wavelift::isa::{Accepts, Field, Format, Inst, Op, Operand, Type, sgpr};
use wavelift::runtime::{Device, Launch, Statistics};
use wavelift::target::Features;
use wavelift::{Result, Target, sim};

/// The bytes of the buffer whose address is the kernel's one argument.
pub const BUFFER: usize = 1024;

/// A file with the kernel `k`, which has 96 VGPRs, 256 bytes of LDS and 16 of scratch memory, and
/// finds its arguments' address in `s[0:1]`.
pub fn kernel_text(body: &str, target: &Target) -> String {
    let when =
        |feature, line: &str| if target.has(feature) { line.to_owned() } else { String::new() };
    let wave32 = format!(".amdhsa_wavefront_size32 {}", u8::from(target.wave_size() == 32));
    let lines = [
        when(Features::UNIFIED_AGPRS, ".amdhsa_accum_offset 80"),
        when(Features::ARCHITECTED_SCRATCH, ".amdhsa_enable_private_segment 1"),
        when(Features::WAVE32, &wave32),
    ];
    format!(
        ".text\n.globl k\n.p2align 8\n.type k,@function\nk:\n{body}\ns_endpgm\n\
         .rodata\n.p2align 6\n.amdhsa_kernel k\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n\
         .amdhsa_next_free_vgpr 96\n.amdhsa_next_free_sgpr 80\n\
         .amdhsa_group_segment_fixed_size 256\n.amdhsa_private_segment_fixed_size 16\n\
         {}\n.end_amdhsa_kernel\n",
        lines.join("\n")
    )
}

/// Runs one workgroup of so many waves, and gives the buffer's words.
pub fn run_with(
    body: &str,
    target: &Target,
    waves: u32,
    options: sim::Options,
) -> Result<(Vec<u32>, Statistics)> {
    let object = wavelift::assembler::assemble(&kernel_text(body, target), target);
    let object = object.unwrap_or_else(|error| panic!("{target}: {error}\n{body}"));
    let device = Device::simulator_with(options);
    let buffer = device.zeroed::<u32>(BUFFER / 4)?;
    let launch = Launch::linear(1, waves * target.wave_size());
    let statistics = device.load(&object)?.kernel("k")?.launch(launch, &[(&buffer).into()])?;
    Ok((buffer.download()?, statistics))
}

/// The instruction with random operands from the first `registers` of each file, if any are legal.
pub fn sample(op: Op, registers: u32, target: &Target, random: &mut fastrand::Rng) -> Option<Inst> {
    let attempt = |_| {
        let mut inst = Inst::new(op, &[]);
        if op.format() == Format::Mimg {
            inst.set(Field::DMASK, [1, 3][random.usize(..2)]);
            inst.set(Field::DIM, [0, 6][random.usize(..2)]);
            inst.set(Field::UNORM, random.u32(..2));
        }
        for (index, slot) in op.row().slots[..op.row().source_range().end].iter().enumerate() {
            let dwords = inst.operand_dwords(index, target);
            let first =
                random.u32(..registers) & !(u32::from(dwords).next_power_of_two().min(4) - 1);
            inst.operands[index] = match slot.accepts {
                _ if slot.ty == Type::Mask => Operand::sgpr(sgpr::VCC, dwords),
                accepts if accepts.contains(Accepts::NOTHING) && random.bool() => Operand::NONE,
                accepts if accepts.contains(Accepts::VGPR) => Operand::vgpr(first, dwords),
                accepts if accepts.contains(Accepts::SGPR) => Operand::sgpr(first, dwords),
                accepts if accepts.contains(Accepts::LITERAL) => Operand::literal(0x1234),
                _ => Operand::NONE,
            };
        }
        Some(inst).filter(|inst| inst.is_legal(target))
    };
    (0..200).find_map(attempt)
}
