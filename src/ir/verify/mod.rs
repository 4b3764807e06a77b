//! Checks a module, so that later passes can trust it.

mod declarations;
mod operations;

use cranelift_entity::EntityRef;

pub(super) use self::declarations::{check_size, check_symbol_count};
use super::cfg::Cfg;
use super::{
    Block, FuncRef, Function, FunctionKind, InstData, Module, Opcode, Shape, Traits, Type, Value,
    limits,
};
use crate::{Error, Result};

/// Returns an error with this message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(crate::ir::verify::refusal(format_args!($($message)*)));
        }
    };
}
use ensure;

#[cold]
fn refusal(message: std::fmt::Arguments<'_>) -> Error {
    Error::new(message.to_string())
}

/// Checks a module once. A [`Verifier`] keeps its memory for the next.
pub fn verify(module: &Module) -> Result<()> {
    Verifier::default().verify(module)
}

/// The verifier's scratch memory.
#[derive(Debug, Default)]
pub struct Verifier {
    cfg: Cfg,
    /// The block of each value that the walk has passed.
    defined: Vec<Option<Block>>,
    numbers: Vec<u64>,
}

impl Verifier {
    /// Checks the declarations, and every block that a function's entry reaches.
    pub fn verify(&mut self, module: &Module) -> Result<()> {
        declarations::check_module(module)?;
        module.functions.values().try_for_each(|func| self.verify_function(module, func))
    }

    /// Checks one function, which refers to the module's globals and functions.
    pub fn verify_function(&mut self, module: &Module, func: &Function) -> Result<()> {
        let result = declarations::check_function(func).and_then(|()| self.body(module, func));
        result.map_err(|error| error.at_line(func.location).in_function(&func.name))
    }

    fn body(&mut self, module: &Module, func: &Function) -> Result<()> {
        for block in func.blocks() {
            let stray = func.edges(block).iter().find(|e| e.target.index() >= func.block_count());
            ensure!(stray.is_none(), "{block} leads to a block of another function");
        }
        self.cfg.compute(func);
        self.defined.clear();
        self.defined.resize(func.value_count(), None);
        let Self { cfg, defined, numbers } = self;
        let mut walk = Walk { module, func, cfg, defined, numbers, block: func.entry() };
        cfg.dominator_order().iter().try_for_each(|&block| walk.block(block))
    }
}

/// Visits dominators first, so a value that it has not passed is used too early.
struct Walk<'a> {
    module: &'a Module,
    func: &'a Function,
    cfg: &'a Cfg,
    defined: &'a mut [Option<Block>],
    numbers: &'a mut Vec<u64>,
    block: Block,
}

