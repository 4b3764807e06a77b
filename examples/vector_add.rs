//! Builds a kernel that adds two arrays, compiles it, launches it and checks the result.

use wavelift::ir::{Axis, FunctionBuilder, IntCC, Module, Type};
use wavelift::runtime::{Device, Launch};
use wavelift::{Compiler, Options, Result};

fn main() -> Result<()> {
    let mut module = Module::default();
    let params = [Type::PTR_GLOBAL, Type::PTR_GLOBAL, Type::PTR_GLOBAL, Type::I32];
    let mut b = FunctionBuilder::kernel(&mut module, "vector_add", &params);
    let [sum, xs, ys, length] = [0, 1, 2, 3].map(|position| b.param(position));
    let i = b.global_id(Axis::X);
    let inside = b.ins().icmp(IntCC::Ult, i, length);
    b.if_then(inside, |b| {
        let (x, y) = (b.load_element(Type::F32, xs, i), b.load_element(Type::F32, ys, i));
        let total = b.ins().fadd(x, y);
        b.store_element(total, sum, i);
    });
    b.ins().return_(&[]);
    b.finish()?;

    let device = Device::simulator();
    let object = Compiler::new().compile(&module, &Options::new(device.target()))?;
    let kernel = device.load(&object.bytes)?.kernel("vector_add")?;

    let (xs, ys) = (device.upload(&[1f32, 2.0, 3.0])?, device.upload(&[10f32, 20.0, 30.0])?);
    let sum = device.zeroed::<f32>(3)?;
    kernel.launch(Launch::linear(1, 64), &[sum.arg(), xs.arg(), ys.arg(), 3u32.into()])?;
    let sum = sum.download()?;
    assert_eq!(sum, [11.0, 22.0, 33.0]);
    println!("{sum:?}, from {} bytes of {} code", object.kernels[0].code_bytes, device.target());
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
