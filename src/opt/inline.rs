//! Inlines calls.
//!
//! Sizes are summed from the leaves up to decide, and bodies are copied from the roots down, so
//! the work is that of writing the result.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};

use super::edit::{Values, append_jump, move_tail, terminator};
use crate::ir::cfg::Cfg;
use crate::ir::{Block, Edge, FuncRef, Function, Module, Opcode, StackSlot, Value};

/// The most instructions that the extra copies of one function may add up to.
const MOST_GROWTH: u64 = 50_000;
/// The same for all functions together, beyond four times the module's own size.
const MOST_TOTAL_GROWTH: u64 = 200_000;
/// A function of this many instructions is inlined however often it is called.
const SMALL: u64 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Search {
    #[default]
    Unseen,
    Open,
    Done,
}

#[derive(Clone, Debug, Default)]
struct Node {
    search: Search,
    /// Its part of `Inliner::callees`.
    callees: std::ops::Range<usize>,
    calls: u64,
    /// With what is inlined into it.
    size: u64,
    /// Calls to it stay calls.
    stays: bool,
    address_taken: bool,
}

#[derive(Debug, Default)]
pub(super) struct Inliner {
    nodes: SecondaryMap<FuncRef, Node>,
    callees: Vec<FuncRef>,
    /// What is left of the total growth.
    allowance: u64,
    stack: Vec<(FuncRef, usize)>,
    cfg: Cfg,
    /// The caller's blocks that have yet to be searched for calls.
    work: Vec<Block>,
    values: Vec<PackedOption<Value>>,
    blocks: Vec<Block>,
    edges: Vec<Edge>,
}

impl Inliner {
    pub fn run(&mut self, module: &mut Module) {
        if module.functions.len() < 2 {
            return;
        }
        self.list_calls(module);
        self.allowance =
            MOST_TOTAL_GROWTH + 4 * self.nodes.values().map(|node| node.size).sum::<u64>();
        for root in module.functions.keys() {
            self.decide(root);
        }
        for id in module.functions.keys() {
            let node = &self.nodes[id];
            if !node.callees.is_empty() && (node.stays || node.address_taken || node.calls == 0) {
                let mut caller = std::mem::take(&mut module.functions[id]);
                self.inline_into(&mut caller, module);
                module.functions[id] = caller;
            }
        }
    }

    fn list_calls(&mut self, module: &Module) {
        self.nodes.clear();
        self.callees.clear();
        for (id, func) in &module.functions {
            let start = self.callees.len();
            for inst in (0..func.value_count()).map(Value::new) {
                // What is in an unreachable block is not verified.
                let Some(other) = func
                    .referenced_function(inst)
                    .filter(|&other| module.functions.is_valid(other))
                else {
                    continue;
                };
                if func[inst].opcode == Opcode::Call {
                    self.nodes[other].calls += 1;
                    self.callees.push(other);
                } else {
                    self.nodes[other].address_taken = true;
                }
            }
            let node = &mut self.nodes[id];
            (node.callees, node.size) = (start..self.callees.len(), func.value_count() as u64);
            node.stays = func.attributes.no_inline || func.block_count() == 0;
        }
        for relocation in module.globals.values().flat_map(|global| &global.relocations) {
            if let crate::ir::Symbol::Function(id) = relocation.symbol {
                self.nodes[id].address_taken = true;
            }
        }
    }

    /// Searches depth first. One function of each cycle stays, and so does one that is too large.
    fn decide(&mut self, root: FuncRef) {
        self.open(root);
        while let Some((id, next)) = self.stack.pop() {
            let callees = self.nodes[id].callees.clone();
            if next < callees.end {
                self.stack.push((id, next + 1));
                self.open(self.callees[next]);
                continue;
            }
            let inlined = self.callees[callees].iter().map(|&callee| &self.nodes[callee]);
            let added: u64 = inlined.filter(|callee| !callee.stays).map(|callee| callee.size).sum();
            let node = &mut self.nodes[id];
            (node.search, node.size) = (Search::Done, node.size + added);
            let growth = node.size * node.calls.saturating_sub(1);
            node.stays |= node.size > SMALL && growth > MOST_GROWTH.min(self.allowance);
            self.allowance = self.allowance.saturating_sub(if node.stays { 0 } else { growth });
        }
    }

