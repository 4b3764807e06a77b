//! Why an instruction is illegal, kept small until someone wants it in words.

use crate::isa::{Accepts, Form, Format, Inst, Op};
use crate::target::{Features, PROCESSORS};
use crate::{Error, Target};

/// A broken rule.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    /// The index of the operand at fault.
    pub operand: Option<u8>,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug)]
pub enum Problem {
    /// The target lacks the instruction.
    Missing,
    /// It lacks the instruction in this form.
    Form,
    /// The operand should be one of these.
    Kind(Accepts),
    /// The operand should cover so many registers.
    Width(u8),
    /// The operand should start at a multiple of this.
    Alignment(u8),
    /// The immediate should be within these bounds.
    Range(i32, i32),
    /// These bits of `Inst::fields` should be clear.
    Fields(u32),
    /// It reads more scalar values than this.
    ConstantBus(u8),
    Other(&'static str),
}

impl Problem {
    /// Fails unless the rule holds.
    #[inline]
    pub fn unless(self, holds: bool) -> Result<(), Fault> {
        if holds { Ok(()) } else { Err(Fault { operand: None, problem: self }) }
    }

    /// Fails at an operand unless the rule holds.
    #[inline]
    pub fn at_unless(self, operand: usize, holds: bool) -> Result<(), Fault> {
        if holds { Ok(()) } else { Err(Fault { operand: Some(operand as u8), problem: self }) }
    }
}

impl Fault {
    /// The error for someone who has the instruction's text before them.
    #[cold]
    pub fn explain(self, inst: &Inst, target: &Target) -> Error {
        let (name, processor) = (inst.op.mnemonic(target), target.processor().name);
        Error::new(match self.problem {
            Problem::Missing => return missing(inst.op, name, target),
            Problem::Form => {
                format!("`{name}` has no {} form on {processor}", form_name(inst.form))
            }
            Problem::Kind(accepts) => format!("expected {}", describe(accepts)),
            Problem::Width(1) => "expected one register".to_owned(),
            Problem::Width(dwords) => format!("expected {dwords} adjacent registers"),
            Problem::Alignment(step) => {
                format!("these registers must start at a multiple of {step} on {processor}")
            }
            Problem::Range(0, 0) => format!("`{name}` takes no offset on {processor}"),
            Problem::Range(least, most) => {
                format!("expected a value from {least} to {most} on {processor}, not {}", inst.imm)
            }
            Problem::Fields(_) => format!("`{name}` does not take this modifier on {processor}"),
            Problem::ConstantBus(1) => {
                format!("`{name}` can read only one SGPR or literal on {processor}")
            }
            Problem::ConstantBus(limit) => {
                format!("`{name}` can read only {limit} different SGPRs or literals")
            }
            Problem::Other(rule) => rule.to_owned(),
        })
    }

    /// The error with the instruction's text in it.
    #[cold]
    pub fn in_context(self, inst: &Inst, target: &Target) -> Error {
        let reason = self.explain(inst, target);
        let detail = match (self.operand, self.problem) {
            (Some(index), _) => format!(" (operand {index})"),
            (_, Problem::Fields(bits)) => format!(" (fields {bits:#x})"),
            _ => String::new(),
        };
        Error::new(format!("cannot encode `{}`{detail}: {reason}", inst.display(target)))
    }
}

/// The error for an instruction that the target lacks, which says who has it.
pub fn missing(op: Op, name: &str, target: &Target) -> Error {
    let error = Error::new(format!("{} has no instruction `{name}`", target.processor().name));
    let owners = op.processors();
    if op.format() == Format::Pseudo {
        error
    } else {
        error.with_help(format!("it exists on {owners}"))
    }
}

impl Op {
    /// The processors that have the instruction, such as `gfx908, gfx90a and gfx1030 to gfx1201`.
    pub fn processors(self) -> String {
        processors(|target| self.exists_on(target))
    }
}

/// The real processors that pass a test, in words.
pub fn processors(test: impl Fn(&Target) -> bool) -> String {
    let real: Vec<_> =
        PROCESSORS.iter().filter(|it| !it.features.contains(Features::GENERIC)).collect();
    let passes = |processor| test(&Target::new(processor));
    let runs = real.chunk_by(|a, b| passes(a) == passes(b)).filter(|run| passes(run[0]));
    let names = runs.flat_map(|run| match run {
        [first, _, .., last] => vec![format!("{} to {}", first.name, last.name)],
        _ => run.iter().map(|it| it.name.to_owned()).collect(),
    });
    join(&names.collect::<Vec<_>>(), "and")
}

/// A list in words.
pub fn join(items: &[impl AsRef<str>], conjunction: &str) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

fn describe(accepts: Accepts) -> String {
    let kinds = [
        (Accepts::VGPR, "a VGPR"),
        (Accepts::AGPR, "an AGPR"),
        (Accepts::SGPR, "an SGPR"),
        (Accepts::INLINE, "an inline constant"),
        (Accepts::LITERAL, "a literal"),
        (Accepts::NOTHING, "`off`"),
    ];
    let names = kinds.iter().filter(|(kind, _)| accepts.contains(*kind)).map(|(_, name)| name);
    join(&names.collect::<Vec<_>>(), "or")
}

fn form_name(form: Form) -> &'static str {
    match form {
        Form::Full => "stand-alone",
        Form::Short => "32-bit",
        Form::Sdwa => "SDWA",
        Form::Dpp => "DPP",
        Form::Dpp8 => "DPP8",
        Form::FullDpp | Form::FullDpp8 => "64-bit DPP",
        Form::DualX => "first dual-issue",
        Form::DualY => "second dual-issue",
        Form::Scattered => "scattered-address",
    }
}