impl Walk<'_> {
    fn block(&mut self, block: Block) -> Result<()> {
        let func = self.func;
        self.block = block;
        for (position, &param) in (0..).zip(func.params(block)) {
            let data = &func[param];
            let intact = data.opcode == Opcode::Param && data.bits == position;
            ensure!(
                intact && data.ty != Type::VOID,
                "parameter {position} of {block} is not valid"
            );
            self.define(param)?;
        }
        let mut last: Option<&InstData> = None;
        for inst in func.insts(block) {
            let ended = last.is_some_and(|last| last.opcode.is(Traits::TERMINATOR));
            let checked = self.instruction(inst, ended).and_then(|()| self.define(inst));
            checked.map_err(|error| error.at_line(func[inst].location))?;
            last = Some(&func[inst]);
        }
        if last.is_some_and(|last| last.opcode.is(Traits::TERMINATOR)) {
            return Ok(());
        }
        let error = Error::new("a block has no terminator").at_line(last.map_or(0, |l| l.location));
        Err(error
            .with_help(format!("end {block} with `jump`, `brif`, `switch`, `return` or `trap`")))
    }

    #[inline]
    fn define(&mut self, value: Value) -> Result<()> {
        let fresh = self.defined[value.index()].replace(self.block).is_none();
        ensure!(fresh && self.func.block_of(value) == Some(self.block), "{value} is placed twice");
        Ok(())
    }

    /// The type of a value that is used here, if that is allowed.
    #[inline]
    fn available(&self, value: Value) -> Option<Type> {
        let home = *self.defined.get(value.index())?;
        let data = &self.func[value];
        let usable = match home {
            Some(home) => home == self.block || self.cfg.dominates(home, self.block),
            None => {
                let scalar = !data.ty.is_vector() && data.bits & !data.ty.lane_mask() == 0;
                let literal =
                    data.opcode == Opcode::Constant && scalar || data.opcode == Opcode::Undef;
                literal && data.ty != Type::VOID && self.func.operands(value).is_empty()
            }
        };
        usable.then_some(data.ty)
    }

    #[cold]
    fn unavailable(&self, value: Value, role: std::fmt::Arguments<'_>) -> Error {
        let cause = match self.defined.get(value.index()).map(|_| self.func[value].opcode) {
            None => "is not a value of this function",
            Some(Opcode::Constant | Opcode::Undef) => "is a constant that does not fit its type",
            Some(_) => "is not defined on every path that leads here",
        };
        Error::new(format!("{role} {cause}"))
    }

    #[inline]
    fn instruction(&mut self, inst: Value, after_terminator: bool) -> Result<()> {
        let (data, operands) = (&self.func[inst], self.func.operands(inst));
        let info = data.opcode.info();
        let name = info.name;
        ensure!(!after_terminator, "`{name}` comes after the end of its block");
        let declared = info.operands.len();
        let counted =
            if info.variadic { operands.len() + 1 >= declared } else { operands.len() == declared };
        ensure!(counted, "`{name}` takes these operands: {}", info.operand_names.join(", "));
        let t = info
            .controlling_operand()
            .map_or(Type::VOID, |at| self.func.type_or_void(operands[at]));
        for (position, &operand) in operands.iter().enumerate() {
            let role = || info.operand_names[position.min(declared - 1)];
            let ty = self.available(operand).ok_or_else(|| {
                self.unavailable(operand, format_args!("operand `{}` of `{name}`", role()))
            })?;
            let shape = match info.operand(position) {
                Shape::T if ty == t => info.class,
                shape => shape,
            };
            ensure!(
                shape.admits(ty, t) || data.opcode == Opcode::CallResult,
                "operand `{}` of `{name}` is {ty}, but must be {}",
                role(),
                describe(shape, t)
            );
        }
        let (ty, result) = (data.ty, info.result);
        ensure!(
            result.admits(ty, t),
            "the result of `{name}` is {ty}, but must be {}",
            describe(result, t)
        );
        operations::check(self.func, inst)?;
        self.references(inst)?;
        if data.opcode.is(Traits::TERMINATOR) { self.edges(inst) } else { Ok(()) }
    }

    /// Checks what an instruction says of other instructions, and of the module.
    #[inline]
    fn references(&self, inst: Value) -> Result<()> {
        let (func, data, operands) = (self.func, &self.func[inst], self.func.operands(inst));
        let number = usize::try_from(data.bits).unwrap_or(usize::MAX);
        match data.opcode {
            Opcode::Constant | Opcode::Undef | Opcode::Param => {
                return Err(Error::new(format!(
                    "`{}` cannot be in a block",
                    data.opcode.info().name
                )));
            }
            Opcode::StackAddr => {
                ensure!(number < func.stack_slots.len(), "there is no slot{number}")
            }
            Opcode::GlobalAddr => {
                ensure!(number < self.module.globals.len(), "there is no global{number}");
                let expected = Type::ptr(self.module.globals[data.immediate()].space);
                ensure!(data.ty == expected, "the global's address is {expected}, not {}", data.ty);
            }
            Opcode::FuncAddr => drop(callee(self.module, data.bits)?),
            Opcode::Call => {
                let callee = callee(self.module, data.bits)?;
                let types = callee.params(callee.entry()).iter().map(|&param| callee[param].ty);
                self.passes(operands, types, format_args!("`{}`", callee.name))?;
                let following = std::iter::successors(func.next_inst(inst), |&i| func.next_inst(i));
                let results = following.take_while(|&next| func[next].opcode == Opcode::CallResult);
                let types = results.map(|result| func[result].ty).take(callee.results.len() + 1);
                let (name, results) = (&callee.name, &callee.results);
                ensure!(
                    types.eq(results.iter().copied()),
                    "the results of `{name}` are {results:?}"
                );
            }
            Opcode::CallResult => {
                let follows =
                    func.previous_inst(inst).is_some_and(|last| match func[last].opcode {
                        Opcode::Call | Opcode::CallIndirect => {
                            last == operands[0] && data.bits == 0
                        }
                        Opcode::CallResult => {
                            func.operands(last) == operands && func[last].bits + 1 == data.bits
                        }
                        _ => false,
                    });
                ensure!(follows, "a call's results must follow it directly, in order");
            }
            Opcode::Return => {
                self.passes(operands, func.results.iter().copied(), format_args!("`return`"))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Checks values against the types that `receiver` takes.
    #[inline]
    fn passes(
        &self,
        values: &[Value],
        types: impl ExactSizeIterator<Item = Type>,
        receiver: std::fmt::Arguments<'_>,
    ) -> Result<()> {
        let (given, taken) = (values.len(), types.len());
        ensure!(
            given == taken,
            "the number of values for {receiver} is {given}, but must be {taken}"
        );
        for (number, (&value, expected)) in (1..).zip(values.iter().zip(types)) {
            let ty = self.available(value).ok_or_else(|| {
                self.unavailable(value, format_args!("value {number} for {receiver}"))
            })?;
            ensure!(
                ty == expected,
                "value {number} for {receiver} is {ty}, but must be {expected}"
            );
        }
        Ok(())
    }

    fn edges(&mut self, terminator: Value) -> Result<()> {
        let (func, edges) = (self.func, self.func.edges(self.block));
        let opcode = func[terminator].opcode;
        let expected = match opcode {
            Opcode::Jump => 1,
            Opcode::Brif => 2,
            Opcode::Switch => edges.len().max(1),
            _ => 0,
        };
        let (name, count) = (opcode.info().name, edges.len());
        limits::check_count("a block", count, limits::EDGES, "ways out")?;
        ensure!(
            count == expected,
            "the number of targets of `{name}` is {count}, but must be {expected}"
        );
        for (number, edge) in (1..).zip(edges) {
            ensure!(edge.target != func.entry(), "nothing may branch to the first block");
            let types = func.params(edge.target).iter().map(|&param| func[param].ty);
            self.passes(func.arguments(edge), types, format_args!("target {number} of `{name}`"))?;
        }
        if opcode == Opcode::Switch {
            let ty = func[func.operands(terminator)[0]].ty;
            self.numbers.clear();
            self.numbers.extend(edges[1..].iter().map(|edge| edge.case));
            self.numbers.sort_unstable();
            let highest = self.numbers.last().copied().unwrap_or(0);
            ensure!(highest <= ty.lane_mask(), "case {highest} does not fit in {ty}");
            for pair in self.numbers.windows(2) {
                ensure!(pair[0] != pair[1], "case {} appears twice", pair[0]);
            }
        }
        Ok(())
    }
}

/// The function with this number, if it can be called.
fn callee(module: &Module, number: u64) -> Result<&Function> {
    ensure!(number < module.functions.len() as u64, "there is no function{number}");
    let func = &module.functions[FuncRef::from_u32(number as u32)];
    ensure!(func.block_count() > 0, "`{}` is declared but not defined", func.name);
    let callable = func.attributes.kind == FunctionKind::Function;
    ensure!(callable, "`{}` is an entry point, and cannot be called", func.name);
    Ok(func)
}

fn describe(shape: Shape, t: Type) -> String {
    match shape {
        Shape::Int => "an integer".into(),
        Shape::Float => "a float".into(),
        Shape::Ptr => "a pointer".into(),
        Shape::IntOrPtr => "an integer or a pointer".into(),
        Shape::Vector => "a vector".into(),
        _ => shape.resolve(t).map_or("a value".into(), |ty| ty.to_string()),
    }
}
