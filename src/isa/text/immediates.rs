//! The symbolic forms of immediates, such as `vmcnt(0)` and `hwreg(...)`, written and read.
//!
//! A value that its symbolic form would not give back is written as a number.

use std::fmt::{self, Write};

use super::names::{self, DELAY_SKIPS, DELAYS, HARDWARE_REGISTERS, INDEXED_OPERANDS, MESSAGES};
use super::parse::Parser;
use crate::isa::{Depctr, Immediate, Waitcnt};
use crate::target::Generation;
use crate::{Result, Target};

const DEPCTRS: [(&str, Depctr); 7] = [
    ("hold_cnt", Depctr::HOLD_CNT),
    ("sa_sdst", Depctr::SA_SDST),
    ("va_vdst", Depctr::VA_VDST),
    ("va_sdst", Depctr::VA_SDST),
    ("va_ssrc", Depctr::VA_SSRC),
    ("va_vcc", Depctr::VA_VCC),
    ("vm_vsrc", Depctr::VM_VSRC),
];
const COUNTERS: [&str; 3] = ["vmcnt", "expcnt", "lgkmcnt"];
/// The parts of `s_delay_alu`: name, shift, mask and the names of the values.
const DELAY_PARTS: [(&str, u32, i32, &[&str]); 3] =
    [("instid0", 0, 15, DELAYS), ("instskip", 4, 7, DELAY_SKIPS), ("instid1", 7, 15, DELAYS)];

const SWIZZLES: [&str; 7] =
    ["QUAD_PERM", "BITMASK_PERM", "BROADCAST", "SWAP", "REVERSE", "FFT", "ROTATE"];
const QUAD_PERM: i32 = 0x8000;
const ROTATE: i32 = 0xc000;
const FFT: i32 = 0xe000;

fn counts(waitcnt: Waitcnt) -> [u8; 3] {
    [waitcnt.vm, waitcnt.exp, waitcnt.lgkm]
}

/// Writes `name(value)` for each part that waits, or for all of them if none does.
fn write_waits(out: &mut String, prefix: &str, parts: &[(&str, u32, u32)]) -> fmt::Result {
    let waits = parts.iter().any(|(_, value, most)| value != most);
    for (name, value, _) in parts.iter().filter(|(_, value, most)| value != most || !waits) {
        write!(out, "{prefix}{name}({value}) ")?;
    }
    out.pop();
    Ok(())
}

pub fn write_immediate(
    out: &mut String,
    kind: Immediate,
    imm: i32,
    target: &Target,
) -> fmt::Result {
    let bits = imm & 0xffff;
    match kind {
        Immediate::Waitcnt if Waitcnt::unpack(bits, target).pack(target) == bits => {
            let [given, most] = [Waitcnt::unpack(bits, target), Waitcnt::none(target)].map(counts);
            let parts = [0, 1, 2].map(|at| (COUNTERS[at], given[at].into(), most[at].into()));
            write_waits(out, "", &parts)
        }
        Immediate::Depctr if bits & !Depctr::none(target) == 0 => {
            let none = Depctr::none(target);
            let parts = DEPCTRS.map(|(name, counter)| (name, counter.get(bits), counter.get(none)));
            write_waits(out, "depctr_", &parts[usize::from(parts[0].2 == 0)..])
        }
        Immediate::Delay if bits != 0 && bits >> 11 == 0 => {
            let start = out.len();
            for (name, shift, mask, values) in DELAY_PARTS {
                let Some(value) = values.get((bits >> shift & mask) as usize) else {
                    out.truncate(start);
                    return write!(out, "{bits:#x}");
                };
                if *value != values[0] {
                    out.extend([
                        if out.len() == start { "" } else { " | " },
                        name,
                        "(",
                        value,
                        ")",
                    ]);
                }
            }
            Ok(())
        }
        Immediate::Hwreg => {
            let (number, first, width) = (bits as u32 & 63, bits >> 6 & 31, (bits >> 11) + 1);
            match names::name_of(HARDWARE_REGISTERS, number, target) {
                Some(name) => write!(out, "hwreg(HW_REG_{name}")?,
                None => write!(out, "hwreg({number}")?,
            }
            if width == 32 && first == 0 {
                write!(out, ")")
            } else {
                write!(out, ", {first}, {width})")
            }
        }
        Immediate::Message => match names::name_of(MESSAGES, bits as u32, target) {
            Some(name) => write!(out, "sendmsg(MSG_{name})"),
            None => write!(out, "{bits}"),
        },
        Immediate::GprIdx => {
            let set = INDEXED_OPERANDS.iter().enumerate().filter(|(at, _)| bits >> at & 1 != 0);
            write!(out, "gpr_idx({})", set.map(|(_, name)| *name).collect::<Vec<_>>().join(","))
        }
        Immediate::Swizzle => write_swizzle(out, bits),
        Immediate::Decimal | Immediate::Optional | Immediate::Delay if bits <= 64 => {
            write!(out, "{bits}")
        }
        Immediate::Decimal if bits == 0xffff => write!(out, "-1"),
        _ => write!(out, "{bits:#x}"),
    }
}

