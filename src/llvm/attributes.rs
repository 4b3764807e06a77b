//! Attributes of parameters, results and functions.

use super::Reader;
use super::cursor::Span;
use super::types::Ty;
use crate::ir::{FunctionKind, Parameter, Type};
use crate::{Error, Result};

/// The attributes of the current function that change how its instructions are read.
#[derive(Clone, Copy, Default)]
pub struct Promises {
    /// Hardware float atomics will do.
    pub unsafe_atomics: bool,
    /// The grid is a whole number of workgroups.
    pub whole_workgroups: bool,
}

/// The attributes of a parameter.
#[derive(Default)]
pub struct ParameterAttributes {
    pub known: Parameter,
    pub align: Option<u8>,
    /// The pointee, of which the function gets a copy of its own.
    pub by_value: Option<Ty>,
    /// The pointee, which for a kernel lies among the arguments.
    pub by_reference: Option<Ty>,
}

/// Whether a word that may follow a type, or come before one, is an attribute with no effect here.
fn is_ignored(word: &[u8]) -> bool {
    matches!(
        word,
        b"noundef"
            | b"captures"
            | b"nocapture"
            | b"writeonly"
            | b"nonnull"
            | b"range"
            | b"dereferenceable"
            | b"dereferenceable_or_null"
            | b"zeroext"
            | b"signext"
            | b"noext"
            | b"immarg"
            | b"sret"
            | b"nofree"
            | b"returned"
            | b"nofpclass"
            | b"initializes"
            | b"writable"
            | b"dead_on_unwind"
            | b"dead_on_return"
            | b"elementtype"
            | b"nest"
            | b"alignstack"
            | b"allocalign"
            | b"allocptr"
    )
}

/// Whether a word before a result's type is a linkage, a visibility or a calling convention.
fn is_convention(word: &[u8]) -> bool {
    matches!(
        word,
        b"amdgpu_kernel"
            | b"amdgpu_ps"
            | b"amdgpu_cs"
            | b"amdgpu_gfx"
            | b"spir_kernel"
            | b"spir_func"
            | b"fastcc"
            | b"ccc"
            | b"coldcc"
            | b"tailcc"
            | b"protected"
            | b"hidden"
            | b"default"
            | b"internal"
            | b"private"
            | b"external"
            | b"available_externally"
            | b"linkonce"
            | b"linkonce_odr"
            | b"weak"
            | b"weak_odr"
            | b"dso_local"
            | b"dso_preemptable"
    )
}

