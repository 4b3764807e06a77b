//! Makes valid, terminating, race-free kernels whose output the IR fully specifies.
//!
//! Statements take their operands from a pool of earlier values. A pool value may hold anything:
//! each statement guards its own operands, so that it divides by no zero and shows no NaN's payload.
//! That is what lets the reducer put any value in the place of any other.

mod arithmetic;
mod choices;
mod control;
mod memory;
mod values;
mod wave;

use arbitrary::Unstructured;

use super::Program;
use crate::Target;
use crate::ir::{
    Attributes, Axis, Block, Flags, FuncRef, Function, FunctionKind, Global, Opcode, Parameter,
    Type, Value,
};
use crate::legalize::emit::{Emit, Values};
use choices::Choices;

/// What a program is made of. Each program uses some of these, so that each gets dense use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Statement {
    Operation,
    Chain,
    Lanes,
    Grid,
    Access,
    Atomic,
    Bulk,
    Buffer,
    Exchange,
    Wave,
    Product,
    Hint,
    Choice,
    Switch,
    Loop,
    Leave,
    Tangle,
    Call,
}

/// Each statement, how often it is picked, and in how many programs of 100.
const STATEMENTS: [(Statement, usize, u32); 18] = [
    (Statement::Operation, 24, 100),
    (Statement::Chain, 8, 50),
    (Statement::Lanes, 5, 40),
    (Statement::Grid, 1, 30),
    (Statement::Access, 8, 45),
    (Statement::Atomic, 3, 20),
    (Statement::Bulk, 2, 12),
    (Statement::Buffer, 4, 15),
    (Statement::Exchange, 2, 15),
    (Statement::Wave, 5, 25),
    (Statement::Product, 2, 10),
    (Statement::Hint, 1, 10),
    (Statement::Choice, 4, 55),
    (Statement::Switch, 1, 20),
    (Statement::Loop, 3, 45),
    (Statement::Leave, 3, 35),
    (Statement::Tangle, 1, 12),
    (Statement::Call, 2, 15),
];

/// A value that later statements may use.
#[derive(Clone, Copy)]
struct Entry {
    value: Value,
    used: bool,
}

/// The state of the function that is being built.
struct Frame {
    id: FuncRef,
    block: Block,
    pool: Vec<Entry>,
    /// Values that every join of control flow carries on.
    variables: Values,
    output: Value,
    /// A number that is the same for the whole dispatch, and unknown to the compiler.
    seed: Value,
    /// The work-item's number in its workgroup, and in the dispatch.
    local: Value,
    thread: Value,
    /// The work-item's own global, workgroup and private memory.
    rows: [Value; 3],
    loops: Vec<control::Exits>,
    depth: u32,
    /// The whole workgroup gets here together.
    converged: bool,
    /// The IR says which lanes get here together.
    structured: bool,
    /// Some lanes may have returned.
    returned: bool,
    /// How much deeper the function may call itself, until it has done so.
    fuel: Option<Value>,
}

struct Generator<'a, 'u> {
    choices: Choices<'a, 'u>,
    program: Program,
    frame: Frame,
    attributes: Attributes,
    statements: Vec<Statement>,
    /// The types and opcodes that this program favours.
    palette: Vec<Type>,
    opcodes: Vec<Opcode>,
    tables: Vec<(Type, Global)>,
    callees: Vec<FuncRef>,
    /// Statements still to make.
    budget: u32,
}

impl Emit for Generator<'_, '_> {
    fn func(&self) -> &Function {
        &self.program.module.functions[self.frame.id]
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let lane = self.func_mut().make_constant(ty.lane(), bits);
        self.vector(&vec![lane; ty.lanes() as usize])
    }

    fn undef(&mut self, ty: Type) -> Value {
        self.func_mut().make(Opcode::Undef, ty, 0, &[])
    }

    fn flagged(&mut self, op: Opcode, ty: Type, bits: u64, of: &[Value], flags: Flags) -> Value {
        let (block, func) = (self.frame.block, self.func_mut());
        let inst = func.make(op, ty, bits, of);
        func[inst].flags = flags;
        func.append(block, inst);
        inst
    }
}

impl Frame {
    /// A frame whose values are still to be made.
    fn new(id: FuncRef) -> Self {
        let first = Value::from_u32(0);
        Self {
            id,
            block: Block::from_u32(0),
            pool: Vec::new(),
            variables: Values::new(),
            output: first,
            seed: first,
            local: first,
            thread: first,
            rows: [first; 3],
            loops: Vec::new(),
            depth: 0,
            converged: false,
            structured: false,
            returned: false,
            fuel: None,
        }
    }
}

