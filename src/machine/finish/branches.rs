//! Removes the jumps that register allocation's empty blocks leave behind.

use crate::isa::{Flags, Inst, Kind, Op};
use crate::machine::code::Code;

/// How many jumps to jumps a branch is taken past. Any bound ends a cycle.
const MAX_HOPS: usize = 4;

/// The branch that is taken exactly when this one is not.
pub fn inverse(branch: Op) -> Option<Op> {
    let pairs = [
        [Op::SCbranchScc0, Op::SCbranchScc1],
        [Op::SCbranchVccz, Op::SCbranchVccnz],
        [Op::SCbranchExecz, Op::SCbranchExecnz],
    ];
    pairs.iter().find_map(|pair| Some(pair[1 - pair.iter().position(|&op| op == branch)?]))
}

/// The block that an instruction branches to.
#[inline]
pub fn label(inst: &Inst) -> Option<usize> {
    (inst.operands[0].kind == Kind::Label).then_some(inst.operands[0].value as usize)
}

/// Where the branches of a function go. The number after the last block stands for its end.
#[derive(Default)]
pub struct Labels {
    /// For each block, the first from there on that has instructions.
    landings: Vec<u32>,
    /// For each landing, whether a branch goes there.
    targets: Vec<bool>,
}

impl Labels {
    pub fn landing(&self, block: usize) -> usize {
        self.landings[block] as usize
    }

    pub fn is_target(&self, block: usize) -> bool {
        self.targets[block]
    }

    /// Shortens the branches of the code, and finds their targets.
    pub fn simplify(&mut self, code: &mut Code) {
        self.drop_falls(code);
        self.mark_targets(code);
        if self.absorb_lone_jumps(code) {
            self.drop_falls(code);
            self.mark_targets(code);
        }
    }

    /// Drops branches to where the wave would fall anyway.
    fn drop_falls(&mut self, code: &mut Code) {
        let count = code.blocks.len();
        self.landings.clear();
        self.landings.resize(count + 1, count as u32);
        for (number, block) in code.blocks.iter_mut().enumerate().rev() {
            let next = self.landings[number + 1];
            let falls = |inst: &Inst| {
                label(inst).is_some_and(|to| to > number && self.landings[to] == next)
            };
            loop {
                match &mut code.insts[block.insts.start as usize..block.insts.end as usize] {
                    [.., last] if falls(last) => {}
                    [.., test, jump] if jump.op == Op::SBranch && falls(test) => {
                        let Some(op) = inverse(test.op) else { break };
                        *test = Inst { op, ..*jump };
                    }
                    _ => break,
                }
                block.insts.end -= 1;
            }
            self.landings[number] = if block.insts.is_empty() { next } else { number as u32 };
        }
    }

    /// Takes each branch past the blocks that only jump on, and marks where it arrives.
    fn mark_targets(&mut self, code: &mut Code) {
        self.targets.clear();
        self.targets.resize(self.landings.len(), false);
        for number in 0..code.blocks.len() {
            for index in code.blocks[number].insts.clone().rev() {
                let Some(mut to) = label(&code.insts[index as usize]) else { break };
                for _ in 0..MAX_HOPS {
                    let Some(further) = lone_jump(code, self.landing(to)) else { break };
                    to = further;
                }
                code.insts[index as usize].operands[0].value = to as u32;
                self.targets[self.landings[to] as usize] = true;
            }
        }
    }

    /// Gives each jump that no branch leads to to the block before it, or drops it if that block
    /// does not fall through. Says whether there was one.
    fn absorb_lone_jumps(&self, code: &mut Code) -> bool {
        let (mut before, mut changed) = (None::<usize>, false);
        for number in 0..code.blocks.len() {
            let own = code.blocks[number].insts.clone();
            let is_lone = !self.targets[number] && lone_jump(code, number).is_some();
            match before.filter(|_| is_lone) {
                Some(before) => {
                    let insts = &mut code.blocks[before].insts;
                    if !code.insts[insts.end as usize - 1].op.has(Flags::ENDS_FLOW) {
                        code.insts[insts.end as usize] = code.insts[own.start as usize];
                        insts.end += 1;
                    }
                    code.blocks[number].insts = own.end..own.end;
                    changed = true;
                }
                None if own.is_empty() => {}
                None => before = Some(number),
            }
        }
        changed
    }
}

/// Where a block goes, if it has nothing but a jump.
fn lone_jump(code: &Code, block: usize) -> Option<usize> {
    code.blocks.get(block)?;
    let [jump @ Inst { op: Op::SBranch, .. }] = code.block_insts(block) else { return None };
    label(jump)
}
