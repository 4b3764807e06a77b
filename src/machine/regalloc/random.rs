//! Random machine code for tests, in the shape that lowering gives it.

use fastrand::Rng;

use crate::Target;
use crate::isa::{Inst, Kind, Op, Operand, sgpr};
use crate::machine::code::{Block, Code, Frame, NO_BLOCK, Scratch, convention};
use crate::target::{Features, Generation};

const SCALAR: Kind = Kind::VirtualSgpr;
const VECTOR: Kind = Kind::VirtualVgpr;

struct Generator<'a> {
    rng: Rng,
    target: &'a Target,
    code: Code,
    /// The registers that have been written on every path to here.
    values: Vec<Operand>,
    /// How many of the latest values instructions choose from.
    reach: usize,
    has_calls: bool,
    loop_depth: u16,
    divergent: bool,
}

/// A function of about `size` statements.
pub fn function(seed: u64, size: usize, target: &Target) -> Code {
    let mut rng = Rng::with_seed(seed);
    let (has_calls, is_callee) = (rng.u8(..4) == 0, rng.u8(..4) == 0);
    let is_buffer = target.generation() < Generation::Gfx9
        || !target.has(Features::ARCHITECTED_SCRATCH) && rng.bool();
    let frame = Frame {
        scratch: if is_buffer { Scratch::Buffer } else { Scratch::Flat },
        size: [0, 0, 6, 2040, 4088, 70_000][rng.usize(..6)],
        base: (has_calls || is_callee).then_some(4),
        reserved_sgprs: 5,
        is_callee,
    };
    let (code, reach) = (Code { frame, ..Code::default() }, rng.usize(4..120));
    let values = Vec::new();
    let mut generator =
        Generator { rng, target, code, values, reach, has_calls, loop_depth: 0, divergent: false };
    generator.body(size);
    generator.code
}

