//! `run` lines: launching a kernel, and holding what it wrote against what it should have.

use super::arguments::{Argument, Array, Item, Passing, Random};
use crate::ir::interpret::{Certainty, Data, Interpreter, Launch};
use crate::ir::text::Cursor;
use crate::ir::{Literal, Module, Type, eval};
use crate::{Error, Result, Target};

/// Something that runs kernels.
pub(super) trait Device {
    fn target(&self) -> Target;
    fn allocate(&mut self, bytes: &[u8]) -> Result<u64>;
    fn launch(&mut self, kernel: &str, launch: &Launch, arguments: &[&[u8]]) -> Result<()>;
    fn download(&self, address: u64) -> Result<Vec<u8>>;
}

impl Device for Interpreter<'_> {
    fn target(&self) -> Target {
        self.target()
    }

    fn allocate(&mut self, bytes: &[u8]) -> Result<u64> {
        Ok(self.allocate(bytes))
    }

    fn launch(&mut self, kernel: &str, launch: &Launch, arguments: &[&[u8]]) -> Result<()> {
        self.run(kernel, launch, arguments)
    }

    fn download(&self, address: u64) -> Result<Vec<u8>> {
        Ok(self.read(address)?.bytes.clone())
    }
}

/// `; run: %kernel(ARGUMENT, ...) OPTION... [== RESULT, ...]`
pub(super) struct Run {
    pub line: u32,
    pub kernel: String,
    arguments: Vec<Argument>,
    launch: Launch,
    /// How far a float may be off: in units of its last place, or else absolutely.
    ulp: u128,
    within: f64,
    rounds: u64,
    /// The seed by which the simulator's approximate instructions err.
    pub perturbation: Option<u64>,
    /// One for each output, or none.
    expected: Vec<Array>,
    /// A part of the interpreter's error.
    pub fails: Option<String>,
}

impl Run {
    /// Reads the `run` lines of a text. One that ends in `,` or `==` goes on in the next comment.
    pub fn read_all(text: &str, module: &Module) -> Result<Vec<Self>> {
        let mut runs = Vec::new();
        let mut lines = (1..).zip(text.lines().map(str::trim));
        while let Some((line, content)) = lines.next() {
            let comment = content.strip_prefix(';').map(str::trim_start);
            let Some(mut command) = comment.and_then(|c| c.strip_prefix("run:")).map(str::to_owned)
            else {
                continue;
            };
            while command.ends_with([',', '=', '['])
                && let Some((_, next)) = lines.next()
            {
                command += next.trim_start_matches(';');
            }
            let run = Self::read(&mut Cursor::new(&command), line, module);
            runs.push(run.map_err(|error| Error::new(&error.message).at_line(line))?);
        }
        Ok(runs)
    }

    fn read(cursor: &mut Cursor<'_>, line: u32, module: &Module) -> Result<Self> {
        let kernel = cursor.symbol()?.into_owned();
        let func =
            (module.functions.values().find(|func| func.name == kernel && func.block_count() > 0))
                .ok_or_else(|| Error::new(format!("there is no kernel `{kernel}`")))?;
        let mut params = func.params(func.entry()).iter().zip(&func.parameters);
        let mut arguments = Vec::new();
        cursor.expect("(")?;
        cursor.list(")", |cursor| {
            let (&param, declared) =
                params.next().ok_or_else(|| cursor.expected("no more arguments"))?;
            arguments.push(Argument::read(
                cursor,
                func[param].ty,
                declared.by_reference.is_some(),
            )?);
            Ok(())
        })?;
        let rounds =
            if arguments.iter().any(|argument| argument.array.is_random()) { 4 } else { 1 };
        let workgroup_size = func.attributes.workgroup_size.unwrap_or([1; 3]);
        let launch = Launch { workgroup_size, ..Launch::default() };
        let (ulp, within, expected, fails, perturbation) = (0, 0.0, Vec::new(), None, None);
        let mut run = Self {
            line,
            kernel,
            arguments,
            launch,
            ulp,
            within,
            rounds,
            perturbation,
            expected,
            fails,
        };
        while !cursor.peek_word().is_empty() {
            run.read_option(cursor)?;
        }
        if cursor.eat("==") {
            for (position, output) in
                run.arguments.iter().filter(|argument| argument.output).enumerate()
            {
                cursor.expect(if position == 0 { "" } else { "," })?;
                let expected = Array::read(cursor, output.array.ty)?;
                let (given, held) = (expected.items.len(), output.array.items.len());
                if given != held || expected.is_random() {
                    return Err(Error::new(format!(
                        "a result needs {held} fixed elements; it has {given}"
                    )));
                }
                run.expected.push(expected);
            }
        }
        cursor.end_line().map(|()| run)
    }

