//! Typed memory on a device.

use std::marker::PhantomData;

use half::{bf16, f16};

use super::Device;
use crate::{Error, Result};

/// A value that is nothing but its little-endian bytes.
pub trait Plain: Copy {
    /// Its size.
    const BYTES: usize;
    /// Appends its bytes.
    fn put(self, bytes: &mut impl Extend<u8>);
    /// Reads it from exactly its bytes.
    fn get(bytes: &[u8]) -> Self;
}

macro_rules! plain {
    ($($number:ty)*) => {$(
        impl Plain for $number {
            const BYTES: usize = size_of::<Self>();

            fn put(self, bytes: &mut impl Extend<u8>) {
                bytes.extend(self.to_le_bytes());
            }

            fn get(bytes: &[u8]) -> Self {
                Self::from_le_bytes(std::array::from_fn(|index| bytes[index]))
            }
        }
    )*};
}

plain!(u8 i8 u16 i16 u32 i32 u64 i64 u128 i128 f16 bf16 f32 f64);

impl<T: Plain, const N: usize> Plain for [T; N] {
    const BYTES: usize = N * T::BYTES;

    fn put(self, bytes: &mut impl Extend<u8>) {
        self.into_iter().for_each(|element| element.put(bytes));
    }

    fn get(bytes: &[u8]) -> Self {
        std::array::from_fn(|index| T::get(&bytes[index * T::BYTES..][..T::BYTES]))
    }
}

fn to_bytes<T: Plain>(values: &[T]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(values.len() * T::BYTES);
    values.iter().for_each(|value| value.put(&mut bytes));
    bytes
}

/// An array on a device. It is freed when dropped.
pub struct Buffer<T> {
    pub(super) device: Device,
    address: u64,
    length: usize,
    element: PhantomData<T>,
}

impl Device {
    /// A buffer that holds a copy of `values`.
    pub fn upload<T: Plain>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.zeroed(values.len())?;
        buffer.write(values).map(|()| buffer)
    }

    /// A buffer of `length` zeros.
    pub fn zeroed<T: Plain>(&self, length: usize) -> Result<Buffer<T>> {
        let address = self.driver().allocate(length.saturating_mul(T::BYTES))?;
        Ok(Buffer { device: self.clone(), address, length, element: PhantomData })
    }
}

impl<T: Plain> Buffer<T> {
    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Its address on the device, a multiple of 256: for a descriptor, or a pointer within data.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Copies its elements to the host.
    pub fn download(&self) -> Result<Vec<T>> {
        let mut bytes = vec![0; self.length * T::BYTES];
        self.read_bytes(0, &mut bytes)?;
        Ok((0..self.length).map(|index| T::get(&bytes[index * T::BYTES..][..T::BYTES])).collect())
    }

    /// Replaces all of its elements.
    pub fn write(&self, values: &[T]) -> Result<()> {
        if values.len() != self.length {
            let (length, given) = (self.length, values.len());
            return Err(Error::new(format!("the buffer has {length} elements, not {given}")));
        }
        self.write_bytes(0, &to_bytes(values))
    }

    /// Copies some of its bytes to the host, from `offset` bytes in.
    pub fn read_bytes(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.device.driver().read(self.address_of(offset, bytes.len())?, bytes)
    }

    /// Replaces some of its bytes, from `offset` bytes in.
    pub fn write_bytes(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.device.driver().write(self.address_of(offset, bytes.len())?, bytes)
    }

    pub(super) fn address_of(&self, offset: usize, count: usize) -> Result<u64> {
        let size = self.length * T::BYTES;
        match offset.checked_add(count) {
            Some(end) if end <= size => Ok(self.address + offset as u64),
            _ => Err(Error::new(format!(
                "{count} bytes at offset {offset} do not fit in a buffer of {size} bytes"
            ))),
        }
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        self.device.driver().free(self.address);
    }
}
