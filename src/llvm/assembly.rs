//! Inline assembly that only waits, hints, or keeps the compiler from moving code.

use super::body::Local;
use super::builtins::{SCALAR_LOADS, VECTOR_LOADS, VECTOR_STORES, WORKGROUP_MEMORY};
use super::cursor::{Span, unescape_text};
use super::types::Ty;
use super::{Reader, Values, unsupported};
use crate::ir::{Opcode, Ordering, Scope, Type, Value};
use crate::{Error, Result};

/// The two strings after `asm`.
#[derive(Clone, Copy)]
pub struct Assembly {
    text: Span,
    constraints: Span,
}

/// The counters that a wait names. One that is given as a number waits for all.
fn awaited(wait: &str) -> u32 {
    let counters = [
        ("vmcnt", VECTOR_LOADS | VECTOR_STORES),
        ("loadcnt", VECTOR_LOADS),
        ("vscnt", VECTOR_STORES),
        ("storecnt", VECTOR_STORES),
        ("lgkmcnt", WORKGROUP_MEMORY | SCALAR_LOADS),
        ("dscnt", WORKGROUP_MEMORY),
        ("kmcnt", SCALAR_LOADS),
    ];
    let named = counters.iter().filter(|counter| wait.contains(counter.0));
    (named.map(|counter| counter.1).reduce(|all, bits| all | bits))
        .unwrap_or(VECTOR_LOADS | VECTOR_STORES | WORKGROUP_MEMORY | SCALAR_LOADS)
}

/// The instruction that a statement stands for, and its immediate.
fn instruction(statement: &str) -> Result<(Opcode, u32)> {
    let (mnemonic, operand) = statement.split_once([' ', '\t']).unwrap_or((statement, ""));
    Ok(match (mnemonic, operand.trim().parse::<i32>()) {
        _ if mnemonic.starts_with("s_waitcnt") || mnemonic.starts_with("s_wait_") => {
            (Opcode::WaitMemory, awaited(statement))
        }
        ("s_barrier", _) | ("s_barrier_wait", Ok(-1)) => (Opcode::Barrier, 0),
        ("s_nop", _) | ("s_barrier_signal", Ok(-1)) => (Opcode::ScheduleBarrier, 0),
        ("s_setprio", Ok(level @ 0..4)) => (Opcode::SetPriority, level as u32),
        ("s_sleep", Ok(time @ 0..128)) => (Opcode::Sleep, time as u32),
        _ => {
            let mnemonic: String = mnemonic.chars().take(60).collect();
            return Err(unsupported(format_args!(
                "inline assembly (`{}`)",
                mnemonic.escape_debug()
            )));
        }
    })
}

impl Reader<'_> {
    /// Reads what follows `asm`, up to the arguments.
    pub(super) fn assembly(&mut self) -> Result<Assembly> {
        while !self.cursor.word().is_empty() {}
        let text = self.cursor.string()?;
        self.cursor.expect(b',')?;
        Ok(Assembly { text, constraints: self.cursor.string()? })
    }

    pub(super) fn expand_assembly(
        &mut self,
        assembly: Assembly,
        arguments: &[Value],
        result: Ty,
    ) -> Result<Local> {
        let text = unescape_text(self.cursor.str(assembly.text));
        let constraints = self.cursor.str(assembly.constraints);
        let code = |line| str::split(line, ';').next()?.split("//").next().map(str::trim);
        let mut statements = text.lines().filter_map(code).filter(|code| !code.is_empty());
        let pins_memory = statements.clone().next().is_some() || constraints.contains("{memory}");
        if pins_memory {
            self.fence_at(Ordering::SeqCst, Scope::Thread);
        }
        statements.try_for_each(|statement| {
            let found = instruction(statement);
            let (opcode, number) =
                found.map_err(|error| self.cursor.place(error, assembly.text))?;
            self.emit_with(opcode, number, Type::VOID, &[]);
            self.fence_at(Ordering::SeqCst, Scope::Thread);
            Ok::<(), Error>(())
        })?;

        // Nothing writes an output, so it holds the input that shares its register, if one does.
        let types = self.types.members(result)?;
        let mut outputs: Values = types.iter().map(|member| self.undef(member.0)).collect();
        let takes_argument = |rule: &&str| rule.contains('*') || !rule.starts_with(['=', '~']);
        for (rule, &argument) in constraints.split(',').filter(takes_argument).zip(arguments) {
            if let Some(output) = rule.parse().ok().and_then(|at: usize| outputs.get_mut(at)) {
                self.check_type(argument, self.type_of(*output))?;
                *output = argument;
            }
        }
        self.bundle(result, &outputs)
    }
}