    fn read_option(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        const OPTIONS: [&str; 9] = [
            "workgroups",
            "workgroup",
            "fails",
            "dynamic",
            "steps",
            "rounds",
            "perturb",
            "ulp",
            "within",
        ];
        let option = cursor.choice(&OPTIONS)?;
        cursor.expect(if option < 3 { "" } else { "=" })?;
        match OPTIONS[option] {
            "workgroups" => self.launch.workgroups = cursor.triple()?,
            "workgroup" => self.launch.workgroup_size = cursor.triple()?,
            "fails" => self.fails = Some(cursor.string()?),
            "dynamic" => self.launch.dynamic_bytes = cursor.number()?,
            "steps" => self.launch.step_limit = cursor.number()?,
            "rounds" => self.rounds = cursor.number::<u64>()?.max(1),
            "perturb" => self.perturbation = Some(cursor.number()?),
            "ulp" => self.ulp = cursor.number()?,
            _ => {
                let word = cursor.word("a number")?;
                self.within = f64::from_bits(cursor.literal_bits(word, Type::F64)?);
            }
        }
        Ok(())
    }

    /// Places an error at this line.
    pub fn blame(&self, error: &Error) -> Error {
        Error::new(error.to_string()).at_line(self.line)
    }

    /// The launches that it asks for, each with fresh random inputs.
    pub fn rounds(&self) -> impl Iterator<Item = Round<'_>> {
        (0..self.rounds).map(|seed| {
            let mut random = Random(seed);
            Round {
                run: self,
                inputs: self.arguments.iter().map(|a| a.array.generate(&mut random)).collect(),
            }
        })
    }

    /// Whether two elements are the same, or floats within the tolerance.
    fn close(&self, ty: Type, a: u128, b: u128) -> bool {
        if a == b || !ty.is_float() {
            return a == b;
        }
        let ([x, y], sign) = ([a, b].map(|bits| eval::to_f64(ty, bits)), 1 << (ty.bits() - 1));
        let rank = |bits: u128| if bits & sign == 0 { sign + bits } else { 2 * sign - bits };
        let near = self.ulp > 0 && rank(a).abs_diff(rank(b)) <= self.ulp;
        !x.is_nan() && !y.is_nan() && near || (x - y).abs() < self.within
    }
}

/// One launch.
pub(super) struct Round<'a> {
    run: &'a Run,
    inputs: Vec<Vec<u8>>,
}

/// What the interpreter left in each buffer, by the argument's position.
pub(super) struct Reference(Vec<(usize, Data)>);

fn elements(ty: Type, bytes: &[u8]) -> impl Iterator<Item = u128> {
    let value = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
    bytes.chunks_exact(ty.bytes() as usize).map(move |bytes| value(bytes) & eval::mask(ty.bits()))
}

fn is_nan(ty: Type, bits: u128) -> bool {
    ty.is_float() && eval::to_f64(ty, bits).is_nan()
}

fn show(ty: Type, bits: u128) -> String {
    match eval::narrow_constant(ty, bits).map(|bits| Literal { ty, bits }) {
        Some(literal) if ty.is_float() => format!("{literal} ({bits:#x})"),
        Some(literal) => literal.to_string(),
        None => format!("{bits:#x}"),
    }
}

