//! Passing values in registers: calls, returns and shaders.
//!
//! A call passes what any callee of the module needs of the launch, then its arguments, a dword
//! to a VGPR. Results come back from `v0` up. An `i1` travels as 0 or 1.

use super::Context;
use super::values::{Parts, part_count};
use crate::Error;
use crate::ir::{FunctionKind, Opcode, Symbol, Type, Value};
use crate::isa::{Inst, Kind, Op, Operand};
use crate::machine::code::convention::{FIRST_SGPR_ARGUMENT, RETURN_ADDRESS};

/// The most VGPRs, and the most SGPRs, that carry arguments or results.
const MAX_VGPRS: u32 = 192;
const MAX_SGPRS: u32 = 96;

/// Hands out physical registers in order.
struct Cursor {
    first_sgpr: u32,
    sgprs: u32,
    vgprs: u32,
}

impl Cursor {
    fn from_sgpr(first_sgpr: u32) -> Self {
        Self { first_sgpr, sgprs: 0, vgprs: 0 }
    }

    fn next(&mut self, is_scalar: bool) -> Operand {
        if is_scalar {
            self.sgprs += 1;
            Operand::sgpr(self.first_sgpr + self.sgprs - 1, 1)
        } else {
            self.vgprs += 1;
            Operand::vgpr(self.vgprs - 1, 1)
        }
    }

    /// The VGPRs and the SGPRs that have been handed out.
    fn runs(&self) -> [Operand; 2] {
        [Operand::vgpr(0, self.vgprs as u8), Operand::sgpr(self.first_sgpr, self.sgprs as u8)]
            .map(|run| if run.dwords == 0 { Operand::NONE } else { run })
    }
}

