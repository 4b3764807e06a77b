//! A filetest's module as a code object.

use super::directives::Configuration;
use crate::ir::Module;
use crate::ir::interpret::Interpreter;
use crate::{Error, Result};

pub(super) enum Compiled {}

impl Compiled {
    pub fn new(_: &Module, _: &Configuration) -> Result<Self> {
        Err(Error::new("there is no backend to compile with"))
    }

    pub fn listing(&self, _: &str) -> Result<String> {
        match *self {}
    }

    pub fn load(&self) -> Result<Interpreter<'_>> {
        match *self {}
    }
}
