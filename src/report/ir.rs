//! A function's optimised IR, line by line.

use crate::ir::{FuncRef, Module, Opcode, Origin, Type, Value};

/// A function's optimised IR.
#[derive(Clone, Debug)]
pub struct Listing {
    /// Its text.
    pub lines: Vec<IrLine>,
    /// Whether each value differs between lanes, by its number in the text.
    pub divergent: Vec<bool>,
    values: Vec<Value>,
}

/// A line of IR.
#[derive(Clone, Debug, Default)]
pub struct IrLine {
    /// As the IR is printed.
    pub text: String,
    /// The line of the input that it came from, or 0.
    pub input_line: u32,
    /// The file and line that the input's debug info gives for that.
    pub origin: Option<String>,
    /// Whether it is a conditional branch.
    pub is_branch: bool,
    /// Whether the value that it gives, or branches on, differs between lanes.
    pub diverges: bool,
    subject: Option<Value>,
}

impl Listing {
    /// Lists a function, and replaces the location of each instruction by the number of its line
    /// here, counted from 1. The machine code inherits these labels.
    pub(super) fn label(module: &mut Module, function: FuncRef) -> Self {
        let locations = relocate_to_own_numbers(module, function);
        // The printer shows origins, and so tells which instruction each line is.
        let numbers =
            (1..=locations.len() as u32).map(|line| (line, Origin { file: 0, line, column: 0 }));
        let origins = std::mem::replace(&mut module.origins, numbers.collect());
        let text = module.display(function).to_string();
        module.origins = origins;

        let func = &module.functions[function];
        let (mut lines, mut values, mut labels, mut block) =
            (Vec::new(), Vec::new(), Vec::new(), None);
        for text in text.lines() {
            let Some((text, inst)) = split_origin(text) else {
                lines.push(IrLine { text: text.into(), ..IrLine::default() });
                continue;
            };
            if let Some(entered) = func.block_of(inst).filter(|&it| block.replace(it) != Some(it)) {
                let all = func.params(entered).iter().copied().chain(func.insts(entered));
                values.extend(all.filter(|&value| func[value].ty != Type::VOID));
            }
            let input_line = locations[inst.as_u32() as usize];
            let origin = module.origin(input_line).and_then(|Origin { file, line, .. }| {
                Some(format!("{}:{line}", module.files.get(file as usize)?))
            });
            let is_branch = func[inst].opcode == Opcode::Brif;
            let subject = match is_branch {
                true => func.operands(inst).first().copied(),
                false => (func[inst].ty != Type::VOID).then_some(inst),
            };
            lines.push(IrLine {
                text: text.into(),
                input_line,
                origin,
                subject,
                is_branch,
                diverges: false,
            });
            labels.push((inst, lines.len() as u32));
        }

        let func = &mut module.functions[function];
        (0..locations.len() as u32).for_each(|number| func[Value::from_u32(number)].location = 0);
        labels.into_iter().for_each(|(inst, label)| func[inst].location = label);
        Self { lines, values, divergent: Vec::new() }
    }

    pub(super) fn find_divergence(&mut self, is_divergent: impl Fn(Value) -> bool) {
        self.divergent = self.values.iter().map(|&value| is_divergent(value)).collect();
        for line in &mut self.lines {
            line.diverges = line.subject.is_some_and(&is_divergent);
        }
    }
}

/// Makes each value's location its number plus one, and returns the old locations.
fn relocate_to_own_numbers(module: &mut Module, function: FuncRef) -> Vec<u32> {
    let func = &mut module.functions[function];
    func.location = 0;
    (0..func.value_count() as u32)
        .map(|number| std::mem::replace(&mut func[Value::from_u32(number)].location, number + 1))
        .collect()
}

/// A line of an instruction without its origin, and the instruction that the origin stands for.
fn split_origin(line: &str) -> Option<(&str, Value)> {
    let (text, number) = line.strip_suffix(", 0)")?.rsplit_once(" at(0, ")?;
    Some((text, Value::from_u32(number.parse::<u32>().ok()?.checked_sub(1)?)))
}
