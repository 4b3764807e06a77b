//! Makes valid, terminating, race-free kernels whose output the IR fully specifies.
//!
//! Statements take their operands from a pool of earlier values. A pool value may hold anything:
//! each statement guards its own operands, so that it divides by no zero and shows no NaN's bits.
//! That is what lets the reducer put any value in the place of any other.

mod arithmetic;
mod choices;
mod control;
mod idioms;
mod indexing;
mod instance;
mod matrix;
mod memory;
mod pattern;
mod resources;
mod values;
mod wave;

use arbitrary::Unstructured;

use super::{Bias, Input, Program};
use crate::ir::{
    Attributes, Axis, Block, Flags, FuncRef, Function, FunctionKind, Global, Opcode, Parameter,
    Traits, Type, Value,
};
use crate::isa::Op;
use crate::legalize::emit::{Emit, Values};
use crate::target::Generation;
use choices::Choices;

/// What a program is made of. Each program uses some of these, so that each gets dense use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Statement {
    Operation,
    Rule,
    Crowd,
    Chain,
    Lanes,
    Grid,
    Access,
    Indexed,
    Guarded,
    Array,
    Twins,
    Atomic,
    Bulk,
    Buffer,
    Formatted,
    Image,
    Exchange,
    Wave,
    Product,
    Matrix,
    Hint,
    Choice,
    Switch,
    Loop,
    Leave,
    Tangle,
    Call,
}

/// Each statement, how often it is picked, and in how many programs of 100.
const STATEMENTS: [(Statement, usize, u32); 27] = [
    (Statement::Operation, 12, 100),
    (Statement::Rule, 12, 45),
    (Statement::Crowd, 2, 6),
    (Statement::Chain, 6, 15),
    (Statement::Lanes, 5, 15),
    (Statement::Grid, 2, 8),
    (Statement::Access, 10, 25),
    (Statement::Indexed, 8, 20),
    (Statement::Guarded, 3, 5),
    (Statement::Array, 10, 7),
    (Statement::Twins, 4, 6),
    (Statement::Atomic, 4, 10),
    (Statement::Bulk, 2, 4),
    (Statement::Buffer, 5, 6),
    (Statement::Formatted, 4, 3),
    (Statement::Image, 3, 2),
    (Statement::Exchange, 3, 8),
    (Statement::Wave, 6, 15),
    (Statement::Product, 3, 5),
    (Statement::Matrix, 6, 3),
    (Statement::Hint, 2, 5),
    (Statement::Choice, 4, 35),
    (Statement::Switch, 2, 8),
    (Statement::Loop, 3, 30),
    (Statement::Leave, 3, 30),
    (Statement::Tangle, 1, 5),
    (Statement::Call, 2, 6),
];

/// The statements in which paths meet.
const JOINING: [Statement; 5] =
    [Statement::Choice, Statement::Switch, Statement::Loop, Statement::Tangle, Statement::Call];

/// How many statements a program has, and how many programs of 64 have so many.
const SIZES: [(u32, u32); 6] = [(3, 14), (6, 22), (10, 16), (20, 8), (40, 3), (100, 1)];

impl Statement {
    /// The statement that makes an instruction which does more than compute.
    fn making(opcode: Opcode) -> Option<Self> {
        use Opcode::*;
        Some(match opcode {
            Load | Store | PtrAdd | SpaceCast | IsInSpace | StackAddr => Self::Access,
            AtomicRmw | AtomicCas => Self::Atomic,
            Memcpy | Memmove | Memset => Self::Bulk,
            BufferLoad | BufferStore | BufferRmw | BufferCas | ConstantBufferLoad => Self::Buffer,
            ImageLoad | ImageStore => Self::Image,
            ExtractLane | InsertLane | ReduceLanes | Vector => Self::Lanes,
            Barrier => Self::Exchange,
            Dot => Self::Product,
            MatrixMultiply => Self::Matrix,
            Call | CallIndirect | CallResult | FuncAddr | Return => Self::Call,
            Hold => Self::Loop,
            Trap | Unreachable => Self::Leave,
            CountLanesLow | CountLanesHigh => Self::Wave,
            _ if opcode.is(Traits::WRITES) => Self::Hint,
            _ if opcode.is(Traits::CONVERGENT) => Self::Wave,
            _ if opcode.info().operands.is_empty() && !opcode.is(Traits::MANUAL) => Self::Grid,
            _ => return None,
        })
    }
}

/// A value that later statements may use.
#[derive(Clone, Copy)]
struct Entry {
    value: Value,
    used: bool,
}

