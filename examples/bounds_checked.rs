//! Blurs an array with no test of its bounds: the hardware checks each access against a buffer
//! descriptor, reads zeros outside the buffer, and drops writes there.
//!
//! The host builds the input's descriptor, and the kernel builds the output's.

use wavelift::descriptor::BufferDescriptor;
use wavelift::ir::{Axis, BufferAccess, FunctionBuilder, Module, Type};
use wavelift::runtime::{Device, Launch};
use wavelift::{Compiler, Options, Result};

fn main() -> Result<()> {
    let device = Device::simulator();
    let generation = device.target().generation();

    let mut module = Module::default();
    let params = [Type::I32X4, Type::PTR_GLOBAL, Type::I32];
    let mut b = FunctionBuilder::kernel(&mut module, "blur", &params);
    let [input, output, output_bytes] = [0, 1, 2].map(|position| b.param(position));
    let output = b.buffer_descriptor(generation, BufferDescriptor::raw(0, 0), output, output_bytes);
    let (raw, i) = (BufferAccess::default(), b.global_id(Axis::X));
    let offset = b.ins().imul(i, 4);
    // Offsets are unsigned, so the one before the first element is far past the end.
    let [left, middle, right] = [-4, 0, 4].map(|step| {
        let at = b.ins().iadd(offset, step);
        b.ins().buffer_load(Type::F32, raw, input, 0, at, 0)
    });
    let sides = b.ins().fadd(left, right);
    let sum = b.ins().fadd(sides, middle);
    b.ins().buffer_store(raw, output, 0, offset, 0, sum);
    b.ins().return_(&[]);
    b.finish()?;

    let object = Compiler::new().compile(&module, &Options::new(device.target()))?;
    let kernel = device.load(&object.bytes)?.kernel("blur")?;
    let (input, output) = (device.upload(&[1f32, 2.0, 4.0, 8.0])?, device.zeroed::<f32>(4)?);
    let descriptor = BufferDescriptor::raw(input.address(), 16).encode(generation);
    // Sixty of the work-items have no element.
    kernel.launch(Launch::linear(1, 64), &[descriptor.into(), output.arg(), 16u32.into()])?;
    let blurred = output.download()?;
    assert_eq!(blurred, [3.0, 7.0, 14.0, 12.0]);
    println!("{blurred:?}");
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