    fn open(&mut self, id: FuncRef) {
        let node = &mut self.nodes[id];
        match node.search {
            Search::Unseen => {
                node.search = Search::Open;
                self.stack.push((id, node.callees.start));
            }
            Search::Open => node.stays = true,
            Search::Done => {}
        }
    }

    fn inline_into(&mut self, caller: &mut Function, module: &Module) {
        self.cfg.compute(caller);
        self.work.extend_from_slice(self.cfg.order());
        while let Some(block) = self.work.pop() {
            // Going backwards, each split of the block moves few instructions.
            let mut previous = caller.last_inst(block);
            while let Some(inst) = previous {
                previous = caller.previous_inst(inst);
                if caller[inst].opcode == Opcode::Call
                    && !self.nodes[caller[inst].immediate()].stays
                {
                    self.replace_call(
                        caller,
                        block,
                        inst,
                        &module.functions[caller[inst].immediate()],
                    );
                }
            }
        }
    }

    fn replace_call(
        &mut self,
        caller: &mut Function,
        block: Block,
        call: Value,
        callee: &Function,
    ) {
        let after = caller.make_block();
        for &ty in &callee.results {
            match caller.next_inst(call).filter(|&next| caller[next].opcode == Opcode::CallResult) {
                Some(result) => {
                    caller.remove(result);
                    caller.attach_param(after, result);
                }
                None => _ = caller.append_param(after, ty),
            }
        }
        move_tail(caller, block, caller.next_inst(call), after);
        caller.remove(call);
        self.copy_body(caller, callee, after);
        let arguments: Values = caller.operands(call).into();
        append_jump(caller, block, self.blocks[callee.entry().index()], &arguments);
    }

    fn copy_body(&mut self, caller: &mut Function, callee: &Function, after: Block) {
        let first_slot = caller.stack_slots.len();
        callee.stack_slots.values().for_each(|&slot| _ = caller.stack_slots.push(slot));
        self.cfg.compute(callee);
        self.values.clear();
        self.values.resize(callee.value_count(), None.into());
        self.blocks.clear();
        self.blocks.resize(callee.block_count(), after);
        for &block in self.cfg.order() {
            self.blocks[block.index()] = caller.make_block();
            self.work.push(self.blocks[block.index()]);
        }
        let values = &mut self.values;
        for &block in self.cfg.order() {
            let copy = self.blocks[block.index()];
            for &param in callee.params(block) {
                values[param.index()] = caller.append_param(copy, callee[param].ty).into();
            }
            for inst in callee.insts(block) {
                let operands = translate(caller, callee, values, callee.operands(inst));
                let data = &callee[inst];
                let bits = match data.opcode {
                    Opcode::StackAddr => {
                        (first_slot + data.immediate::<StackSlot>().index()) as u64
                    }
                    _ => super::alias::without_object(data),
                };
                let new = caller.make(data.opcode, data.ty, bits, &operands);
                (caller[new].flags, caller[new].location) = (data.flags, data.location);
                caller.append(copy, new);
                values[inst.index()] = new.into();
            }
            self.edges.clear();
            for edge in callee.edges(block) {
                let arguments = translate(caller, callee, values, callee.arguments(edge));
                let new = caller.make_edge(self.blocks[edge.target.index()], &arguments);
                self.edges.push(Edge { case: edge.case, ..new });
            }
            caller.set_edges(copy, &self.edges);
            let last = terminator(caller, copy);
            if caller[last].opcode == Opcode::Return {
                let results: Values = caller.operands(last).into();
                caller.remove(last);
                append_jump(caller, copy, after, &results);
            }
        }
    }
}

/// The caller's values for the callee's. Only constants have not been copied yet.
fn translate(
    caller: &mut Function,
    callee: &Function,
    map: &mut [PackedOption<Value>],
    values: &[Value],
) -> Values {
    let translated = values.iter().map(|&value| {
        let (data, entry) = (&callee[value], &mut map[value.index()]);
        let copy =
            entry.expand().unwrap_or_else(|| caller.make(data.opcode, data.ty, data.bits, &[]));
        *entry = copy.into();
        copy
    });
    translated.collect()
}
