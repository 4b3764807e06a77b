//! Devices, their memory, and launches.

use std::ffi::{c_char, c_void};

use wavelift::runtime;

use crate::boundary::{self, Strings, boxed, bytes, create, guard, reference, string};
use crate::error::Error;

/// Something that runs kernels.
pub struct Device {
    device: runtime::Device,
    target: *const c_char,
    _strings: Strings,
}

/// Memory on a device.
pub struct Buffer(runtime::Buffer<u8>);

/// A kernel that is loaded on a device.
pub struct Kernel(runtime::Kernel);

/// The shape of a launch.
#[repr(C)]
pub struct Launch {
    /// Workgroups in the grid.
    pub grid: [u32; 3],
    /// Work-items in a workgroup.
    pub block: [u32; 3],
    /// Bytes of workgroup memory beyond those that the kernel declares.
    pub dynamic_lds: u32,
}

/// Opens "sim", "sim:TARGET", "hip" or "hip:INDEX".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_device_open(
    name: *const c_char,
    result: *mut *mut Device,
) -> *mut Error {
    unsafe {
        create(result, || {
            let (device, mut strings) =
                (runtime::Device::open(string(name, "name")?)?, Strings::default());
            let target = strings.keep(Some(&device.target().to_string()));
            Ok(boxed(Device { device, target, _strings: strings }))
        })
    }
}

/// What to compile for. The string lasts as long as `device`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_device_target(device: *const Device) -> *const c_char {
    unsafe { device.as_ref() }.map_or(std::ptr::null(), |device| device.target)
}

/// Frees a device. Its buffers and kernels go on working.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_device_free(device: *mut Device) {
    unsafe { boundary::free(device) }
}

/// Makes a buffer of `size` zero bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_buffer_new(
    device: *const Device,
    size: usize,
    result: *mut *mut Buffer,
) -> *mut Error {
    unsafe {
        create(result, || Ok(boxed(Buffer(reference(device, "device")?.device.zeroed(size)?))))
    }
}

/// The address that a kernel takes for the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_buffer_address(buffer: *const Buffer) -> u64 {
    unsafe { buffer.as_ref() }.map_or(0, |buffer| buffer.0.address())
}

/// Copies `size` bytes into the buffer, from `offset` bytes in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_buffer_write(
    buffer: *const Buffer,
    offset: usize,
    data: *const c_void,
    size: usize,
) -> *mut Error {
    guard(|| unsafe {
        reference(buffer, "buffer")?.0.write_bytes(offset, bytes(data, size, "data")?)
    })
}

/// Copies `size` bytes out of the buffer, from `offset` bytes in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_buffer_read(
    buffer: *const Buffer,
    offset: usize,
    data: *mut c_void,
    size: usize,
) -> *mut Error {
    guard(|| unsafe {
        reference(buffer, "buffer")?.0.read_bytes(offset, boundary::bytes_mut(data, size, "data")?)
    })
}

/// Frees a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_buffer_free(buffer: *mut Buffer) {
    unsafe { boundary::free(buffer) }
}

/// Loads the `size` bytes of a code object, and finds one of its kernels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_kernel_load(
    device: *const Device,
    code_object: *const c_void,
    size: usize,
    name: *const c_char,
    result: *mut *mut Kernel,
) -> *mut Error {
    unsafe {
        create(result, || {
            let file = bytes(code_object, size, "code_object")?;
            let module = reference(device, "device")?.device.load(file)?;
            Ok(boxed(Kernel(module.kernel(string(name, "name")?)?)))
        })
    }
}

/// Runs a kernel to its end. `arguments` is a structure of `size` bytes with a field for each
/// parameter, where a pointer is a `uint64_t`. The size and the shape are checked against the
/// kernel's metadata.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_kernel_launch(
    kernel: *const Kernel,
    launch: Launch,
    arguments: *const c_void,
    size: usize,
) -> *mut Error {
    let Launch { grid, block, dynamic_lds } = launch;
    guard(|| {
        let (kernel, arguments) =
            unsafe { (reference(kernel, "kernel")?, bytes(arguments, size, "arguments")?) };
        kernel.0.launch_packed(runtime::Launch { grid, block, dynamic_lds }, arguments).map(drop)
    })
}

/// Frees a kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_kernel_free(kernel: *mut Kernel) {
    unsafe { boundary::free(kernel) }
}