/// The lane that a bit-mask swizzle reads is `(lane & and | or) ^ xor`.
const fn bit_masks(and: i32, or: i32, xor: i32) -> i32 {
    and | or << 5 | xor << 10
}

fn write_swizzle(out: &mut String, bits: i32) -> fmt::Result {
    let [and, or, xor] = [0, 5, 10].map(|shift| bits >> shift & 31);
    let is_power = |value: i32| value.count_ones() == 1;
    match bits >> 8 {
        0x80 => {
            let [a, b, c, d] = [0, 2, 4, 6].map(|shift| bits >> shift & 3);
            write!(out, "swizzle(QUAD_PERM,{a},{b},{c},{d})")
        }
        0..0x80 if and == 31 && or == 0 && is_power(xor) => write!(out, "swizzle(SWAP,{xor})"),
        0..0x80 if and == 31 && or == 0 && xor != 0 && is_power(xor + 1) => {
            write!(out, "swizzle(REVERSE,{})", xor + 1)
        }
        0..0x80 if and != 31 && is_power(32 - and) && or < 32 - and && xor == 0 => {
            write!(out, "swizzle(BROADCAST,{},{or})", 32 - and)
        }
        _ => write!(out, "{bits}"),
    }
}

impl Parser<'_, '_> {
    /// The immediate of a scalar instruction, or a swizzle.
    pub fn immediate(&mut self, kind: Immediate) -> Result<i32> {
        let word = self.cursor.peek_word();
        match kind {
            Immediate::Waitcnt if word.contains("cnt") => self.waitcnt(),
            Immediate::Depctr if word.starts_with("depctr_") => self.depctr(),
            Immediate::Delay if word.starts_with("inst") => self.delay(),
            Immediate::Hwreg if self.cursor.eat_call("hwreg") => {
                self.closed(Self::hardware_register)
            }
            Immediate::Message if self.cursor.eat_call("sendmsg") => self.closed(Self::message),
            Immediate::GprIdx if self.cursor.eat_call("gpr_idx") => {
                self.closed(Self::indexed_operands)
            }
            Immediate::Swizzle if self.cursor.eat_call("swizzle") => self.closed(Self::swizzle),
            Immediate::Signed => Ok((self.integer(-0x8000..=0xffff)? as i16).into()),
            _ => Ok(self.integer(-0x8000..=0xffff)? & 0xffff),
        }
    }

    fn closed(&mut self, inside: fn(&mut Self) -> Result<i32>) -> Result<i32> {
        let value = inside(self)?;
        self.cursor.expect(b')').map(|()| value)
    }

    /// Reads `name(...)` for several of `names`, each once, and calls `inside` with its position.
    fn parts(
        &mut self,
        prefix: &str,
        names: &[&str],
        mut inside: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        let mut seen = 0;
        loop {
            let start = self.cursor.position();
            let index = self.cursor.choice(prefix, names)?;
            if seen >> index & 1 != 0 {
                return Err(self.cursor.error_from(start, "this is given twice"));
            }
            seen |= 1 << index;
            self.cursor.expect(b'(')?;
            inside(self, index as usize)?;
            self.cursor.expect(b')')?;
            let continues = b"&,|".iter().any(|&separator| self.cursor.eat(separator));
            if !continues && self.cursor.at_line_end() {
                return Ok(());
            }
        }
    }

    fn waitcnt(&mut self) -> Result<i32> {
        let mut given = counts(Waitcnt::none(self.target));
        self.parts("", &COUNTERS, |parser, index| {
            parser.integer(0..=given[index].into()).map(|count| given[index] = count as u8)
        })?;
        let [vm, exp, lgkm] = given;
        Ok(Waitcnt { vm, exp, lgkm }.pack(self.target))
    }

    fn depctr(&mut self) -> Result<i32> {
        let mut imm = Depctr::none(self.target);
        self.parts("depctr_", &DEPCTRS.map(|it| it.0), |parser, index| {
            let counter = DEPCTRS[index].1;
            let count = parser.integer(0..=counter.get(imm).into())?;
            imm = counter.set(imm, count as u32);
            Ok(())
        })?;
        Ok(imm)
    }

    fn delay(&mut self) -> Result<i32> {
        let mut imm = 0;
        self.parts("", &DELAY_PARTS.map(|it| it.0), |parser, index| {
            let (_, shift, _, values) = DELAY_PARTS[index];
            parser.cursor.choice("", values).map(|value| imm |= value << shift)
        })?;
        Ok(imm as i32)
    }