impl Context<'_> {
    fn check(&mut self, cursor: &Cursor) {
        if cursor.vgprs > MAX_VGPRS || cursor.sgprs > MAX_SGPRS {
            let message = format!(
                "at most {MAX_VGPRS} vector and {MAX_SGPRS} scalar dwords can be passed in registers"
            );
            self.fail(Error::new(message).with_help("pass a pointer instead"));
        }
    }

    fn take_parts(&mut self, cursor: &mut Cursor, count: u32, is_scalar: bool) -> Operand {
        let parts: Parts = (0..count).map(|_| self.take(cursor.next(is_scalar))).collect();
        self.join(&parts)
    }

    /// A value as it is kept, given its dwords.
    fn import(&mut self, ty: Type, location: Operand) -> Operand {
        if ty.lane() != Type::I1 {
            return location;
        }
        let masks: Parts =
            (0..ty.lanes()).map(|lane| self.test_bit(self.part(location, lane), 0)).collect();
        if ty.is_vector() { self.scatter(&masks) } else { masks[0] }
    }

    /// Adds a value's dwords to a list.
    fn export(&mut self, value: Value, dwords: &mut Parts) {
        let (ty, location) = (self.func[value].ty, self.location(value));
        for index in 0..part_count(ty) {
            dwords.push(if ty.lane() == Type::I1 {
                let [zero, one] = [0, 1].map(Operand::literal);
                self.emit(Op::VCndmaskB32, &[zero, one, self.mask_part(location, index)])
            } else {
                self.part(location, index)
            });
        }
    }

    fn give(&mut self, register: Operand, dword: Operand) {
        let dword = if dword.is_none() { Operand::literal(0) } else { dword };
        self.push(Inst::new(Op::PCopy, &[register, dword]));
    }

    /// Takes the parameters, and only then works on them, as that may overwrite their registers.
    fn take_parameters(&mut self, mut cursor: Cursor) {
        let params = self.func.params(self.func.entry());
        let taken: Parts = (params.iter())
            .map(|&p| self.take_parts(&mut cursor, part_count(self.func[p].ty), self.is_scalar(p)))
            .collect();
        self.check(&cursor);
        for (&param, location) in params.iter().zip(taken) {
            let location = self.import(self.func[param].ty, location);
            self.define(param, location);
        }
    }

    pub(super) fn enter_shader(&mut self) {
        self.provide_dynamic_memory();
        self.take_parameters(Cursor::from_sgpr(0));
    }

    pub(super) fn enter_callee(&mut self) {
        self.state.return_address = self.take(Operand::sgpr(RETURN_ADDRESS, 2));
        let mut cursor = Cursor::from_sgpr(FIRST_SGPR_ARGUMENT);
        for need in self.linkage.callee_needs.iter() {
            let location = self.take_parts(&mut cursor, need.dwords().into(), need.is_scalar());
            self.state.provided[need as usize] = location;
        }
        self.take_parameters(cursor);
    }

    /// Notes what a `return` gives. The wave may run other blocks before it leaves.
    pub(super) fn note_results(&mut self, inst: Value) {
        for &result in self.func.operands(inst) {
            // As in LLVM, a shader returns integers in SGPRs.
            let is_scalar = self.kind() == FunctionKind::Shader && !self.func[result].ty.is_float();
            let mut dwords = Parts::new();
            self.export(result, &mut dwords);
            for dword in dwords {
                let dword = if is_scalar {
                    self.in_registers(dword, Kind::VirtualSgpr)
                } else {
                    self.in_registers(dword, Kind::VirtualVgpr)
                };
                self.state.results.push(dword);
            }
        }
    }

    pub(super) fn epilogue(&mut self) {
        if self.kind() == FunctionKind::Kernel {
            return self.push(Inst::new(Op::SEndpgm, &[]));
        }
        let mut cursor = Cursor::from_sgpr(0);
        for index in 0..self.state.results.len() {
            let dword = self.state.results[index];
            self.give(cursor.next(dword.is_scalar()), dword);
        }
        self.check(&cursor);
        let [vgprs, sgprs] = cursor.runs();
        let address =
            if self.code.frame.is_callee { self.state.return_address } else { Operand::NONE };
        self.push(Inst::new(Op::PReturn, &[address, vgprs, sgprs]));
    }

    pub(super) fn lower_call(&mut self, inst: Value) {
        let operands = self.func.operands(inst);
        let is_direct = self.func[inst].opcode == Opcode::Call;
        let mut arguments = Parts::new();
        operands[usize::from(!is_direct)..].iter().for_each(|&x| self.export(x, &mut arguments));
        if is_direct {
            let callee = self.symbol_address(Symbol::Function(self.func[inst].immediate()));
            self.call(inst, callee, &arguments);
        } else {
            self.with_uniform([operands[0]], |this, [callee]| this.call(inst, callee, &arguments));
        }
    }

    fn call(&mut self, inst: Value, callee: Operand, arguments: &[Operand]) {
        let callee = self.in_registers(callee, Kind::VirtualSgpr);
        let mut cursor = Cursor::from_sgpr(FIRST_SGPR_ARGUMENT);
        for need in self.linkage.callee_needs.iter() {
            for index in 0..need.dwords().into() {
                let dword = self.part(self.state.provided[need as usize], index);
                self.give(cursor.next(need.is_scalar()), dword);
            }
        }
        arguments.iter().for_each(|&dword| self.give(cursor.next(false), dword));
        self.check(&cursor);

        let func = self.func;
        let results = std::iter::successors(func.next_inst(inst), |&next| func.next_inst(next))
            .take_while(|&next| func[next].opcode == Opcode::CallResult);
        let vgprs = results.clone().map(|result| part_count(func[result].ty)).sum();
        let returned = Cursor { vgprs, ..Cursor::from_sgpr(0) };
        self.check(&returned);
        let [vgprs, sgprs] = cursor.runs();
        self.push(Inst::new(Op::PCall, &[returned.runs()[0], callee, vgprs, sgprs]));
        self.forget_copies();

        let mut cursor = Cursor::from_sgpr(0);
        self.state.call_results.clear();
        for result in results {
            let location = self.take_parts(&mut cursor, part_count(func[result].ty), false);
            self.state.call_results.push(location);
        }
    }

    pub(super) fn lower_call_result(&mut self, inst: Value) -> Option<Operand> {
        let location = *self.state.call_results.get(self.func[inst].bits as usize)?;
        Some(self.import(self.func[inst].ty, location))
    }
}