impl Round<'_> {
    /// Launches the kernel, and returns the position and address of each buffer. If it is meant to
    /// fail, it has none.
    fn launch(&self, device: &mut impl Device, failure: &str) -> Result<Vec<(usize, u64)>> {
        let (mut buffers, mut values) = (Vec::new(), self.inputs.clone());
        for (position, (argument, value)) in self.run.arguments.iter().zip(&mut values).enumerate()
        {
            if !matches!(argument.passing, Passing::Value) {
                let address = device.allocate(value)?;
                buffers.push((position, address));
                *value = argument.handle(address, device.target().generation());
            }
        }
        let values: Vec<_> = values.iter().map(Vec::as_slice).collect();
        match (device.launch(&self.run.kernel, &self.run.launch, &values), &self.run.fails) {
            (Err(error), Some(_)) if error.message.contains(failure) => Ok(Vec::new()),
            (Ok(()), Some(_)) => Err(Error::new("it did not fail")),
            (outcome, _) => outcome.map(|()| buffers),
        }
    }

    /// Runs the interpreter, and checks it against the expected results.
    pub fn reference(&self, mut interpreter: Interpreter<'_>) -> Result<Reference> {
        let run = self.run;
        let buffers = self.launch(&mut interpreter, run.fails.as_deref().unwrap_or_default());
        let read = |(position, address)| Ok((position, interpreter.read(address)?.clone()));
        let buffers = buffers.map_err(|error| Error::new(format!("the interpreter: {error}")))?;
        let buffers: Vec<_> = buffers.into_iter().map(read).collect::<Result<_>>()?;
        let outputs = || buffers.iter().filter(|(position, _)| run.arguments[*position].output);
        for ((position, data), Array { ty, items }) in outputs().zip(&run.expected) {
            let size = ty.bytes() as usize;
            for (index, (found, &item)) in elements(*ty, &data.bytes).zip(items).enumerate() {
                let Item::Bits(expected) = item else { continue };
                let found = match data.least_certain(index * size..(index + 1) * size) {
                    Certainty::Exact if run.close(*ty, found, expected) => continue,
                    Certainty::SomeNan if is_nan(*ty, found) && is_nan(*ty, expected) => continue,
                    Certainty::Exact => show(*ty, found),
                    Certainty::SomeNan => "a NaN".into(),
                    _ => "an unspecified value".into(),
                };
                return Err(self.mismatch("the interpreter", (*position, index), &found, expected));
            }
        }
        let fixed = |(_, data): &(usize, Data)| {
            data.certainty.iter().any(|&certainty| certainty <= Certainty::SomeNan)
        };
        if run.fails.is_none() && !outputs().any(fixed) {
            return Err(Error::new(
                "nothing is checked: no `out` or `inout` array has a fixed value",
            ));
        }
        Ok(Reference(buffers))
    }

    /// Runs another device, and checks every buffer wherever the interpreter's is fixed.
    pub fn compare(
        &self,
        reference: &Reference,
        device: &mut impl Device,
        name: &str,
    ) -> Result<()> {
        let buffers =
            self.launch(device, "").map_err(|error| Error::new(format!("{name}: {error}")))?;
        for ((position, address), (_, data)) in buffers.into_iter().zip(&reference.0) {
            let (ty, bytes) = (self.run.arguments[position].array.ty, device.download(address)?);
            let size = ty.bytes() as usize;
            for (index, (found, expected)) in
                elements(ty, &bytes).zip(elements(ty, &data.bytes)).enumerate()
            {
                let mut range = index * size..(index + 1) * size;
                let agrees = match data.least_certain(range.clone()) {
                    Certainty::Exact => self.run.close(ty, found, expected),
                    Certainty::SomeNan if is_nan(ty, expected) => is_nan(ty, found),
                    _ => range.all(|at| {
                        data.certainty[at] != Certainty::Exact || data.bytes[at] == bytes[at]
                    }),
                };
                if !agrees {
                    return Err(self.mismatch(name, (position, index), &show(ty, found), expected));
                }
            }
        }
        Ok(())
    }

    fn mismatch(
        &self,
        name: &str,
        (position, index): (usize, usize),
        found: &str,
        expected: u128,
    ) -> Error {
        let arguments = &self.run.arguments;
        let (ty, length) = (arguments[position].array.ty, arguments[position].array.items.len());
        // Most tests are elementwise, so the same element of each input is the likely cause.
        let inputs =
            arguments.iter().zip(&self.inputs).filter_map(|(Argument { array, .. }, bytes)| {
                let at = if array.items.len() == length { index } else { 0 };
                let shown = array.is_random() && [1, length].contains(&array.items.len());
                elements(array.ty, bytes).nth(at).filter(|_| shown).map(|bits| show(array.ty, bits))
            });
        let inputs = inputs.reduce(|all, next| format!("{all}, {next}"));
        Error::new(format!(
            "{name} gives {found} for element {index} of argument {}, not {}{}",
            position + 1,
            show(ty, expected),
            inputs
                .map(|inputs| format!("; the random inputs there are {inputs}"))
                .unwrap_or_default()
        ))
    }
}
