//! The names of special registers and of the values of fields.

use std::ops::RangeInclusive;

use crate::Target;
use crate::isa::{Flags, Op, sgpr};
use crate::target::Isa::{
    Gfx90a, Gfx700, Gfx803, Gfx900, Gfx942, Gfx950, Gfx1010, Gfx1030, Gfx1100, Gfx1150, Gfx1200,
};
use crate::target::{Generation, Isa};

/// Pairs of registers, whose halves add `_lo` and `_hi`.
pub const PAIRS: [(&str, u32); 6] = [
    ("vcc", sgpr::VCC),
    ("exec", sgpr::EXEC),
    ("flat_scratch", sgpr::FLAT_SCRATCH),
    ("xnack_mask", sgpr::XNACK_MASK),
    ("tba", sgpr::TBA),
    ("tma", sgpr::TMA),
];

/// Other special registers. The prefix `src_` may be left out.
pub const SINGLES: [(&str, u32); 10] = [
    ("m0", sgpr::M0),
    ("null", sgpr::NULL),
    ("src_shared_base", sgpr::SHARED_BASE),
    ("src_shared_limit", sgpr::SHARED_LIMIT),
    ("src_private_base", sgpr::PRIVATE_BASE),
    ("src_private_limit", sgpr::PRIVATE_LIMIT),
    ("src_pops_exiting_wave_id", sgpr::POPS_EXITING_WAVE_ID),
    ("src_vccz", sgpr::VCCZ),
    ("src_execz", sgpr::EXECZ),
    ("src_scc", sgpr::SCC),
];

/// Whether an assembler might take a symbol of this name for a register, or for `off`.
pub fn resembles_register(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name);
    let file = stem.trim_end_matches(|last: char| last.is_ascii_digit());
    let special = name.trim_start_matches("src_").trim_end_matches("_lo").trim_end_matches("_hi");
    let mut known = PAIRS.iter().chain(&SINGLES).map(|it| it.0.trim_start_matches("src_"));
    file != stem && ["v", "s", "a", "acc", "ttmp"].contains(&file)
        || known.any(|known| known == special)
        || ["off", "lds_direct", "pc", "flat_scratch_base"].contains(&special)
}

pub const SELECTIONS: &[&str] =
    &["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"];
pub const UNUSED: &[&str] = &["UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"];
pub const SCOPES: &[&str] = &["SCOPE_CU", "SCOPE_SE", "SCOPE_DEV", "SCOPE_SYS"];
pub const DIMENSION_PREFIX: &str = "SQ_RSRC_IMG_";
pub const DIMENSIONS: &[&str] =
    &["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"];
pub const INDEXED_OPERANDS: &[&str] = &["SRC0", "SRC1", "SRC2", "DST"];
pub const DELAY_SKIPS: &[&str] = &["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"];
pub const DELAYS: &[&str] = &[
    "NO_DEP",
    "VALU_DEP_1",
    "VALU_DEP_2",
    "VALU_DEP_3",
    "VALU_DEP_4",
    "TRANS32_DEP_1",
    "TRANS32_DEP_2",
    "TRANS32_DEP_3",
    "FMA_ACCUM_CYCLE_1",
    "SALU_CYCLE_1",
    "SALU_CYCLE_2",
    "SALU_CYCLE_3",
];

/// The prefix and the names of an instruction's temporal hints. Empty names are reserved.
pub fn hints(op: Op, is_system_scope: bool) -> (&'static str, [&'static str; 8]) {
    let third = |name| if is_system_scope { "BYPASS" } else { name };
    if op.has(Flags::ATOMIC) {
        ("TH_ATOMIC_", ["RT", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "", "CASCADE_NT", ""])
    } else if op.has(Flags::STORE) {
        ("TH_STORE_", ["RT", "NT", "HT", third("WB"), "NT_RT", "RT_NT", "NT_HT", "NT_WB"])
    } else {
        ("TH_LOAD_", ["RT", "NT", "HT", third("LU"), "NT_RT", "RT_NT", "NT_HT", ""])
    }
}

