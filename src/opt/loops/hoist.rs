//! Moves what does not change in a loop to before it, while registers last.

use cranelift_entity::SecondaryMap;

use crate::ir::loops::Loop;
use crate::ir::{Access, AddressSpace, Block, Function, Opcode, Value};
use crate::opt::Graph;
use crate::opt::alias::Place;
use crate::opt::dead::Sweeper;
use crate::opt::edit::terminator;
use crate::opt::facts::Facts;

/// The scalar and the vector registers that hoisted values may hold during one loop.
const REGISTERS: [i32; 2] = [40, 32];
/// An instruction leaves at most this many loops, which keeps deep nests linear.
const MOST_LEVELS: usize = 6;

#[derive(Debug, Default)]
pub(crate) struct Hoister {
    /// The registers of each kind that what has left each loop holds.
    held: SecondaryMap<Loop, [i32; 2]>,
}

/// The scalar and the vector registers that a value takes of its own.
fn registers(func: &Function, facts: &Facts, value: Value) -> [i32; 2] {
    let (data, operands) = (&func[value], func.operands(value));
    let dwords = match data.opcode {
        Opcode::Constant | Opcode::Undef | Opcode::GlobalAddr | Opcode::StackAddr => 0,
        Opcode::Bitcast | Opcode::ExtractLane | Opcode::Ireduce | Opcode::Uextend => 0,
        // Memory instructions add these two themselves.
        Opcode::PtrAdd
            if func[operands[1]].opcode == Opcode::Uextend && !facts.of(operands[0]).varies =>
        {
            0
        }
        _ => data.ty.bits().div_ceil(32) as i32,
    };
    if facts.of(value).varies && data.ty.bits() > 1 { [0, dwords] } else { [dwords, 0] }
}

impl Hoister {
    /// Needs each loop to have a preheader, and the uses of each value.
    pub fn run(&mut self, func: &mut Function, graph: &Graph, facts: &Facts, sweeper: &Sweeper) {
        self.held.clear();
        for &block in graph.loops.order() {
            let Some(innermost) = graph.loops.innermost(block) else { continue };
            let mut next = func.first_inst(block);
            while let Some(inst) = next {
                next = func.next_inst(inst);
                let mut nest = std::iter::successors(Some(innermost), |&id| graph.loops.parent(id))
                    .take(MOST_LEVELS);
                let mut home = block;
                while let Some(id) =
                    nest.next().filter(|&id| can_leave(func, graph, facts, inst, home, id))
                    && self.reserve(func, facts, sweeper, inst, id)
                {
                    home = graph.cfg.predecessors(graph.loops.header(id))[0].block;
                }
                if home != block {
                    func.remove(inst);
                    func.insert_before(terminator(func, home), inst);
                }
            }
        }
    }

    fn reserve(
        &mut self,
        func: &Function,
        facts: &Facts,
        sweeper: &Sweeper,
        inst: Value,
        id: Loop,
    ) -> bool {
        let mut growth = registers(func, facts, inst);
        for &operand in func.operands(inst).iter().filter(|&&operand| sweeper.uses(operand) == 1) {
            let freed = registers(func, facts, operand);
            // What takes no register lives on in its operand's.
            if growth != [0; 2] {
                growth = [growth[0] - freed[0], growth[1] - freed[1]];
            }
        }
        let held = &mut self.held[id];
        let fits =
            (0..2).all(|kind| growth[kind] <= 0 || held[kind] + growth[kind] <= REGISTERS[kind]);
        if fits {
            *held = [held[0] + growth[0], held[1] + growth[1]];
        }
        fits
    }
}

/// Whether an instruction in `block` gives the same result before the loop, and is harmless there.
fn can_leave(
    func: &Function,
    graph: &Graph,
    facts: &Facts,
    inst: Value,
    block: Block,
    id: Loop,
) -> bool {
    let is_inside = |&operand: &Value| {
        func.block_of(operand).is_some_and(|home| graph.loops.contains(id, home))
    };
    let is_fixed_load = || {
        let place = Place::of(func, facts, inst).filter(|_| func[inst].opcode == Opcode::Load);
        place.is_some_and(|place| {
            place.space == AddressSpace::Constant || func[inst].immediate::<Access>().invariant
        })
    };
    !func.operands(inst).iter().any(is_inside)
        && (func[inst].opcode.is_pure() || block == graph.loops.header(id) && is_fixed_load())
}
