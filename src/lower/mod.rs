//! Selects machine instructions for legal IR (see [`crate::legalize`]).
//!
//! [`flow`] plans the branches and finds what is uniform. Then one forward walk applies the rules
//! in `isle/lower/` to each instruction. An operation whose operands are all in SGPRs goes to the
//! scalar unit and any other to the vector unit; `emit` makes the operands legal.

mod calls;
mod cleanup;
mod control;
mod emit;
mod entry;
mod flow;
mod fold;
mod inputs;
mod isle;
mod linkage;
mod matrix;
mod memory;
mod mixed;
mod reuse;
mod rules;
mod units;
mod values;
mod vectors;
mod wave;

/// Functions from an instruction to its namesake of another family, which `build/rules.rs` finds.
mod siblings {
    include!(concat!(env!("OUT_DIR"), "/siblings.rs"));
}

use rustc_hash::FxHashMap;

pub use entry::Interface;
pub use linkage::Linkage;
pub use memory::{has_atomic, has_buffer_atomic};

use crate::ir::{Function, Opcode, Value};
use crate::isa::{Kind, Operand};
use crate::machine::code::Code;
use crate::opt::Facts;
use crate::{Error, Result, Target};

/// Lowering's memory, kept from one function to the next.
#[derive(Default)]
pub struct Lowerer {
    flow: flow::Flow,
    state: State,
}

#[derive(Default)]
struct State {
    /// Where each value is; see [`values`].
    locations: Vec<Operand>,
    parts: Vec<Operand>,
    /// For each virtual register, the part of a tuple that it has become.
    merged: Vec<Operand>,
    /// For each virtual register, where the instruction that gave it may be.
    definitions: Vec<u32>,
    /// For each virtual register, the dwords that something reads.
    live: Vec<u32>,
    /// Where the edges write each parameter of a loop.
    carriers: FxHashMap<Value, Operand>,
    steps: Vec<control::StepState>,
    recent: reuse::Recent,
    memory: memory::State,
    hoisted: reuse::Hoisted,
    provided: inputs::Provided,
    /// Where each stack slot and each variable in workgroup memory is.
    slot_offsets: Vec<u32>,
    workgroup_addresses: Vec<u32>,
    /// The locations of the last call's results, and of the function's own.
    call_results: Vec<Operand>,
    results: Vec<Operand>,
    return_address: Operand,
    last_product: matrix::LastProduct,
    interface: Interface,
}

/// What a function is lowered for.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub target: &'a Target,
    pub facts: &'a Facts,
    pub linkage: &'a Linkage,
    /// Set scratch memory up even if the function has no stack, so that it can spill.
    pub wants_scratch: bool,
}

/// The lowering of one function.
struct Context<'a> {
    func: &'a Function,
    target: &'a Target,
    facts: &'a Facts,
    linkage: &'a Linkage,
    flow: &'a flow::Flow,
    state: &'a mut State,
    code: &'a mut Code,
    wants_scratch: bool,
    /// The step and the place in the input that are being lowered.
    position: u32,
    source_location: u32,
    /// The first refusal. Lowering goes on after one, but its code is not used.
    error: Option<Error>,
}

impl Lowerer {
    /// Replaces `code` with the function's, and says what the function asks of its launch.
    pub fn run(
        &mut self,
        func: &mut Function,
        setting: Setting,
        code: &mut Code,
    ) -> Result<&Interface> {
        let Setting { target, facts, linkage, wants_scratch } = setting;
        self.flow.plan(func, facts, target);
        code.clear();
        let state = &mut self.state;
        state.locations.clear();
        state.locations.resize(func.value_count(), Operand::NONE);
        state.parts.clear();
        state.merged.clear();
        state.carriers.clear();
        state.results.clear();
        state.memory.clear();
        state.definitions.clear();
        state.recent = reuse::Recent::default();
        state.hoisted.clear();
        let mut context = Context {
            func,
            target,
            facts,
            linkage,
            flow: &self.flow,
            state,
            code,
            wants_scratch,
            position: 0,
            source_location: func.location,
            error: None,
        };
        context.plan_entry()?;
        context.lower_steps();
        if let Some(error) = context.error {
            return Err(error);
        }
        context.place_hoisted();
        context.clean_up();
        Ok(&self.state.interface)
    }
}

impl Context<'_> {
    fn lower_inst(&mut self, inst: Value) {
        self.source_location = self.func[inst].location;
        if matches!(self.func[inst].opcode, Opcode::Jump | Opcode::Brif) {
            return;
        }
        let start = self.code.insts.len();
        let location = self.apply_rules(inst).unwrap_or_else(|| {
            let data = &self.func[inst];
            self.refuse(format!("`{}` of {}", data.opcode.info().name, data.ty));
            Operand::new(Kind::None, 0, values::part_count(data.ty).min(255) as u8)
        });
        self.fold_sources(start);
        if location.dwords != 0 {
            self.define(inst, location);
        }
    }

    /// Reports something that the target cannot do.
    #[cold]
    fn refuse(&mut self, what: impl std::fmt::Display) {
        self.fail(Error::new(format!("{} does not support {what}", self.target.processor().name)));
    }

    #[cold]
    fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error.at_line(self.source_location));
    }
}
