//! The HIP device, on AMD's library and on `stand_in.c`. `.ci/bindings` prepares both, and names
//! the folders that hold their `lib/libamdhip64.so` in `REAL_ROCM` and `STAND_IN_ROCM`.

use std::path::PathBuf;
use std::process::Command;

use wavelift::Options;
use wavelift::runtime::{Argument, Device, Launch};

const ADD: &str = include_str!("../../examples/vector_add.wlir");

fn rocm(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")).into()
}

fn library(variable: &str) -> PathBuf {
    rocm(variable).join("lib/libamdhip64.so")
}

fn compile(text: &str, device: &Device) -> Vec<u8> {
    wavelift::compile(text, &Options::new(device.target())).unwrap().bytes
}

fn error_of<T>(outcome: wavelift::Result<T>) -> String {
    outcome.err().expect("it is refused").to_string()
}

fn add_on(device: &Device) {
    let kernel = device.load(&compile(ADD, device)).unwrap().kernel("vector_add").unwrap();
    let (sum, ones) = (device.zeroed::<f32>(101).unwrap(), device.upload(&[1f32; 100]).unwrap());
    let arguments = [sum.arg_from(1).unwrap(), ones.arg(), ones.arg(), 100.into()];
    kernel.launch(Launch::linear(0, 64), &arguments).unwrap();
    assert_eq!(sum.download().unwrap(), [0.0; 101]);
    // A thread that has never chosen a GPU.
    let launch = || kernel.launch(Launch::linear(2, 64), &arguments).unwrap();
    std::thread::scope(|scope| scope.spawn(launch).join().unwrap());
    assert_eq!(sum.download().unwrap(), [&[0.0][..], &[2.0; 100]].concat());
}

/// That error comes only after every symbol has been found.
#[test]
fn amds_library_runs_a_kernel_or_finds_no_gpu() {
    match Device::hip_from(library("REAL_ROCM"), 0) {
        Ok(device) => add_on(&device),
        Err(error) => assert_eq!(error.message, "HIP finds no GPU"),
    }
}

#[test]
fn other_files_are_refused() {
    let missing = error_of(Device::hip_from(rocm("STAND_IN_ROCM").join("missing.so"), 0));
    assert!(missing.contains("missing.so") && missing.contains("ROCM_PATH"), "{missing}");
    let other = error_of(Device::hip_from("libm.so.6", 0));
    assert!(other.contains("undefined symbol: hip"), "{other}");
}

/// One test, because the stand-in serves one caller at a time.
#[test]
fn the_stand_in_runs_kernels_and_gets_everything_back() {
    let open = |index| Device::hip_from(library("STAND_IN_ROCM"), index);
    let (first, second) = (open(0).unwrap(), open(1).unwrap());
    assert_eq!(second.target().to_string(), "gfx942:sramecc+:xnack-");
    assert_eq!(error_of(open(2)), "there is no GPU 2: HIP finds 2, numbered from 0");
    add_on(&first);
    add_on(&second);
    shapes_arrive_whole(&second);
    failures_are_explained(&first, &second);

    #[expect(unsafe_code)]
    let held = unsafe {
        let library = libloading::Library::new(library("STAND_IN_ROCM")).unwrap();
        library.get::<extern "C" fn() -> i32>("stand_in_held").unwrap()()
    };
    assert_eq!(held, 0);
}

fn shapes_arrive_whole(device: &Device) {
    let text = "global %tile workgroup dynamic align=4
    kernel %shape(out: ptr.global) {
        gx = workgroup_count.x
        gy = workgroup_count.y
        gz = workgroup_count.z
        bx = workgroup_size.x
        by = workgroup_size.y
        bz = workgroup_size.z
        store gx, %tile[9] volatile
        all = vector gx, gy, gz, bx, by, bz
        store all, out align=4
        return
    }";
    let kernel = device.load(&compile(text, device)).unwrap().kernel("shape").unwrap();
    let out = device.zeroed::<u32>(6).unwrap();
    let launch = Launch { grid: [1, 2, 3], block: [4, 5, 2], dynamic_lds: 40 };
    kernel.launch(launch, &[out.arg()]).unwrap();
    assert_eq!(out.download().unwrap(), [1, 2, 3, 4, 5, 2]);
    let fault = error_of(kernel.launch(Launch { dynamic_lds: 0, ..launch }, &[out.arg()]));
    assert!(fault.contains("hipDeviceSynchronize failed: an illegal memory access"), "{fault}");
}

fn failures_are_explained(device: &Device, other: &Device) {
    let mismatch = error_of(device.load(&compile(ADD, other)));
    assert!(mismatch.contains("for gfx942:sramecc+:xnack-, and the GPU is gfx1100"), "{mismatch}");
    assert!(error_of(device.zeroed::<u8>(1 << 40)).contains("hipMalloc failed: out of memory"));
    assert!(device.upload::<u8>(&[]).unwrap().download().unwrap().is_empty());

    let text = "kernel %k(tile: ptr.workgroup) {\n return\n}";
    let kernel = device.load(&compile(text, device)).unwrap().kernel("k").unwrap();
    let refusal = error_of(kernel.launch(Launch::linear(1, 1), &[Argument::lds(4)]));
    assert!(refusal.contains("cannot pass a pointer to workgroup memory"), "{refusal}");
}

/// Runs the command line on the stand-in, and returns whether it succeeded and what it printed.
fn wavelift(arguments: &str, settings: &[(&str, &str)]) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_wavelift"))
        .args(arguments.split_whitespace())
        .env("ROCM_PATH", rocm("STAND_IN_ROCM"))
        .envs(settings.iter().copied())
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn run_test_and_fuzz_take_a_device() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    std::fs::write(&input, 1.5f32.to_le_bytes()).unwrap();
    let run = format!(
        "run examples/vector_add.wlir --arg out:{}:4 --arg in:{1} --arg in:{1} --arg i32:1",
        output.display(),
        input.display()
    );
    let commands = [
        (&*run, ""),
        ("test examples", "2 runs agree on gfx942"),
        ("fuzz --programs 3", "3 programs"),
    ];
    for (command, report) in commands {
        let command = format!("{command} --device hip:1");
        let (succeeded, printed) = wavelift(&command, &[]);
        assert!(succeeded && printed.contains(report), "{command}: {printed}");
        let (succeeded, printed) = wavelift(&command, &[("STAND_IN_HAS_NO_GPU", "1")]);
        assert!(!succeeded && printed.contains("HIP finds no GPU"), "{command}: {printed}");
        let (succeeded, printed) = wavelift(&command, &[("STAND_IN_FAULTS", "1")]);
        assert!(!succeeded && printed.contains("illegal memory access"), "{command}: {printed}");
    }
    assert_eq!(std::fs::read(output).unwrap(), 3f32.to_le_bytes());
}