/// Whether a temporal hint, with an atomic's return bit, means anything for an instruction.
pub fn is_known_hint(op: Op, hint: u32) -> bool {
    !hints(op, false).1[hint as usize].is_empty()
}

/// A name, its value, and the processors that know it.
pub type Named = (&'static str, u32, RangeInclusive<Isa>);

/// The value of a name on a target.
pub fn value_of(table: &[Named], name: &str, target: &Target) -> Option<u32> {
    table.iter().find(|it| it.0 == name && it.2.contains(&target.isa())).map(|it| it.1)
}

/// The first name of a value on a target.
pub fn name_of(table: &[Named], value: u32, target: &Target) -> Option<&'static str> {
    table.iter().find(|it| it.1 == value && it.2.contains(&target.isa())).map(|it| it.0)
}

/// Hardware registers, without `HW_REG_`.
pub const HARDWARE_REGISTERS: &[Named] = &[
    ("WAVE_MODE", 1, Gfx1200..=Gfx1200),
    ("WAVE_STATUS", 2, Gfx1200..=Gfx1200),
    ("WAVE_STATE_PRIV", 4, Gfx1200..=Gfx1200),
    ("WAVE_GPR_ALLOC", 5, Gfx1200..=Gfx1200),
    ("WAVE_LDS_ALLOC", 6, Gfx1200..=Gfx1200),
    ("WAVE_EXCP_FLAG_PRIV", 17, Gfx1200..=Gfx1200),
    ("WAVE_EXCP_FLAG_USER", 18, Gfx1200..=Gfx1200),
    ("WAVE_TRAP_CTRL", 19, Gfx1200..=Gfx1200),
    ("WAVE_SCRATCH_BASE_LO", 20, Gfx1200..=Gfx1200),
    ("WAVE_SCRATCH_BASE_HI", 21, Gfx1200..=Gfx1200),
    ("WAVE_HW_ID1", 23, Gfx1200..=Gfx1200),
    ("WAVE_HW_ID2", 24, Gfx1200..=Gfx1200),
    ("WAVE_SCHED_MODE", 26, Gfx1200..=Gfx1200),
    ("SHADER_CYCLES_LO", 29, Gfx1200..=Gfx1200),
    ("SHADER_CYCLES_HI", 30, Gfx1200..=Gfx1200),
    ("MODE", 1, Gfx700..=Gfx1200),
    ("STATUS", 2, Gfx700..=Gfx1200),
    ("TRAPSTS", 3, Gfx700..=Gfx1150),
    ("HW_ID", 4, Gfx700..=Gfx950),
    ("GPR_ALLOC", 5, Gfx700..=Gfx1200),
    ("LDS_ALLOC", 6, Gfx700..=Gfx1200),
    ("IB_STS", 7, Gfx700..=Gfx1200),
    ("SH_MEM_BASES", 15, Gfx900..=Gfx1150),
    ("TBA_LO", 16, Gfx900..=Gfx1030),
    ("TBA_HI", 17, Gfx900..=Gfx1030),
    ("TMA_LO", 18, Gfx900..=Gfx1030),
    ("TMA_HI", 19, Gfx900..=Gfx1030),
    ("XCC_ID", 20, Gfx942..=Gfx950),
    ("FLAT_SCR_LO", 20, Gfx1010..=Gfx1150),
    ("FLAT_SCR_HI", 21, Gfx1010..=Gfx1150),
    ("XNACK_MASK", 22, Gfx1010..=Gfx1010),
    ("HW_ID1", 23, Gfx1010..=Gfx1200),
    ("HW_ID2", 24, Gfx1010..=Gfx1200),
    ("POPS_PACKER", 25, Gfx1010..=Gfx1030),
    ("SHADER_CYCLES", 29, Gfx1030..=Gfx1150),
    ("SQ_PERF_SNAPSHOT_DATA", 21, Gfx942..=Gfx950),
    ("SQ_PERF_SNAPSHOT_DATA1", 22, Gfx942..=Gfx950),
    ("SQ_PERF_SNAPSHOT_PC_LO", 23, Gfx942..=Gfx950),
    ("SQ_PERF_SNAPSHOT_PC_HI", 24, Gfx942..=Gfx950),
    ("PERF_SNAPSHOT_PC_LO", 18, Gfx1100..=Gfx1150),
    ("PERF_SNAPSHOT_PC_HI", 19, Gfx1100..=Gfx1150),
    ("PERF_SNAPSHOT_DATA", 27, Gfx1100..=Gfx1150),
    ("PERF_SNAPSHOT_DATA", 10, Gfx1200..=Gfx1200),
    ("PERF_SNAPSHOT_PC_LO", 11, Gfx1200..=Gfx1200),
    ("PERF_SNAPSHOT_PC_HI", 12, Gfx1200..=Gfx1200),
    ("PERF_SNAPSHOT_DATA1", 15, Gfx1200..=Gfx1200),
    ("PERF_SNAPSHOT_DATA2", 16, Gfx1200..=Gfx1200),
    ("WAVE_DVGPR_ALLOC_LO", 31, Gfx1200..=Gfx1200),
    ("WAVE_DVGPR_ALLOC_HI", 32, Gfx1200..=Gfx1200),
];

