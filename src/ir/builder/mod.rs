//! Builds functions from Rust.

mod conveniences;
mod instructions;
mod variables;

use cranelift_entity::EntityRef;

pub use self::instructions::{InstBuilder, Operand};
pub use self::variables::Variable;
use self::variables::Variables;
use super::{
    Attributes, Block, Flags, FuncRef, Function, FunctionKind, Location, Module, Opcode, Origin,
    Parameter, SlotData, StackSlot, Type, Value, Verifier,
};
use crate::{Error, Result};

/// Locations from here up stand for origins. Those below are lines of the caller's Rust source.
const FIRST_ORIGIN: Location = 1 << 31;

impl Module {
    /// Adds a function with a signature. It can be called at once, and a [`FunctionBuilder`] gives
    /// it a body.
    #[track_caller]
    pub fn add_function(
        &mut self,
        name: &str,
        kind: FunctionKind,
        params: &[Type],
        results: &[Type],
    ) -> FuncRef {
        let function = self.declare_function(name, kind);
        let func = &mut self.functions[function];
        func.location = std::panic::Location::caller().line();
        func.results.extend(results);
        func.parameters.resize(params.len(), Parameter::default());
        let entry = func.make_block();
        for &ty in params {
            func.append_param(entry, ty);
        }
        function
    }

    /// Turns the location in an error into a line of the source that the builder was told of.
    pub fn explain(&self, error: Error) -> Error {
        let origin = error.line.filter(|&at| at >= FIRST_ORIGIN).and_then(|at| self.origin(at));
        let Some(Origin { file, line, .. }) = origin else { return error };
        let path = self.files.get(file as usize).map_or("", String::as_str);
        let placed = Error::new(format!("{} (in {path})", error.message)).at_line(line);
        let placed = error.function.iter().fold(placed, |placed, name| placed.in_function(name));
        error.help.iter().fold(placed, Error::with_help)
    }
}

/// Appends instructions to a function, and turns variables into SSA values.
///
/// Blocks may be filled in any order, and need no sealing. Nothing panics on misuse: [`finish`]
/// reports the first fault, with the line of the Rust call that made it.
///
/// ```
/// use wavelift::ir::{Axis, FunctionBuilder, Module, Type};
///
/// let mut module = Module::default();
/// let mut b = FunctionBuilder::kernel(&mut module, "double", &[Type::PTR_GLOBAL]);
/// let (data, i) = (b.param(0), b.global_id(Axis::X));
/// let x = b.load_element(Type::F32, data, i);
/// let doubled = b.ins().fmul(x, 2.0);
/// b.store_element(doubled, data, i);
/// b.ins().return_(&[]);
/// b.finish()?;
/// # Ok::<(), wavelift::Error>(())
/// ```
///
/// [`finish`]: Self::finish
pub struct FunctionBuilder<'m> {
    module: &'m mut Module,
    function: FuncRef,
    block: Block,
    source: Option<Location>,
    variables: Variables,
    error: Option<Error>,
    /// What is changed in place of a parameter that does not exist.
    no_parameter: Parameter,
}

impl<'m> FunctionBuilder<'m> {
    /// Adds a kernel to the module, and starts in its first block.
    #[track_caller]
    pub fn kernel(module: &'m mut Module, name: &str, params: &[Type]) -> Self {
        let function = module.add_function(name, FunctionKind::Kernel, params, &[]);
        Self::start(module, function)
    }

    /// Starts in the first block of a function from [`Module::add_function`].
    pub fn new(module: &'m mut Module, function: FuncRef) -> Result<Self> {
        match module.functions.get(function).map(Function::block_count) {
            Some(1..) => Ok(Self::start(module, function)),
            _ => Err(Error::new(format!("{function} is not from this module's `add_function`"))),
        }
    }

    fn start(module: &'m mut Module, function: FuncRef) -> Self {
        let (block, variables) = (module.functions[function].entry(), Variables::default());
        let no_parameter = Parameter::default();
        Self { module, function, block, source: None, variables, error: None, no_parameter }
    }

    /// Turns the variables into values, and verifies the function.
    pub fn finish(mut self) -> Result<FuncRef> {
        let func = &mut self.module.functions[self.function];
        let built = self.error.take().map_or_else(|| self.variables.resolve(func), Err);
        let func = self.func();
        let verified = built.and_then(|()| Verifier::default().verify_function(self.module, func));
        verified.map_err(|error| self.module.explain(error.in_function(&func.name)))?;
        Ok(self.function)
    }