/// A value that a function computes once, when a statement first needs it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shared {
    /// The work-item's own memory, by the type of its address.
    Row(Type),
    /// The work-item's element of an array at the start of the output, by its size.
    Output(u32),
    Table(Global, Reader),
    Position(Reader),
    /// An array that nothing writes, and a private one.
    Input,
    Array,
}

/// Which lanes read the same element of a table.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Wave,
    Lane,
    /// Those in one column of each row of 16 lanes.
    Column,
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
    /// The last instruction of the prologue, which holds what any statement may need.
    prologue: Value,
    /// Whether new instructions go there.
    in_prologue: bool,
    /// What the prologue has computed.
    shared: Vec<(Shared, Value)>,
    loops: Vec<control::Exits>,
    counters: Vec<indexing::Ranged>,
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
    /// The operations that always allow contraction. No two can fuse, so results stay exact.
    contracted: &'static [Opcode],
    /// The rule that it aims at.
    aim: Option<usize>,
    /// How many of 100 new values are the same in every lane.
    uniformity: u32,
    /// The kinds of pointer that it uses.
    spaces: Vec<Type>,
    /// The bytes of a row that accesses mostly keep to. The fewer, the more often two overlap.
    window: u32,
    /// Whether it still needs a stretch of code that a short branch cannot cross.
    sprawls: bool,
    tables: Vec<(Type, Global)>,
    image: Option<crate::descriptor::ImageDescriptor>,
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
        let (frame, func) = (&mut self.frame, &mut self.program.module.functions);
        let func = &mut func[frame.id];
        let inst = func.make(op, ty, bits, of);
        func[inst].flags =
            if self.contracted.contains(&op) { flags.with(Flags::CONTRACT) } else { flags };
        if !frame.in_prologue {
            func.append(frame.block, inst);
        } else if let Some(next) = func.next_inst(std::mem::replace(&mut frame.prologue, inst)) {
            func.insert_before(next, inst);
        } else {
            func.append(func.entry(), inst);
        }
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
            prologue: first,
            in_prologue: false,
            shared: Vec::new(),
            loops: Vec::new(),
            counters: Vec::new(),
            depth: 0,
            converged: false,
            structured: false,
            returned: false,
            fuel: None,
        }
    }
}

