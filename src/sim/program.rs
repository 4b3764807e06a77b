//! A code object in the simulator's memory.

use std::cell::OnceCell;

use super::memory::Memory;
use super::step::Step;
use crate::object::{Kernel, Object};
use crate::{Error, Result, Target};

/// The most bytes that a loaded code object may take.
const MAX_IMAGE: u64 = 1 << 30;

/// The instructions of `.text`, one cell for each dword, decoded when first reached.
type Steps = Box<[OnceCell<Box<Step>>]>;

/// A loaded code object.
pub struct Program {
    object: Object,
    base: u64,
    /// For each wave size.
    steps: [OnceCell<Steps>; 2],
}

impl Program {
    /// Loads and relocates a code object.
    pub fn load(object: Object, memory: &mut Memory) -> Result<Self> {
        let size = object.image_size();
        if size > MAX_IMAGE {
            return Err(Error::new(format!(
                "the code object takes {size} bytes; the limit is 1 GiB"
            )));
        }
        let base = memory.allocate(vec![0; size as usize], "the code object")?;
        if let Some(image) = memory.bytes_mut(base, size as usize) {
            object.load_into(image, base);
        }
        for (range, _) in object.segments.iter().filter(|(_, writable)| !writable) {
            memory.protect(base + range.start, range.end - range.start);
        }
        Ok(Self { object, base, steps: Default::default() })
    }

    /// What was loaded.
    pub fn object(&self) -> &Object {
        &self.object
    }

    /// The address that it was loaded at.
    pub fn base(&self) -> u64 {
        self.base
    }

    pub(super) fn code(&self, kernel: &Kernel) -> Code<'_> {
        let text = &self.object.text;
        let bytes = self.object.bytes(text.start, text.end - text.start).unwrap_or_default();
        let steps = self.steps[usize::from(kernel.target.wave_size() == 64)]
            .get_or_init(|| (0..bytes.len() / 4).map(|_| OnceCell::new()).collect());
        Code {
            target: kernel.target,
            start: self.base + text.start,
            offset: text.start,
            bytes,
            steps,
        }
    }
}

/// A program's instructions for one wave size.
pub(super) struct Code<'p> {
    target: Target,
    /// Where the text lies in memory, and in the code object.
    start: u64,
    offset: u64,
    bytes: &'p [u8],
    steps: &'p [OnceCell<Box<Step>>],
}

impl<'p> Code<'p> {
    #[inline]
    pub fn fetch(&self, pc: u64) -> Result<&'p Step> {
        let at = pc.wrapping_sub(self.start) as usize;
        match self.steps.get(at / 4).filter(|_| at.is_multiple_of(4)) {
            Some(cell) => cell.get().map_or_else(|| self.decode(cell, at), |step| Ok(step)),
            None => Err(Error::new(format!("the wave goes on to {pc:#x}, outside the code"))),
        }
    }

    #[cold]
    fn decode(&self, cell: &'p OnceCell<Box<Step>>, at: usize) -> Result<&'p Step> {
        let address = self.offset + at as u64;
        let step = Step::decode(&self.bytes[at..], address, &self.target)
            .map_err(|error| Error::new(format!("at {address:#x}, {}", error.message)))?;
        step.check_operands(&self.target).map_err(|error| {
            Error::new(format!("{} in {}", error.message, step.describe(&self.target)))
        })?;
        Ok(cell.get_or_init(|| step))
    }
}
