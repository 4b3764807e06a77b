//! A method for each instruction. Most are generated from the declarations.

use smallvec::SmallVec;

use super::FunctionBuilder;
use crate::ir::*;

/// A value, or a number that takes the type that the instruction needs there. Where nothing
/// decides that, it is `i32` or `f32`.
#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Value(Value),
    Int(i128),
    Float(f64),
    Bool(bool),
}

macro_rules! operands {
    ($($variant:ident: $($ty:ty)*;)*) => {$($(
        impl From<$ty> for Operand {
            #[inline]
            fn from(operand: $ty) -> Self {
                Self::$variant(operand.into())
            }
        }
    )*)*};
}

operands! {
    Value: Value;
    Int: i32 u32 i64 u64;
    Float: f32 f64;
    Bool: bool;
}

/// Appends one instruction. [`FunctionBuilder::ins`] gives it.
pub struct InstBuilder<'b, 'm> {
    pub(super) builder: &'b mut FunctionBuilder<'m>,
    pub(super) location: Location,
    pub(super) flags: Flags,
}

include!(concat!(env!("OUT_DIR"), "/builder.rs"));

impl InstBuilder<'_, '_> {
    /// Gives the instruction flags, as in `b.ins().with(Flags::CONTRACT).fadd(x, y)`.
    #[must_use]
    pub fn with(self, flags: Flags) -> Self {
        Self { flags: self.flags.with(flags), ..self }
    }

    /// An operand as a value.
    #[inline]
    pub(super) fn value(&mut self, operand: Operand, expected: Option<Type>) -> Value {
        let ty = expected.unwrap_or(match operand {
            Operand::Float(_) => Type::F32,
            Operand::Bool(_) => Type::I1,
            _ => Type::I32,
        });
        let lane = ty.lane();
        let literal = match operand {
            Operand::Value(value) if self.builder.type_of(value) != Type::VOID => return value,
            Operand::Value(value) => {
                return self.fail(format!("{value} belongs to another function"));
            }
            Operand::Int(number) if ty.is_float() => Some(Literal::float(lane, number as f64)),
            Operand::Int(number) => Literal::int(lane, number),
            Operand::Float(number) => ty.is_float().then(|| Literal::float(lane, number)),
            Operand::Bool(truth) => Literal::int(lane, truth.into()).filter(|_| lane == Type::I1),
        };
        let Some(Literal { bits, .. }) = literal else {
            return self.fail(format!("{operand:?} is not a constant of type {ty}"));
        };
        let (block, location) = (self.builder.block, self.location);
        self.builder.func_mut().literal(block, location, ty, bits)
    }

    fn fail(&mut self, message: String) -> Value {
        self.builder.failed_value(self.location, message)
    }

    /// Appends an instruction. `chosen` is the result's type where the declaration leaves it open.
    fn emit(
        &mut self,
        opcode: Opcode,
        chosen: Type,
        bits: u64,
        fixed: &[Operand],
        rest: &[Value],
    ) -> Value {
        let info = opcode.info();
        if self.builder.func().terminator(self.builder.block).is_some() {
            return self.fail(format!("`{}` comes after the end of its block", info.name));
        }
        if fixed.len() + rest.len() > Function::MAX_OPERANDS {
            return self.fail(format!("there are over {} operands", Function::MAX_OPERANDS));
        }
        let of_t = fixed.iter().zip(info.operands).find_map(|pair| match pair {
            (&Operand::Value(value), Shape::T) => Some(self.builder.type_of(value)),
            _ => None,
        });
        let mut t = of_t.or((info.class == Shape::Float).then_some(Type::F32)).unwrap_or_default();
        let mut operands = SmallVec::<[Value; 6]>::new();
        for (&operand, &shape) in fixed.iter().zip(info.operands) {
            let value = self.value(operand, shape.resolve(t));
            if shape == Shape::T && t == Type::VOID {
                t = self.builder.type_of(value);
            }
            operands.push(value);
        }
        operands.extend(rest.iter().map(|&value| self.value(value.into(), None)));
        self.append(opcode, info.result.resolve(t).unwrap_or(chosen), bits, &operands)
    }

    fn append(&mut self, opcode: Opcode, ty: Type, bits: u64, operands: &[Value]) -> Value {
        let block = self.builder.block;
        let func = self.builder.func_mut();
        let inst = func.append_new(block, self.location, opcode, ty, bits, operands);
        func[inst].flags = self.flags;
        inst
    }