impl Generator<'_> {
    fn body(&mut self, size: usize) {
        self.start_block();
        let address = self.code.new_register(SCALAR, 2);
        if self.code.frame.is_callee {
            self.copy(address, Operand::sgpr(convention::RETURN_ADDRESS, 2));
        }
        for input in
            [Operand::sgpr(8, 2), Operand::sgpr(10, 1), Operand::vgpr(0, 1), Operand::vgpr(1, 1)]
        {
            let value = self.fresh(if input.is_scalar() { SCALAR } else { VECTOR }, input.dwords);
            self.copy(value, input);
        }
        self.statements(size, 0);
        if self.code.frame.is_callee {
            let results = self.pass_in_vgprs();
            self.push(Op::PReturn, &[address, results]);
        } else {
            self.push(Op::SEndpgm, &[]);
        }
    }

    fn start_block(&mut self) -> u32 {
        let at = self.code.insts.len() as u32;
        let (loop_depth, divergent) = (self.loop_depth, self.divergent);
        self.code.blocks.push(Block {
            insts: at..at,
            lane_successors: [NO_BLOCK; 2],
            loop_depth,
            divergent,
        });
        self.block()
    }

    fn block(&self) -> u32 {
        self.code.blocks.len() as u32 - 1
    }

    fn lanes(&mut self, from: u32, to: [u32; 2]) {
        self.code.blocks[from as usize].lane_successors = to;
    }

    fn push(&mut self, op: Op, operands: &[Operand]) -> usize {
        self.code.insts.push(Inst::new(op, operands));
        self.code.blocks.last_mut().unwrap().insts.end += 1;
        self.code.insts.len() - 1
    }

    fn copy(&mut self, to: Operand, from: Operand) {
        self.push(Op::PCopy, &[to, from]);
    }

    fn branch(&mut self, op: Op, to: u32) -> usize {
        self.push(op, &[Operand::new(Kind::Label, to, 0)])
    }

    fn fresh(&mut self, kind: Kind, dwords: u8) -> Operand {
        let value = self.code.new_register(kind, dwords);
        self.values.push(value);
        value
    }

    fn constant(&mut self) -> Operand {
        Operand::literal([0, 0, 1, u32::MAX, 0x3f80_0000, 0x8765_4321][self.rng.usize(..6)])
    }

    /// A part of some value, or else a new tuple built from pieces.
    fn pick(&mut self, kind: Kind, dwords: u8) -> Operand {
        for _ in 0..if dwords == 1 { 8 } else { 2 } {
            let value = self.values
                [self.rng.usize(self.values.len().saturating_sub(self.reach)..self.values.len())];
            if value.kind == kind && value.dwords >= dwords {
                let first = self.rng.u8(..=value.dwords - dwords);
                let is_free =
                    dwords == 1 || kind != SCALAR && !self.target.has(Features::ALIGNED_VGPRS);
                return value
                    .slice(if is_free { first } else { first & !(dwords.min(4) - 1) }, dwords);
            }
        }
        let tuple = self.code.new_register(kind, dwords);
        if dwords > 1 && self.rng.u8(..8) == 0 {
            self.push(Op::PUndef, &[tuple]);
        }
        let mut first = 0;
        while first < dwords {
            let width = if dwords - first > 2 && self.rng.bool() { 2 } else { 1 };
            let piece = match self.rng.u8(..12) {
                _ if dwords == 1 => self.constant(),
                0 => Operand::NONE,
                1 => self.constant(),
                2 => self.pick(SCALAR, width),
                _ => self.pick(if kind == SCALAR { SCALAR } else { VECTOR }, width),
            };
            if !piece.is_none() {
                self.copy(tuple.slice(first, width), piece);
            }
            first += width;
        }
        self.values.push(tuple);
        tuple
    }

    fn compute(&mut self, op: Op, results: &[(Kind, u8)], sources: &[Operand]) -> Operand {
        let mut operands: Vec<_> =
            results.iter().map(|&(kind, dwords)| self.fresh(kind, dwords)).collect();
        operands.extend(sources);
        self.push(op, &operands);
        operands[0]
    }

    fn statements(&mut self, mut size: usize, depth: u32) {
        while size > 0 {
            let inner = self.rng.usize(..size.min(40));
            match self.rng.u8(..24) {
                0 | 1 if depth < 4 => self.conditional(inner, depth + 1),
                2 if depth < 4 => self.repeat(inner, depth + 1),
                _ => {
                    self.statement();
                    size -= 1;
                    continue;
                }
            }
            size -= inner.max(1);
        }
    }

    fn statement(&mut self) {
        let mask = (SCALAR, self.target.mask_dwords());
        let [a, b, c] = [(); 3].map(|()| self.pick(VECTOR, 1));
        let (s, none) = (self.pick(SCALAR, 1), Operand::NONE);
        match self.rng.u8(..17) {
            0 => _ = self.compute(Op::VMulF32, &[(VECTOR, 1)], &[s, b]),
            1 | 2 => _ = self.compute(Op::VFmaF32, &[(VECTOR, 1)], &[a, b, c]),
            3 => {
                let condition = self.compute(Op::VCmpLtF32, &[mask], &[a, b]);
                self.compute(Op::VCndmaskB32, &[(VECTOR, 1)], &[a, c, condition]);
            }
            4 => {
                // SCC stays live across whatever the second operand needs.
                self.compute(Op::SAddU32, &[(SCALAR, 1)], &[s, s]);
                let other = self.pick(SCALAR, 1);
                self.compute(Op::VMulF32, &[(VECTOR, 1)], &[a, b]);
                self.compute(Op::SAddcU32, &[(SCALAR, 1)], &[s, other]);
            }
            5 | 6 => {
                let (op, dwords) = [(Op::SLoadB64, 2), (Op::SLoadB128, 4), (Op::SLoadB256, 8)]
                    [self.rng.usize(..3)];
                let base = self.pick(SCALAR, 2);
                self.compute(op, &[(SCALAR, dwords)], &[base, none]);
            }
            7 | 8 => {
                let (op, dwords) =
                    [(Op::FlatLoadB32, 1), (Op::FlatLoadB96, 3), (Op::FlatLoadB128, 4)]
                        [self.rng.usize(..3)];
                let address = self.pick(VECTOR, 2);
                self.compute(op, &[(VECTOR, dwords)], &[address, none]);
            }
            9 | 10 => {
                let (address, data) = (self.pick(VECTOR, 2), self.pick(VECTOR, 4));
                self.push(Op::FlatStoreB128, &[address, none, data]);
            }
            11 => {
                let addend = self.pick(VECTOR, 2);
                let sum = self.compute(Op::VMadU64U32, &[(VECTOR, 2), mask], &[a, b, addend]);
                if Op::VLshlrevB64.exists_on(self.target) {
                    self.compute(Op::VLshlrevB64, &[(VECTOR, 2)], &[c, sum]);
                }
            }
            12 => {
                let written = self.code.new_register(VECTOR, 1);
                self.copy(written, a);
                self.push(Op::VWritelaneB32, &[written, s, Operand::small_integer(3).unwrap()]);
                let result = self.fresh(VECTOR, 1);
                self.copy(result, written);
            }
            13 => {
                let (result, old) = (self.code.new_register(VECTOR, 1), self.pick(mask.0, mask.1));
                self.copy(Operand::sgpr(sgpr::VCC, mask.1), old);
                self.push(Op::VDivFmasF32, &[result, a, b, c]);
                self.values.push(result);
                self.copy(Operand::sgpr(sgpr::M0, 1), s);
            }
            14 => self.matrix(),
            15 if self.has_calls => {
                let callee = self.pick(SCALAR, 2);
                let arguments = self.pass_in_vgprs();
                let scalar = Operand::sgpr(convention::FIRST_SGPR_ARGUMENT, 1);
                self.copy(scalar, s);
                self.push(Op::PCall, &[Operand::vgpr(0, 2), callee, arguments, scalar]);
                let result = self.fresh(VECTOR, 2);
                self.copy(result, Operand::vgpr(0, 2));
            }
            _ => _ = self.compute(Op::VReadfirstlaneB32, &[(SCALAR, 1)], &[a]),
        }
    }

    fn pass_in_vgprs(&mut self) -> Operand {
        let values = [(); 3].map(|()| self.pick(VECTOR, 1));
        (0..).zip(values).for_each(|(number, value)| self.copy(Operand::vgpr(number, 1), value));
        Operand::vgpr(0, 3)
    }

    fn matrix(&mut self) {
        let ops = [Op::VWmmaF3216x16x16F16, Op::VMfmaF3232x32x2F32];
        let Some(op) = ops.into_iter().find(|op| op.exists_on(self.target)) else { return };
        let in_agprs =
            self.target.has(Features::AGPRS) && !self.target.has(Features::UNIFIED_AGPRS);
        let kind = if in_agprs { Kind::VirtualAgpr } else { VECTOR };
        let [d, a, b] = [0, 1, 2].map(|index| op.operand_dwords(index, self.target));
        let sources = [self.pick(VECTOR, a), self.pick(VECTOR, b), self.pick(kind, d)];
        let written = self.code.new_register(kind, d);
        self.push(op, &[written, sources[0], sources[1], sources[2]]);
        let result = self.fresh(kind, d);
        self.copy(result, written);
        let part = self.fresh(VECTOR, 2);
        self.copy(part, result.slice(3, 2));
    }

    /// The carriers of a block's parameters.
    fn carriers(&mut self, scalars: bool) -> Vec<Operand> {
        let shapes = [(VECTOR, 1), (VECTOR, 1), (VECTOR, 4), (SCALAR, 1), (SCALAR, 2)];
        let carrier = |_| {
            let (kind, dwords) = shapes[self.rng.usize(..if scalars { 5 } else { 3 })];
            self.code.new_register(kind, dwords)
        };
        let count = self.values.len() % 5;
        (0..count).map(carrier).collect()
    }

    fn pass(&mut self, carriers: &[Operand]) {
        for &carrier in carriers {
            let value = self.pick(carrier.kind, carrier.dwords);
            match self.rng.u8(..16) {
                0 => {}
                1 => _ = self.push(Op::PUndef, &[carrier]),
                _ => self.copy(carrier, value),
            }
        }
    }

    fn receive(&mut self, carriers: &[Operand]) {
        for &carrier in carriers {
            let parameter = self.fresh(carrier.kind, carrier.dwords);
            self.copy(parameter, carrier);
        }
    }

    fn mask_op(&self, ops: [Op; 2]) -> Op {
        ops[usize::from(self.target.mask_dwords()) - 1]
    }

    fn conditional(&mut self, size: usize, depth: u32) {
        let (diverges, outer) = (self.rng.bool(), self.divergent);
        let carriers = self.carriers(!diverges);
        let exec = Operand::sgpr(sgpr::EXEC, self.target.mask_dwords());
        let (condition, saved) =
            (self.pick(SCALAR, exec.dwords), self.code.new_register(SCALAR, exec.dwords));
        let (head, scope) = (self.block(), self.values.len());
        if diverges {
            self.push(
                self.mask_op([Op::SAndSaveexecB32, Op::SAndSaveexecB64]),
                &[saved, condition],
            );
        }
        if !diverges {
            self.push(Op::SCmpLgU32, &[condition.slice(0, 1); 2]);
        }
        let skip_first =
            self.branch(if diverges { Op::SCbranchExecz } else { Op::SCbranchScc0 }, 0);
        self.divergent |= diverges;
        let first = self.start_block();
        self.statements(size / 2, depth);
        self.pass(&carriers);
        self.values.truncate(scope);
        let first_end = self.block();
        let flip = diverges.then(|| self.start_block());
        if diverges {
            self.push(self.mask_op([Op::SXorB32, Op::SXorB64]), &[exec, exec, saved]);
        }
        let skip_second = self.branch(if diverges { Op::SCbranchExecz } else { Op::SBranch }, 0);
        let second = self.start_block();
        self.statements(size / 2, depth);
        self.pass(&carriers);
        self.values.truncate(scope);
        self.divergent = outer;
        let join = self.start_block();
        if diverges {
            self.copy(exec, saved);
        }
        self.receive(&carriers);
        self.code.insts[skip_first].operands[0].value = flip.unwrap_or(second);
        self.code.insts[skip_second].operands[0].value = join;
        self.lanes(head, [first, second]);
        self.lanes(first_end, [join, NO_BLOCK]);
        self.lanes(join - 1, [join, NO_BLOCK]);
    }

    fn repeat(&mut self, size: usize, depth: u32) {
        let (diverges, outer) = (self.rng.bool(), self.divergent);
        let carriers = self.carriers(true);
        let exec = Operand::sgpr(sgpr::EXEC, self.target.mask_dwords());
        let saved = self.code.new_register(SCALAR, exec.dwords);
        self.pass(&carriers);
        if diverges {
            self.copy(saved, exec);
        }
        self.divergent |= diverges;
        self.loop_depth += 1;
        let header = self.start_block();
        self.lanes(header - 1, [header, NO_BLOCK]);
        self.receive(&carriers);
        self.statements(size, depth);
        self.pass(&carriers);
        if diverges {
            let done = self.pick(SCALAR, exec.dwords);
            self.push(self.mask_op([Op::SAndNot1B32, Op::SAndNot1B64]), &[exec, exec, done]);
        } else {
            let count = self.pick(SCALAR, 1);
            self.push(Op::SCmpLgU32, &[count; 2]);
        }
        self.branch(if diverges { Op::SCbranchExecnz } else { Op::SCbranchScc1 }, header);
        self.divergent = outer;
        self.loop_depth -= 1;
        let exit = self.start_block();
        self.lanes(exit - 1, [header, exit]);
        if diverges {
            self.copy(exec, saved);
        }
    }
}