impl Reader<'_> {
    /// Reads the number after `align`, and gives its base-2 logarithm.
    #[inline]
    pub(super) fn alignment(&mut self) -> Result<u8> {
        let start = self.cursor;
        match self.cursor.number()? {
            bytes if bytes.is_power_of_two() && bytes <= 1 << 32 => Ok(bytes.ilog2() as u8),
            _ => Err(start.error("an alignment is a power of two, up to 2^32")),
        }
    }

    /// Reads what comes between `define` or `call` and the result's type, and gives the type of
    /// the function's address.
    pub(super) fn result_attributes(&mut self) -> Result<Type> {
        let mut address = Type::PTR_GENERIC;
        loop {
            if matches!(
                self.cursor.rest(),
                [b'<' | b'v' | b'{', ..] | [b'i', b'0'..=b'9', ..] | [b'f', b'l', ..]
            ) {
                return Ok(address);
            }
            self.parameter_attributes()?;
            if self.cursor.rest().starts_with(b"addrspace(") {
                address = self.pointer_type()?;
            } else if self.cursor.keyword(|word| is_convention(word).then_some(())).is_none() {
                return Ok(address);
            }
        }
    }

    pub(super) fn parameter_attributes(&mut self) -> Result<ParameterAttributes> {
        let mut all = ParameterAttributes::default();
        loop {
            if self.cursor.peek() == b'"' {
                self.string_attribute()?;
                continue;
            }
            let start = self.cursor;
            match self.cursor.word() {
                b"noalias" => all.known.no_alias = true,
                b"readonly" | b"readnone" => all.known.read_only = true,
                b"inreg" => all.known.uniform = true,
                b"align" if self.cursor.peek() == b'(' => {
                    all.align = Some(self.parenthesised(Self::alignment)?);
                }
                b"align" => all.align = Some(self.alignment()?),
                b"byval" => all.by_value = Some(self.parenthesised(Self::ty)?),
                b"byref" => all.by_reference = Some(self.parenthesised(Self::ty)?),
                word if is_ignored(word) => self.cursor.skip_parentheses()?,
                _ => {
                    self.cursor = start;
                    return Ok(all);
                }
            }
        }
    }

    /// Reads `"key"` or `"key"="value"`.
    pub(super) fn string_attribute(&mut self) -> Result<(Span, Span)> {
        let key = self.cursor.string()?;
        Ok((key, if self.cursor.eat(b'=') { self.cursor.string()? } else { Span::default() }))
    }

    /// Reads a function's attributes and metadata, up to the brace `end`.
    pub(super) fn function_attributes(&mut self, end: u8) -> Result<()> {
        let mut f32_denormals = None;
        while !self.cursor.eat(end) {
            match self.cursor.peek() {
                b'"' => {
                    let (key, value) = self.string_attribute()?;
                    if self.cursor.bytes(key) == b"denormal-fp-math-f32" {
                        f32_denormals = Some(flushes(self.cursor.str(value)));
                    }
                    let applied = self.apply_attribute(key, value);
                    applied.map_err(|error| self.cursor.place(error, value))?;
                }
                b'#' if end == b'{' => {
                    let number = self.cursor.numbered(b'#')?;
                    // As in LLVM, a group that is not defined is empty.
                    let Some(group) = self.outline.attribute_groups.find(number) else { continue };
                    self.visit(group, |this| {
                        this.cursor.expect(b'{')?;
                        this.function_attributes(b'}')
                    })?;
                }
                b'!' => self.function_metadata()?,
                _ => match self.cursor.peek_word() {
                    b"prefix" | b"prologue" => return Err(self.cursor.unsupported("the keyword")),
                    b"denormal_fpenv" => self.denormal_environment()?,
                    word => {
                        self.function.attributes.no_inline |= word == b"noinline";
                        self.cursor.skip()?;
                    }
                },
            }
        }
        if let Some(flush) = f32_denormals {
            self.function.attributes.flush_f32_denormals = flush;
        }
        Ok(())
    }

    /// Reads `denormal_fpenv(OUTPUT|INPUT, float: OUTPUT|INPUT)`, where each part is optional.
    fn denormal_environment(&mut self) -> Result<()> {
        self.cursor.word();
        self.cursor.expect(b'(')?;
        loop {
            let only_f32 = self.cursor.eat_word(b"float") && self.cursor.eat(b':');
            let mut flush = self.cursor.word() == b"preservesign";
            if self.cursor.eat(b'|') {
                flush &= self.cursor.word() == b"preservesign";
            }
            self.function.attributes.flush_f32_denormals = flush;
            self.function.attributes.flush_f64_denormals |= flush && !only_f32;
            if !self.cursor.eat(b',') {
                return self.cursor.expect(b')');
            }
        }
    }

    fn apply_attribute(&mut self, key: Span, value: Span) -> Result<()> {
        let value = self.cursor.str(value);
        let attributes = &mut self.function.attributes;
        let is_entry = attributes.kind != FunctionKind::Function;
        match self.cursor.bytes(key) {
            b"amdgpu-flat-work-group-size" => {
                let (least, most) = number_pair(value)?;
                attributes.max_workgroup_size = most.or(least).filter(|&size| size < 1024);
            }
            b"amdgpu-waves-per-eu" => {
                (attributes.min_waves, attributes.max_waves) = number_pair(value)?;
            }
            b"denormal-fp-math" => {
                attributes.flush_f32_denormals = flushes(value);
                attributes.flush_f64_denormals = flushes(value);
            }
            b"amdgpu-unsafe-fp-atomics" => self.promises.unsafe_atomics = value == "true",
            b"uniform-work-group-size" => self.promises.whole_workgroups = value != "false",
            b"target-features" if is_entry => {
                if let Some(lanes) = wave_size(value)
                    && self.module.wave_size.replace(lanes).is_some_and(|other| other != lanes)
                {
                    let error = Error::new("the kernels ask for different wave sizes");
                    return Err(error.with_help("put them in separate files"));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether a denormal mode lets both inputs and outputs be flushed as the hardware does it.
fn flushes(mode: &str) -> bool {
    mode.split(',').all(|part| part == "preserve-sign")
}

/// One or two numbers, of which 0 is as good as none.
fn number_pair(text: &str) -> Result<(Option<u32>, Option<u32>)> {
    let (first, second) = text.split_once(',').unwrap_or((text, "0"));
    let number = |text: &str| match text.trim().parse::<u32>() {
        Ok(number) => Ok((number != 0).then_some(number)),
        Err(_) => Err(Error::new("expected one number, or two with a comma between")),
    };
    Ok((number(first)?, number(second)?))
}

fn wave_size(features: &str) -> Option<u32> {
    let features = features.as_bytes();
    memchr::memrchr_iter(b'w', features).find_map(|at| {
        match features.get(at.checked_sub(1)?..at + "wavefrontsize32".len())? {
            b"+wavefrontsize32" => Some(32),
            b"+wavefrontsize64" => Some(64),
            _ => None,
        }
    })
}
