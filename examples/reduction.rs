//! Sums an array in three steps: within each work-item, across each wave, and with an atomic add.
//! The same IR serves waves of 32 and of 64 lanes.

use wavelift::ir::{Access, Axis, Combine, FunctionBuilder, IntCC, Module, Type};
use wavelift::runtime::{Device, Launch};
use wavelift::{Compiler, Options, Result};

fn build() -> Result<Module> {
    let mut module = Module::default();
    let params = [Type::PTR_GLOBAL, Type::PTR_GLOBAL, Type::I32];
    let mut b = FunctionBuilder::kernel(&mut module, "sum", &params);
    let [total, numbers, length] = [0, 1, 2].map(|position| b.param(position));

    // Each work-item strides through the array, so any grid covers all of it.
    let (groups, size) = (b.ins().workgroup_count(Axis::X), b.ins().workgroup_size(Axis::X));
    let (first, stride) = (b.global_id(Axis::X), b.ins().imul(groups, size));
    let partial = b.declare_var(Type::I32);
    b.def_var(partial, 0);
    b.for_range(first, length, stride, |b, i| {
        let (so_far, number) = (b.use_var(partial), b.load_element(Type::I32, numbers, i));
        let sum = b.ins().iadd(so_far, number);
        b.def_var(partial, sum);
    });

    let of_item = b.use_var(partial);
    let of_wave = b.ins().reduce_wave(Combine::Add, of_item);
    let lane = b.ins().lane_id();
    let leads = b.ins().icmp(IntCC::Eq, lane, 0);
    b.if_then(leads, |b| {
        b.ins().atomic_rmw(Access::atomic(Type::I32, Combine::Add), of_wave, total);
    });
    b.ins().return_(&[]);
    b.finish()?;
    Ok(module)
}

fn main() -> Result<()> {
    let (module, mut compiler) = (build()?, Compiler::new());
    let numbers: Vec<i32> = (0..5000).map(|i| i * 7 % 101 - 30).collect();
    for name in ["sim:gfx1100", "sim:gfx942"] {
        let device = Device::open(name)?;
        let object = compiler.compile(&module, &Options::new(device.target()))?;
        let kernel = device.load(&object.bytes)?.kernel("sum")?;
        let (total, input) = (device.zeroed::<i32>(1)?, device.upload(&numbers)?);
        let length = numbers.len() as i32;
        kernel.launch(Launch::linear(4, 256), &[total.arg(), input.arg(), length.into()])?;
        let total = total.download()?[0];
        assert_eq!(total, numbers.iter().sum::<i32>());
        println!("{name}: {length} numbers sum to {total}");
    }
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
