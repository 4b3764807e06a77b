//! The runtime, as a JIT author uses and misuses it.
#![cfg(feature = "sim")]

use wavelift::Options;
use wavelift::runtime::{Argument, Device, Kernel, Launch};

const ADD: &str = include_str!("../examples/vector_add.wlir");

fn load(device: &Device, text: &str, name: &str) -> Kernel {
    let object = wavelift::compile(text, &Options::new(device.target())).unwrap();
    device.load(&object.bytes).unwrap().kernel(name).unwrap()
}

#[track_caller]
fn assert_refused<T>(outcome: wavelift::Result<T>, cause: &str) {
    let error = outcome.err().expect("it is refused").to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn threads_share_a_device_and_a_kernel() {
    let device = Device::simulator();
    let shared = load(&device, ADD, "vector_add");
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (device, shared) = (&device, &shared);
            scope.spawn(move || {
                let own = load(device, ADD, "vector_add");
                let (step, sum) = (device.upload(&[thread as f32; 70]), device.zeroed::<f32>(70));
                let (step, sum) = (step.unwrap(), sum.unwrap());
                for kernel in [shared, &own, shared] {
                    let arguments = [sum.arg(), sum.arg(), step.arg(), 70.into()];
                    kernel.launch(Launch::linear(2, 64), &arguments).unwrap();
                }
                assert_eq!(sum.download().unwrap(), [3.0 * thread as f32; 70]);
            });
        }
    });
}

#[test]
fn arguments_are_checked_against_the_metadata() {
    let device = Device::simulator();
    let kernel = load(&device, ADD, "vector_add");
    let (data, foreign) = (device.zeroed::<f32>(4).unwrap(), Device::simulator().zeroed::<f32>(4));
    let with = |position: usize, argument: Argument| {
        let mut arguments = [data.arg(), data.arg(), data.arg(), 4.into()];
        arguments[position] = argument;
        kernel.launch(Launch::linear(1, 64), &arguments)
    };
    assert_eq!(with(0, data.address().into()).unwrap().waves, 2);
    assert_refused(with(0, 1.into()), "must be a buffer");
    assert_refused(with(1, foreign.unwrap().arg()), "another device");
    assert_refused(with(2, Argument::lds(16)), "no pointer to LDS");
    assert_refused(with(3, data.arg()), "not a buffer");
    assert_refused(with(3, 4u16.into()), "must have 4 bytes, not 2");
    assert_refused(with(3, 5.into()), "outside a buffer");
    assert_refused(kernel.launch(Launch::linear(1, 64), &[]), "takes 4 arguments, not 0");

    let packed = |launch, size| kernel.launch_packed(launch, &vec![0; size]);
    assert!(packed(Launch::linear(1, 64), 28).is_ok() && packed(Launch::linear(1, 64), 32).is_ok());
    assert_refused(packed(Launch::linear(1, 64), 24), "take 28 bytes, not 24");
    assert_refused(packed(Launch::linear(1, 64), 40), "take 28 bytes, not 40");
    assert_refused(packed(Launch::linear(1, 32), 28), "must be [64, 1, 1]");
    assert_refused(packed(Launch::linear(u32::MAX, 64), 28), "2^32 work-items");
    assert_eq!(packed(Launch::linear(0, 64), 28).unwrap().waves, 0);
}

#[test]
fn parts_of_buffers_are_checked() {
    let device = Device::simulator();
    let data = device.upload(&[1f32, 2.0, 3.0, 4.0]).unwrap();
    let arguments = [data.arg_from(2).unwrap(), data.arg(), data.arg(), 2.into()];
    load(&device, ADD, "vector_add").launch(Launch::linear(1, 64), &arguments).unwrap();
    data.write_bytes(4, &9f32.to_le_bytes()).unwrap();
    assert_eq!(data.download().unwrap(), [1.0, 9.0, 2.0, 4.0]);

    assert_refused(data.arg_from(5), "do not fit");
    assert_refused(data.read_bytes(13, &mut [0; 4]), "do not fit");
    assert_refused(data.write_bytes(usize::MAX, &[0; 4]), "do not fit");
    assert_refused(data.write(&[0.0; 3]), "has 4 elements, not 3");
    assert_refused(device.zeroed::<u64>(usize::MAX / 2), "smaller than 4 GiB");
    assert!(device.upload::<u8>(&[]).unwrap().download().unwrap().is_empty());
}

#[test]
fn devices_and_kernels_are_found_by_name() {
    assert_eq!(Device::open(" SIM:GFX90A:xnack- ").unwrap().target().to_string(), "gfx90a:xnack-");
    assert_refused(Device::open("sim:gfx1109"), "unknown target");
    assert_refused(Device::open("cuda"), "the devices are");
    let object = wavelift::compile(ADD, &Options::new("gfx942".parse().unwrap())).unwrap();
    let module = Device::simulator().load(&object.bytes).unwrap();
    assert_refused(module.kernel("add"), "has `vector_add`");
}
