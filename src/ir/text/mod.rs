//! The text form, `.wlir`, which `docs/ir.md` describes.

mod body;
mod cursor;
mod instruction;
mod literal;
mod names;
mod parse;
mod print;

pub(crate) use cursor::Cursor;
pub use literal::Literal;
pub use parse::parse;

use super::{Attributes, FieldInfo, FunctionKind, Parameter};

/// The version that is written, and the highest that is read.
const FORMAT_VERSION: u32 = 1;

const FUNCTION_KINDS: [(&str, FunctionKind); 3] = [
    ("kernel", FunctionKind::Kernel),
    ("shader", FunctionKind::Shader),
    ("function", FunctionKind::Function),
];

/// Where the value of a word in a declaration is kept.
enum Setting<'a> {
    Flag(&'a mut bool),
    Number(&'a mut Option<u32>),
    Align(&'a mut u8),
}

/// The words of one kind of declaration, which the parser and the printer share.
type Settings<'a, const N: usize> = [(&'static str, Setting<'a>); N];

fn function_settings(attributes: &mut Attributes) -> Settings<'_, 7> {
    [
        ("max_workgroup", Setting::Number(&mut attributes.max_workgroup_size)),
        ("min_waves", Setting::Number(&mut attributes.min_waves)),
        ("max_waves", Setting::Number(&mut attributes.max_waves)),
        ("flush_f32_denormals", Setting::Flag(&mut attributes.flush_f32_denormals)),
        ("flush_f64_denormals", Setting::Flag(&mut attributes.flush_f64_denormals)),
        ("clamp_overflow", Setting::Flag(&mut attributes.clamp_overflow)),
        ("no_inline", Setting::Flag(&mut attributes.no_inline)),
    ]
}

fn parameter_settings(parameter: &mut Parameter) -> Settings<'_, 5> {
    [
        ("no_alias", Setting::Flag(&mut parameter.no_alias)),
        ("read_only", Setting::Flag(&mut parameter.read_only)),
        ("uniform", Setting::Flag(&mut parameter.uniform)),
        ("align", Setting::Align(&mut parameter.align)),
        ("by_reference", Setting::Number(&mut parameter.by_reference)),
    ]
}

fn global_settings<'a>(
    align: &'a mut u8,
    dynamic: &'a mut bool,
    exported: &'a mut bool,
) -> Settings<'a, 3> {
    [
        ("align", Setting::Align(align)),
        ("dynamic", Setting::Flag(dynamic)),
        ("exported", Setting::Flag(exported)),
    ]
}

/// Whether the field is written as a suffix of the opcode, as in `atomic_rmw.add`.
fn is_suffix(field: &FieldInfo) -> bool {
    field.name == "op"
}

/// Whether the field holds a logarithm, and is written in bytes.
fn is_alignment(field: &FieldInfo) -> bool {
    field.name == "align"
}