    /// The function so far.
    pub fn func(&self) -> &Function {
        &self.module.functions[self.function]
    }

    fn func_mut(&mut self) -> &mut Function {
        &mut self.module.functions[self.function]
    }

    /// The function's workgroup size, and its other attributes.
    pub fn attributes(&mut self) -> &mut Attributes {
        &mut self.func_mut().attributes
    }

    /// One of the function's parameters.
    #[track_caller]
    pub fn param(&mut self, position: usize) -> Value {
        let param = self.block_params(self.func().entry()).get(position).copied();
        self.require(param.is_some(), || format!("there is no parameter {position}"));
        param.unwrap_or_else(|| self.ins().undef(Type::I32))
    }

    /// What is declared about a parameter, such as `no_alias`.
    #[track_caller]
    pub fn param_attributes(&mut self, position: usize) -> &mut Parameter {
        self.param(position);
        let parameters = &mut self.module.functions[self.function].parameters;
        parameters.get_mut(position).unwrap_or(&mut self.no_parameter)
    }

    /// A value's type; void if it is not one of this function's.
    pub fn type_of(&self, value: Value) -> Type {
        self.func().type_or_void(value)
    }

    /// Appends one instruction to the current block.
    #[inline]
    #[track_caller]
    pub fn ins(&mut self) -> InstBuilder<'_, 'm> {
        InstBuilder { location: self.location(), flags: Flags::NONE, builder: self }
    }

    /// Gives the instructions that follow a place in the user's source, for errors and debug info.
    pub fn set_source(&mut self, path: &str, line: u32, column: u32) {
        let Module { files, origins, .. } = &mut *self.module;
        let file = files.iter().rposition(|known| known == path).unwrap_or_else(|| {
            files.push(path.into());
            files.len() - 1
        });
        let location = origins.last().map_or(0, |last| last.0.saturating_add(1)).max(FIRST_ORIGIN);
        origins.push((location, Origin { file: file as u32, line, column }));
        self.source = Some(location);
    }

    /// A new block, with no parameters.
    pub fn create_block(&mut self) -> Block {
        self.func_mut().make_block()
    }

    /// Adds a parameter, for which every branch to the block passes a value.
    #[track_caller]
    pub fn append_block_param(&mut self, block: Block, ty: Type) -> Value {
        let block = self.checked_block(block, self.location());
        self.func_mut().append_param(block, ty)
    }

    /// The parameters that were appended to a block.
    pub fn block_params(&self, block: Block) -> &[Value] {
        if block.index() < self.func().block_count() { self.func().params(block) } else { &[] }
    }

    /// Makes instructions go to the end of a block.
    #[track_caller]
    pub fn switch_to_block(&mut self, block: Block) {
        self.block = self.checked_block(block, self.location());
    }

    /// The block that instructions go to.
    pub fn current_block(&self) -> Block {
        self.block
    }

    /// Private memory for `count` elements. `stack_addr` gives its address.
    pub fn create_stack_slot(&mut self, element: Type, count: u32) -> StackSlot {
        let (bytes, align) =
            (element.bytes().saturating_mul(count), super::Access::of(element).align);
        self.func_mut().stack_slots.push(SlotData { bytes, align })
    }

    #[inline]
    #[track_caller]
    fn location(&self) -> Location {
        self.source.unwrap_or(std::panic::Location::caller().line())
    }

    /// Keeps the first fault for `finish`.
    #[cold]
    fn fail(&mut self, location: Location, message: String) {
        self.error.get_or_insert_with(|| Error::new(message).at_line(location));
    }

    #[inline]
    #[track_caller]
    fn require(&mut self, condition: bool, message: impl FnOnce() -> String) {
        if !condition {
            self.fail(self.location(), message());
        }
    }

    fn checked_block(&mut self, block: Block, location: Location) -> Block {
        if block.index() < self.func().block_count() {
            return block;
        }
        self.fail(location, format!("{block} belongs to another function"));
        self.create_block()
    }

    /// A stand-in for a value that could not be made.
    #[cold]
    fn failed_value(&mut self, location: Location, message: String) -> Value {
        self.fail(location, message);
        self.func_mut().make(Opcode::Undef, Type::I32, 0, &[])
    }
}