    /// A name with this prefix from the table, or a number.
    fn named(&mut self, prefix: &str, table: &[names::Named], most: i64) -> Result<i32> {
        let Some(name) = self.cursor.peek_word().strip_prefix(prefix) else {
            return self.integer(0..=most);
        };
        let processor = self.target.processor().name;
        let unknown = || self.cursor.error(format!("`{prefix}{name}` is unknown on {processor}"));
        let value = names::value_of(table, name, self.target).ok_or_else(unknown)?;
        self.cursor.word();
        Ok(value as i32)
    }

    /// A comma and a number.
    fn argument(&mut self, least: i64, most: i64) -> Result<i32> {
        self.cursor.expect(b',')?;
        self.integer(least..=most)
    }

    fn hardware_register(&mut self) -> Result<i32> {
        let number = self.named("HW_REG_", HARDWARE_REGISTERS, 63)?;
        let has_bits = self.cursor.peek(0) == b',';
        let (first, width) =
            if has_bits { (self.argument(0, 31)?, self.argument(1, 32)?) } else { (0, 32) };
        Ok(number | first << 6 | (width - 1) << 11)
    }

    fn message(&mut self) -> Result<i32> {
        let has_operation = self.target.generation() < Generation::Gfx11;
        let name = self.cursor.peek_word().strip_prefix("MSG_").unwrap_or_default();
        let takes_operation = names::MESSAGES_WITH_OPERATIONS.iter().any(|it| it.0 == name);
        let table = if takes_operation { names::MESSAGES_WITH_OPERATIONS } else { MESSAGES };
        let mut imm = self.named("MSG_", table, if has_operation { 15 } else { 255 })?;
        if self.cursor.eat(b',') {
            let most = |value: i64| if has_operation { value } else { 0 };
            let operation = match self.cursor.peek_word().contains("_OP_") {
                true => self.named("", names::MESSAGE_OPERATIONS, 7)?,
                false => self.integer(0..=most(7))?,
            };
            let stream = if self.cursor.peek(0) == b',' { self.argument(0, most(3))? } else { 0 };
            imm |= operation << 4 | stream << 8;
        }
        Ok(imm)
    }

    fn indexed_operands(&mut self) -> Result<i32> {
        let mut imm = 0;
        while self.cursor.peek(0) != b')' {
            imm |= 1 << self.cursor.choice("", INDEXED_OPERANDS)?;
            self.cursor.eat(b',');
        }
        Ok(imm)
    }

    fn group_size(&mut self, least: i64, most: i64) -> Result<i32> {
        let start = self.cursor.position();
        let size = self.argument(least, most)?;
        if size.count_ones() == 1 {
            Ok(size)
        } else {
            Err(self.cursor.error_from(start, "expected a power of two"))
        }
    }

    fn swizzle(&mut self) -> Result<i32> {
        let has_newer = self.target.generation() >= Generation::Gfx9;
        match SWIZZLES[self.cursor.choice("", &SWIZZLES[..if has_newer { 7 } else { 5 }])? as usize]
        {
            "QUAD_PERM" => {
                (0..4).try_fold(QUAD_PERM, |imm, lane| Ok(imm | self.argument(0, 3)? << (2 * lane)))
            }
            "BITMASK_PERM" => self.swizzle_bits(),
            "BROADCAST" => {
                let size = self.group_size(2, 32)?;
                Ok(bit_masks(32 - size, self.argument(0, (size - 1).into())?, 0))
            }
            "SWAP" => Ok(bit_masks(31, 0, self.group_size(1, 16)?)),
            "REVERSE" => Ok(bit_masks(31, 0, self.group_size(2, 32)? - 1)),
            "FFT" => Ok(FFT | self.argument(0, 31)?),
            _ => Ok(ROTATE | self.argument(0, 1)? << 10 | self.argument(0, 31)? << 5),
        }
    }

    fn swizzle_bits(&mut self) -> Result<i32> {
        self.cursor.expect(b',')?;
        let start = self.cursor.position();
        let letters = self.cursor.string()?;
        let masks = letters.iter().take(5).try_fold(0, |imm, letter| {
            let bit = match letter {
                b'0' => 0,
                b'1' => bit_masks(0, 1, 0),
                b'p' => bit_masks(1, 0, 0),
                b'i' => bit_masks(1, 0, 1),
                _ => return None,
            };
            Some(imm << 1 | bit)
        });
        let invalid = || self.cursor.error_from(start, "expected five of `0`, `1`, `p` and `i`");
        masks.filter(|_| letters.len() == 5).ok_or_else(invalid)
    }
}
