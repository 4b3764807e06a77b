//! A small array library. Operators only record an expression; evaluating it compiles one fused
//! kernel, which is kept for the next expression of the same form.

use std::collections::HashMap;
use std::ops::{Add, Mul, Sub};

use wavelift::ir::{Axis, FunctionBuilder, IntCC, Module, Type, Value};
use wavelift::runtime::{Buffer, Device, Kernel, Launch};
use wavelift::{Compiler, Options, Result};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operator {
    Add,
    Sub,
    Mul,
    Max,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Expression {
    /// One of the arrays that are given to [`Jit::evaluate`].
    Input(usize),
    /// The bits of a float.
    Constant(u32),
    Binary(Operator, Box<[Expression; 2]>),
}

macro_rules! operators {
    ($($operator:ident::$method:ident)*) => {$(
        impl $operator for Expression {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::Binary(Operator::$operator, Box::new([self, other]))
            }
        }
    )*};
}

operators!(Add::add Sub::sub Mul::mul);

impl Expression {
    fn constant(value: f32) -> Self {
        Self::Constant(value.to_bits())
    }

    fn relu(self) -> Self {
        Self::Binary(Operator::Max, Box::new([self, Self::constant(0.0)]))
    }

    /// Emits the code for one element. The optimiser merges whatever is emitted twice.
    fn emit(&self, b: &mut FunctionBuilder, inputs: &[Value], i: Value) -> Value {
        match self {
            Self::Input(input) => b.load_element(Type::F32, inputs[*input], i),
            Self::Constant(bits) => b.ins().fconst(Type::F32, f32::from_bits(*bits).into()),
            Self::Binary(operator, operands) => {
                let [x, y] = operands.each_ref().map(|operand| operand.emit(b, inputs, i));
                match operator {
                    Operator::Add => b.ins().fadd(x, y),
                    Operator::Sub => b.ins().fsub(x, y),
                    Operator::Mul => b.ins().fmul(x, y),
                    Operator::Max => b.ins().fmax(x, y),
                }
            }
        }
    }

    /// A kernel whose parameters are the length, the output and the inputs.
    fn build(&self, inputs: usize) -> Result<Module> {
        let mut module = Module::default();
        let types = [vec![Type::I32], vec![Type::PTR_GLOBAL; 1 + inputs]].concat();
        let mut b = FunctionBuilder::kernel(&mut module, "fused", &types);
        let params = Vec::from_iter((0..types.len()).map(|position| b.param(position)));
        let i = b.global_id(Axis::X);
        let inside = b.ins().icmp(IntCC::Ult, i, params[0]);
        b.if_then(inside, |b| {
            let element = self.emit(b, &params[2..], i);
            b.store_element(element, params[1], i);
        });
        b.ins().return_(&[]);
        b.finish()?;
        Ok(module)
    }
}

#[derive(Default)]
struct Jit {
    device: Device,
    compiler: Compiler,
    kernels: HashMap<(Expression, usize), Kernel>,
}

impl Jit {
    fn kernel(&mut self, expression: &Expression, inputs: usize) -> Result<&Kernel> {
        let key = (expression.clone(), inputs);
        if !self.kernels.contains_key(&key) {
            let options = Options::new(self.device.target());
            let object = self.compiler.compile(&expression.build(inputs)?, &options)?;
            self.kernels.insert(key.clone(), self.device.load(&object.bytes)?.kernel("fused")?);
        }
        Ok(&self.kernels[&key])
    }

    /// The result is as long as the shortest input.
    fn evaluate(&mut self, expression: &Expression, inputs: &[&Buffer<f32>]) -> Result<Vec<f32>> {
        let length = inputs.iter().map(|input| input.len()).min().unwrap_or(1);
        let output = self.device.zeroed::<f32>(length)?;
        let mut arguments = vec![(length as u32).into(), output.arg()];
        arguments.extend(inputs.iter().map(|input| input.arg()));
        let launch = Launch::linear(length.div_ceil(256) as u32, 256);
        self.kernel(expression, inputs.len())?.launch(launch, &arguments)?;
        output.download()
    }
}

fn main() -> Result<()> {
    let (x, y) = (|| Expression::Input(0), || Expression::Input(1));
    let expression = (x() * Expression::constant(0.5) - y()).relu() + x() * y();
    let on_host = |(&x, &y): (&f32, &f32)| (x * 0.5 - y).max(0.0) + x * y;

    let mut jit = Jit::default();
    for length in [10, 1000] {
        let xs = Vec::from_iter((0..length).map(|i| i as f32 / 3.0));
        let ys = Vec::from_iter((0..length).map(|i| (i % 17) as f32 - 4.25));
        let inputs = [&jit.device.upload(&xs)?, &jit.device.upload(&ys)?];
        let found = jit.evaluate(&expression, &inputs)?;
        assert_eq!(found, Vec::from_iter(xs.iter().zip(&ys).map(on_host)));
    }
    assert_eq!(jit.kernels.len(), 1);
    println!("five operations ran as one kernel, compiled once for two lengths");
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