/// Messages that take an operation, without `MSG_`.
pub const MESSAGES_WITH_OPERATIONS: &[Named] = &[
    ("GS", 2, Gfx700..=Gfx1030),
    ("GS_DONE", 3, Gfx700..=Gfx1030),
    ("SYSMSG", 15, Gfx700..=Gfx1030),
];

pub const MESSAGE_OPERATIONS: &[Named] = &[
    ("GS_OP_NOP", 0, Gfx700..=Gfx1030),
    ("GS_OP_CUT", 1, Gfx700..=Gfx1030),
    ("GS_OP_EMIT", 2, Gfx700..=Gfx1030),
    ("GS_OP_EMIT_CUT", 3, Gfx700..=Gfx1030),
    ("SYSMSG_OP_ECC_ERR_INTERRUPT", 1, Gfx700..=Gfx1030),
    ("SYSMSG_OP_REG_RD", 2, Gfx700..=Gfx1030),
    ("SYSMSG_OP_HOST_TRAP_ACK", 3, Gfx700..=Gfx803),
    ("SYSMSG_OP_TTRACE_PC", 4, Gfx700..=Gfx1030),
];

/// Messages that take no operation, without `MSG_`.
pub const MESSAGES: &[Named] = &[
    ("INTERRUPT", 1, Gfx700..=Gfx1200),
    ("HS_TESSFACTOR", 2, Gfx1100..=Gfx1200),
    ("DEALLOC_VGPRS", 3, Gfx1100..=Gfx1200),
    ("SAVEWAVE", 4, Gfx803..=Gfx1030),
    ("STALL_WAVE_GEN", 5, Gfx900..=Gfx1150),
    ("HALT_WAVES", 6, Gfx900..=Gfx1150),
    ("ORDERED_PS_DONE", 7, Gfx900..=Gfx1030),
    ("EARLY_PRIM_DEALLOC", 8, Gfx900..=Gfx1030),
    ("GS_ALLOC_REQ", 9, Gfx900..=Gfx1200),
    ("GET_DOORBELL", 10, Gfx900..=Gfx1030),
    ("GET_DDID", 11, Gfx1010..=Gfx1030),
    ("RTN_GET_DOORBELL", 128, Gfx1100..=Gfx1200),
    ("RTN_GET_DDID", 129, Gfx1100..=Gfx1200),
    ("RTN_GET_TMA", 130, Gfx1100..=Gfx1200),
    ("RTN_GET_REALTIME", 131, Gfx1100..=Gfx1200),
    ("RTN_SAVE_WAVE", 132, Gfx1100..=Gfx1200),
    ("RTN_GET_TBA", 133, Gfx1100..=Gfx1200),
    ("RTN_GET_TBA_TO_PC", 134, Gfx1100..=Gfx1200),
    ("RTN_GET_SE_AID_ID", 135, Gfx1200..=Gfx1200),
];