/// Makes a program from any bytes. It favours the opcodes in `focus`, if there are any.
pub fn generate(bytes: &mut Unstructured<'_>, targets: &[Target], focus: &[Opcode]) -> Program {
    let mut choices = Choices(bytes);
    let mut program = choices.launch(targets);
    let kernel = program.module.declare_function(Program::KERNEL, FunctionKind::Kernel);
    let flushes = choices.percent(8);
    let attributes = Attributes {
        flush_f32_denormals: flushes,
        flush_f64_denormals: flushes && choices.percent(50),
        ..Attributes::default()
    };
    let mut statements = Vec::new();
    for (statement, weight, percent) in STATEMENTS {
        let used = percent == 100 || choices.percent(percent);
        statements.extend(std::iter::repeat_n(statement, weight * usize::from(used)));
    }
    let mut generator = Generator {
        palette: (0..choices.between(1, 4)).map(|_| choices.any_type()).collect(),
        opcodes: arithmetic::favourites(&mut choices, focus),
        budget: choices.pick(&[4, 8, 16, 16, 32, 32, 64, 128]),
        choices,
        program,
        frame: Frame::new(kernel),
        attributes,
        statements,
        tables: Vec::new(),
        callees: Vec::new(),
    };
    generator.kernel();
    generator.program
}

impl Generator<'_, '_> {
    fn func_mut(&mut self) -> &mut Function {
        &mut self.program.module.functions[self.frame.id]
    }

    fn parameter(&mut self, ty: Type, parameter: Parameter) -> Value {
        let func = self.func_mut();
        func.parameters.push(parameter);
        func.append_param(func.entry(), ty)
    }

    /// Starts the frame's function, with the parameters and values that all have.
    fn begin(&mut self, attributes: Attributes, no_alias: bool) {
        self.func_mut().attributes = attributes;
        self.frame.block = self.func_mut().make_block();
        let output = Parameter { no_alias, ..Parameter::default() };
        self.frame.output = self.parameter(Type::PTR_GLOBAL, output);
        self.frame.seed = self.parameter(Type::I32, Parameter::default());
        let mut local = self.with(Opcode::WorkitemId, Type::I32, Axis::X, &[]);
        let [width, height, depth] = self.program.workgroup;
        for (axis, size, stride) in [(Axis::Y, height, width), (Axis::Z, depth, width * height)] {
            if size > 1 {
                let id = self.with(Opcode::WorkitemId, Type::I32, axis, &[]);
                local = self.scaled_sum(local, id, stride);
            }
        }
        (self.frame.local, self.frame.thread) = (local, local);
        if self.program.groups > 1 {
            let group = self.with(Opcode::WorkgroupId, Type::I32, Axis::X, &[]);
            self.frame.thread = self.scaled_sum(local, group, width * height * depth);
        }
    }

    /// `base + index * scale`.
    fn scaled_sum(&mut self, base: Value, index: Value, scale: u32) -> Value {
        let scaled = self.binary_constant(Opcode::Imul, index, scale.into());
        self.binary(Opcode::Iadd, base, scaled)
    }

    fn kernel(&mut self) {
        let mut attributes = Attributes { kind: FunctionKind::Kernel, ..self.attributes };
        if self.choices.percent(50) {
            attributes.workgroup_size = Some(self.program.workgroup);
        } else if self.choices.percent(80) {
            attributes.max_workgroup_size = Some(self.program.workgroup_items().max(64));
        }
        let no_alias = !self.statements.contains(&Statement::Buffer) && self.choices.percent(50);
        self.begin(attributes, no_alias);
        let workgroup_row = self.workgroup_row();
        self.make_rows(workgroup_row);
        for _ in 0..self.choices.between(0, 3) {
            let ty = self.choices.pick(&choices::ARGUMENT_TYPES);
            let bits = self.choices.edge_value(ty);
            self.program.arguments.push((ty, bits as u64));
            let argument = self.parameter(ty, Parameter::default());
            self.offer(argument);
        }
        (self.frame.converged, self.frame.structured) = (true, true);
        self.body(u32::MAX);
    }

    /// Fills the frame's function with up to so many statements.
    fn body(&mut self, count: u32) {
        for _ in 0..self.choices.between(1, 4) {
            let ty = if self.choices.percent(15) { self.pointer_type() } else { self.usual_type() };
            let value = self.value(ty);
            self.frame.variables.push(value);
        }
        self.statements(count);
        self.observe_from(0);
        self.leave_function();
    }

    fn statements(&mut self, count: u32) {
        for _ in 0..count.min(self.budget) {
            let Some(budget) = self.budget.checked_sub(1) else { break };
            self.budget = budget;
            let nests = self.frame.depth < 5;
            match self.choices.pick(&self.statements) {
                Statement::Chain => self.float_chain(),
                Statement::Lanes => self.lane_operation(),
                Statement::Grid => self.grid_query(),
                Statement::Access => self.access(),
                Statement::Atomic => self.atomic(),
                Statement::Bulk => self.bulk(),
                Statement::Buffer => self.buffer_access(),
                Statement::Exchange if self.frame.converged => self.exchange(),
                Statement::Wave if self.frame.structured => self.wave_operation(),
                Statement::Product => self.product(),
                Statement::Hint => self.hint(),
                Statement::Choice if nests => self.choice(),
                Statement::Switch if nests => self.switch(),
                Statement::Loop if nests && self.frame.loops.len() < 3 => self.counted_loop(),
                Statement::Leave => self.leave_early(),
                Statement::Tangle if self.frame.depth < 2 => self.tangle(),
                Statement::Call => self.call(),
                _ => self.operation(),
            }
        }
    }

    /// Lets the reducer delete an instruction that has an effect.
    fn optional(&mut self, inst: Value) {
        self.program.optional.push((self.frame.id, inst));
    }
}