    /// An integer or pointer constant, signed or unsigned. For a vector, it fills every lane.
    pub fn iconst(mut self, ty: Type, value: impl Into<i128>) -> Value {
        self.value(Operand::Int(value.into()), Some(ty))
    }

    /// The float constant nearest to `value`. For a vector, it fills every lane.
    pub fn fconst(mut self, ty: Type, value: f64) -> Value {
        self.value(Operand::Float(value), Some(ty))
    }

    /// An unspecified value, which may differ at each use.
    pub fn undef(self, ty: Type) -> Value {
        self.builder.func_mut().make(Opcode::Undef, ty, 0, &[])
    }

    /// A vector of scalars of one type.
    pub fn vector(mut self, lanes: &[Value]) -> Value {
        let count = lanes.len().try_into().unwrap_or(0);
        match lanes.first().and_then(|&first| self.builder.type_of(first).by(count)) {
            Some(ty) => self.emit(Opcode::Vector, ty, 0, &[], lanes),
            None => self.fail(format!("a vector has 2 to {} lanes", Type::MAX_LANES)),
        }
    }

    /// The address of a global, in its address space.
    pub fn global_addr(mut self, global: Global) -> Value {
        match self.builder.module.globals.get(global).map(|data| Type::ptr(data.space)) {
            Some(ty) => self.emit(Opcode::GlobalAddr, ty, global.to_bits(), &[], &[]),
            None => self.fail(format!("{global} belongs to another module")),
        }
    }

    /// Calls a function, and returns its results.
    pub fn call(mut self, callee: FuncRef, arguments: &[Value]) -> Vec<Value> {
        let call = self.emit(Opcode::Call, Type::VOID, callee.to_bits(), &[], arguments);
        let types = self.builder.module.functions.get(callee).map(|func| func.results.clone());
        self.results(call, &types.unwrap_or_default())
    }

    /// Calls the function at an address, which may differ between lanes, and returns its results.
    pub fn call_indirect(
        mut self,
        callee: Value,
        arguments: &[Value],
        results: &[Type],
    ) -> Vec<Value> {
        let call = self.emit(Opcode::CallIndirect, Type::VOID, 0, &[callee.into()], arguments);
        self.results(call, results)
    }

    fn results(&mut self, call: Value, types: &[Type]) -> Vec<Value> {
        (0..).zip(types).map(|(at, &ty)| self.append(Opcode::CallResult, ty, at, &[call])).collect()
    }

    /// Goes to a block.
    pub fn jump(self, block: Block, arguments: &[Value]) {
        self.branch(Opcode::Jump, &[], [(0, block, arguments)]);
    }

    /// Goes to `then` if the condition holds, else to `otherwise`.
    pub fn brif(
        self,
        condition: Value,
        then: Block,
        then_arguments: &[Value],
        otherwise: Block,
        otherwise_arguments: &[Value],
    ) {
        let edges = [(0, then, then_arguments), (0, otherwise, otherwise_arguments)];
        self.branch(Opcode::Brif, &[condition.into()], edges);
    }

    /// Goes to the block of the case that equals `x`, else to `default`. None has parameters.
    pub fn switch(mut self, x: Value, default: Block, cases: &[(i64, Block)]) {
        let ty = self.builder.type_of(x);
        let mut edges = vec![(0, default, &[][..])];
        for &(case, block) in cases {
            let case = self.value(case.into(), Some(ty.lane()));
            edges.push((self.builder.func()[case].bits, block, &[]));
        }
        self.branch(Opcode::Switch, &[x.into()], edges);
    }

    /// Leaves the function.
    pub fn return_(mut self, results: &[Value]) {
        self.emit(Opcode::Return, Type::VOID, 0, &[], results);
    }

    fn branch<'v>(
        mut self,
        opcode: Opcode,
        operands: &[Operand],
        targets: impl IntoIterator<Item = (u64, Block, &'v [Value])>,
    ) {
        self.emit(opcode, Type::VOID, 0, operands, &[]);
        let mut edges = SmallVec::<[Edge; 2]>::new();
        for (case, target, arguments) in targets {
            let target = self.builder.checked_block(target, self.location);
            edges.push(Edge { case, ..self.builder.func_mut().make_edge(target, arguments) });
        }
        let block = self.builder.block;
        self.builder.func_mut().set_edges(block, &edges);
    }
}
