//! Removes the instructions and block parameters that no effect depends on, and copies.

use cranelift_entity::EntityRef;

use super::alias::may_write;
use super::edit::{map_operands, original, set_argument};
use super::loops::induction::argument;
use crate::ir::cfg::Cfg;
use crate::ir::{Function, Opcode, Traits, Value};

#[derive(Debug, Default)]
pub(crate) struct Sweeper {
    /// For each live value, its uses; an effect counts as one.
    uses: Vec<u32>,
    work: Vec<Value>,
}

impl Sweeper {
    /// The uses that the value had at the last run.
    #[inline]
    pub fn uses(&self, value: Value) -> u32 {
        self.uses.get(value.index()).copied().unwrap_or(0)
    }

    pub fn run(&mut self, func: &mut Function, cfg: &Cfg) {
        self.uses.clear();
        self.uses.resize(func.value_count(), 0);
        for &block in cfg.order() {
            for inst in func.insts(block) {
                let opcode = func[inst].opcode;
                if may_write(func, inst)
                    || opcode.is(Traits::TERMINATOR)
                    || opcode == Opcode::CallResult
                {
                    self.mark(inst);
                }
            }
        }
        while let Some(value) = self.work.pop() {
            self.mark_inputs(func, cfg, value);
        }
        for &block in cfg.order() {
            let mut next = func.first_inst(block);
            while let Some(inst) = next {
                next = func.next_inst(inst);
                if self.uses(inst) == 0 {
                    func.remove(inst);
                }
            }
            if block == func.entry() || func.params(block).iter().all(|&param| self.uses(param) > 0)
            {
                continue;
            }
            for from in cfg.predecessors(block) {
                let mut list = func.edges(from.block)[from.edge as usize].arguments;
                let mut kept = 0;
                for index in 0..func.params(block).len() {
                    let live = self.uses(func.params(block)[index]) > 0;
                    let arguments = list.as_mut_slice(&mut func.lists);
                    arguments[kept] = arguments[index];
                    kept += usize::from(live);
                }
                list.truncate(kept, &mut func.lists);
                func.edges_mut(from.block).0[from.edge as usize].arguments = list;
            }
            func.retain_params(block, |param| self.uses(param) > 0);
        }
    }

    #[inline]
    fn mark(&mut self, value: Value) {
        self.uses[value.index()] += 1;
        if self.uses[value.index()] == 1 {
            self.work.push(value);
        }
    }

    #[inline]
    fn mark_inputs(&mut self, func: &mut Function, cfg: &Cfg, value: Value) {
        map_operands(func, value, |func, operand| {
            let source = original(func, operand);
            self.mark(source);
            source
        });
        let (Opcode::Param, Some(block)) = (func[value].opcode, func.block_of(value)) else {
            return;
        };
        for &from in cfg.predecessors(block) {
            let source = original(func, argument(func, from, value));
            set_argument(func, from.block, from.edge as usize, func[value].bits as usize, source);
            self.mark(source);
        }
    }
}