/// Makes a program from any bytes.
pub fn generate(bytes: &mut Unstructured<'_>, bias: Bias<'_>) -> Program {
    let mut choices = Choices(bytes);
    let target = bias.target;
    let aim = bias.rule;
    let mut focus = bias.opcodes.to_vec();
    if let Some(rule) = aim {
        let pattern = pattern::leading_to(rule, &mut choices);
        focus.extend(pattern.parts().into_iter().filter_map(pattern::Pattern::opcode));
    }
    let mut wanted: Vec<_> = focus.iter().copied().filter_map(Statement::making).collect();
    if wanted.contains(&Statement::Access) && choices.percent(50) {
        wanted.push(Statement::Indexed);
    }
    wanted.extend(aim.map(|_| Statement::Rule));
    wanted.extend(bias.crowded.then_some(Statement::Crowd));
    let sprawls = choices.between(0, 2999) == 2999;
    wanted.extend([Statement::Loop, Statement::Crowd].into_iter().filter(|_| sprawls));

    let mut statements = Vec::new();
    for (statement, weight, percent) in STATEMENTS {
        let used = choices.percent(percent) || wanted.contains(&statement);
        let possible = match statement {
            Statement::Matrix => !matrix::instructions(&target).is_empty(),
            Statement::Image => Op::ImageLoad.exists_on(&target),
            _ => true,
        };
        statements.extend(std::iter::repeat_n(statement, weight * usize::from(used && possible)));
    }
    // Some faults need many statements of one kind.
    if choices.percent(30) {
        let favourite = choices.pick(&statements);
        statements.extend(vec![favourite; statements.len()]);
    }
    let mut program = choices.launch(target, &statements);
    let kernel = program.module.declare_function(Program::KERNEL, FunctionKind::Kernel);
    let can_clamp =
        target.generation() >= Generation::Gfx9 && !statements.contains(&Statement::Call);
    let flushes = choices.percent(8);
    let attributes = Attributes {
        flush_f32_denormals: flushes,
        flush_f64_denormals: flushes && choices.percent(50),
        clamp_overflow: can_clamp && choices.percent(3),
        ..Attributes::default()
    };
    let mut generator = Generator {
        palette: (0..choices.between(1, 4)).map(|_| choices.any_type()).collect(),
        opcodes: arithmetic::favourites(&mut choices, &focus),
        contracted: choices.weighted(&arithmetic::CONTRACTED),
        budget: choices.weighted(&SIZES) + 10 * u32::from(sprawls),
        uniformity: choices.pick(&[30, 30, 5, 60, 95]),
        spaces: (0..choices.between(1, 4)).map(|_| choices.pick(&memory::SPACES)).collect(),
        window: choices.pick(&[memory::ROW, 32, 16, 8]),
        frame: Frame::new(kernel),
        tables: Vec::new(),
        image: None,
        callees: Vec::new(),
        aim,
        sprawls,
        choices,
        program,
        attributes,
        statements,
    };
    generator.kernel();
    let program = generator.program;
    let perturbation = (!program.approximates_doubles()).then_some((program.seed % 100).into());
    Program { perturbation, ..program }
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
        self.frame.prologue = self.frame.thread;
    }

    fn shared(&mut self, key: Shared, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if let Some(&(_, value)) = self.frame.shared.iter().find(|(known, _)| *known == key) {
            return value;
        }
        let was_in_prologue = std::mem::replace(&mut self.frame.in_prologue, true);
        let value = make(self);
        self.frame.in_prologue = was_in_prologue;
        self.frame.shared.push((key, value));
        value
    }

    /// `base + index * scale`.
    fn scaled_sum(&mut self, base: Value, index: Value, scale: u32) -> Value {
        let scaled = self.binary_constant(Opcode::Imul, index, scale.into());
        self.binary(Opcode::Iadd, base, scaled)
    }

    fn kernel(&mut self) {
        let mut attributes = Attributes { kind: FunctionKind::Kernel, ..self.attributes };
        if self.choices.percent(50) || self.statements.contains(&Statement::Matrix) {
            attributes.workgroup_size = Some(self.program.workgroup);
        } else if self.choices.percent(80) {
            attributes.max_workgroup_size = Some(self.program.workgroup_items().max(64));
        }
        // The least registers that this leaves are too few for calls and matrices.
        let needs_room =
            [Statement::Call, Statement::Matrix].iter().any(|it| self.statements.contains(it));
        if !needs_room && self.choices.percent(10) {
            attributes.min_waves = Some(self.choices.between(1, 10));
        }
        let described = [Statement::Buffer, Statement::Formatted, Statement::Image];
        let no_alias = !described.iter().any(|it| self.statements.contains(it));
        let no_alias = no_alias && self.choices.percent(50);
        self.begin(attributes, no_alias);
        self.program.inputs.push(Input::of(Type::I32, self.program.seed.into()));
        for _ in 0..self.choices.between(0, 3) {
            let ty = self.choices.pick(&choices::ARGUMENT_TYPES);
            let bits = self.choices.edge_value(ty);
            self.program.inputs.push(Input::of(ty, bits));
            let argument = self.parameter(ty, Parameter::default());
            self.offer(argument);
        }
        (self.frame.converged, self.frame.structured) = (true, true);
        self.body(u32::MAX);
    }

    /// Fills the frame's function with up to so many statements.
    fn body(&mut self, count: u32) {
        let has = |statement| self.statements.contains(&statement);
        let (joins, accesses) = (JOINING.into_iter().any(has), has(Statement::Access));
        for _ in 0..self.choices.between(1, 4) * u32::from(joins) {
            let is_pointer = accesses && self.choices.percent(25);
            let ty = if is_pointer { self.pointer_type() } else { self.usual_type() };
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
                _ if self.sprawls && self.frame.depth > 0 => self.sprawl(),
                Statement::Rule => self.rule_instance(),
                Statement::Crowd => self.crowd(),
                Statement::Formatted => self.formatted_access(),
                Statement::Image => self.image_access(),
                Statement::Matrix if self.frame.converged => self.matrix_product(),
                Statement::Chain => self.float_chain(),
                Statement::Lanes => self.lane_operation(),
                Statement::Grid => self.grid_query(),
                Statement::Access => self.access(),
                Statement::Indexed => self.indexed_access(),
                Statement::Guarded => self.guarded_loads(),
                Statement::Array => self.array_access(),
                Statement::Twins => self.twins(),
                Statement::Atomic => self.atomic(),
                Statement::Bulk => self.bulk(),
                Statement::Buffer => self.buffer_access(),
                Statement::Exchange if self.frame.converged => self.exchange(),
                Statement::Wave if self.frame.structured => self.wave_operation(),
                Statement::Product => self.product(),
                Statement::Hint => self.hint(),
                Statement::Choice if nests => self.choice(),
                Statement::Switch if nests => self.switch(),
                Statement::Loop if nests && self.frame.loops.len() < 3 => {
                    let streams = self.frame.depth == 0 && self.choices.percent(20);
                    self.counted_loop(streams);
                }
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