/// A DPP control: its name, its first code, the arguments that count up from there, and the
/// processors that have it.
pub type DppControl = (&'static str, i32, Option<RangeInclusive<i32>>, RangeInclusive<Isa>);

pub const DPP_CONTROLS: &[DppControl] = &[
    ("quad_perm", 0, Some(0..=255), Gfx803..=Gfx1200),
    ("row_shl", 0x101, Some(1..=15), Gfx803..=Gfx1200),
    ("row_shr", 0x111, Some(1..=15), Gfx803..=Gfx1200),
    ("row_ror", 0x121, Some(1..=15), Gfx803..=Gfx1200),
    ("wave_shl", 0x130, Some(1..=1), Gfx803..=Gfx950),
    ("wave_rol", 0x134, Some(1..=1), Gfx803..=Gfx950),
    ("wave_shr", 0x138, Some(1..=1), Gfx803..=Gfx950),
    ("wave_ror", 0x13c, Some(1..=1), Gfx803..=Gfx950),
    ("row_mirror", 0x140, None, Gfx803..=Gfx1200),
    ("row_half_mirror", 0x141, None, Gfx803..=Gfx1200),
    ("row_bcast", 0x142, Some(15..=15), Gfx803..=Gfx950),
    ("row_bcast", 0x143, Some(31..=31), Gfx803..=Gfx950),
    ("row_newbcast", 0x150, Some(0..=15), Gfx90a..=Gfx950),
    ("row_share", 0x150, Some(0..=15), Gfx1010..=Gfx1200),
    ("row_xmask", 0x160, Some(0..=15), Gfx1010..=Gfx1200),
];

/// The name and the argument of a DPP control, if the target has it.
pub fn dpp_control_name(code: i32, target: &Target) -> Option<(&'static str, Option<i32>)> {
    let mut known = DPP_CONTROLS.iter().filter(|control| control.3.contains(&target.isa()));
    known.find_map(|(name, first, arguments, _)| match arguments {
        None => (code == *first).then_some((*name, None)),
        Some(range) => {
            let argument = code.checked_sub(first - range.start())?;
            range.contains(&argument).then_some((*name, Some(argument)))
        }
    })
}

/// The low four bits of a format up to gfx9, without `BUF_DATA_FORMAT_`.
pub const DATA_FORMATS: [&str; 16] = [
    "INVALID",
    "8",
    "16",
    "8_8",
    "32",
    "16_16",
    "10_11_11",
    "11_11_10",
    "10_10_10_2",
    "2_10_10_10",
    "8_8_8_8",
    "32_32",
    "16_16_16_16",
    "32_32_32",
    "32_32_32_32",
    "RESERVED_15",
];

/// The high three bits of a format up to gfx9, without `BUF_NUM_FORMAT_`.
pub const NUMBER_FORMATS: [&str; 8] =
    ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];

/// From gfx10, a format counts through the pairs of a data and a number format that exist.
pub fn unified_formats(target: &Target) -> impl Iterator<Item = (usize, usize)> {
    const INTEGER: u8 = 0x3f;
    const ANY: u8 = 0xbf;
    const WIDE: u8 = 0xb0;
    let (eleven, ten) = match target.generation() {
        Generation::Gfx10 => (ANY, INTEGER),
        _ => (0x80, 0x33),
    };
    let numbers = [
        1, INTEGER, ANY, INTEGER, WIDE, ANY, eleven, eleven, ten, INTEGER, INTEGER, WIDE, ANY,
        WIDE, WIDE,
    ];
    numbers.into_iter().enumerate().flat_map(|(data, numbers)| {
        (0..8).filter(move |number| numbers >> number & 1 != 0).map(move |number| (data, number))
    })
}
