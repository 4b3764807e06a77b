//! Finds the library's definitions, and puts together the text that some functions need.

use memchr::{memchr_iter, memchr2, memmem};

/// The first file's definitions serve `f16` as they are.
const FILES: [&str; 9] = [
    include_str!("exact.wlir"),
    include_str!("algebraic.wlir"),
    include_str!("exponential.wlir"),
    include_str!("trigonometric.wlir"),
    include_str!("hyperbolic.wlir"),
    include_str!("special.wlir"),
    include_str!("bessel.wlir"),
    include_str!("instructions.wlir"),
    include_str!("native.wlir"),
];

/// A function or a table.
#[derive(Clone, Copy)]
pub struct Definition {
    name: &'static str,
    text: &'static str,
    is_exact: bool,
}

const COUNT: usize = index(&mut []);

/// Made while wavelift is compiled.
static DEFINITIONS: [Definition; COUNT] = {
    let mut all = [Definition { name: "", text: "", is_exact: false }; COUNT];
    index(&mut all);
    all
};

/// The text before and from the first `byte`.
const fn split_before(text: &'static str, byte: u8) -> (&'static str, &'static str) {
    let (bytes, mut at) = (text.as_bytes(), 0);
    let length = bytes.len();
    while at < length && bytes[at] != byte {
        at += 1;
    }
    text.split_at(at)
}

/// Counts the definitions, and notes as many as fit. Only a definition's first line starts with
/// a keyword and has a `%`; it ends with the line that closes its bracket.
const fn index(all: &mut [Definition]) -> usize {
    let (mut count, mut file) = (0, 0);
    while file < FILES.len() {
        let mut rest = FILES[file];
        while !rest.is_empty() {
            let end = match rest.as_bytes()[0] {
                b'f' => b'}',
                b'g' => b']',
                _ => b'\n',
            };
            let (text, after) = rest.split_at(split_before(rest, end).0.len() + 1);
            if end != b'\n' {
                if count < all.len() {
                    let from_name = split_before(text, b'%').1.split_at(1).1;
                    let name = split_before(from_name, if end == b'}' { b'(' } else { b' ' }).0;
                    all[count] = Definition { name, text, is_exact: file == 0 };
                }
                count += 1;
            }
            rest = after;
        }
        file += 1;
    }
    count
}

/// How a name gets its text.
pub enum Source<'a> {
    /// With this width for each `$`.
    Written(Definition, &'a str),
    /// As a call of this `f32` function.
    Widened(Definition),
}

pub fn find(name: &str) -> Option<Source<'_>> {
    let (stem, width) = name.split_at_checked(name.len().checked_sub(2)?)?;
    let with = |suffix: &str| {
        let length = stem.len() + suffix.len();
        let mut likely = DEFINITIONS.iter().filter(|known| known.name.len() == length);
        likely.find(|known| known.name.strip_prefix(stem) == Some(suffix)).copied()
    };
    Some(match width {
        "32" | "64" => Source::Written(with(width).or_else(|| with("$"))?, width),
        "16" => match with("16").or_else(|| with("$").filter(|known| known.is_exact)) {
            Some(definition) => Source::Written(definition, width),
            None if name.starts_with("amdgcn") => return None,
            None => Source::Widened(with("32").or_else(|| with("$"))?),
        },
        _ => return None,
    })
}

/// The definitions of `names` in order, then those of all that they mention.
pub fn text(mut names: Vec<String>) -> String {
    let mut text = String::new();
    let mut done = 0;
    while let Some(name) = names.get(done) {
        let start = text.len();
        match find(name) {
            Some(Source::Written(definition, width)) => {
                write_definition(&mut text, definition.text, width);
            }
            Some(Source::Widened(definition)) => text += &widened(definition),
            None => {}
        }
        text.push('\n');
        for at in memchr_iter(b'%', &text.as_bytes()[start..]).skip(1) {
            let rest = &text[start + at + 1..];
            let mention = &rest[..memchr2(b'(', b'[', rest.as_bytes()).unwrap_or(0)];
            if names.iter().all(|known| known != mention) {
                names.push(mention.to_owned());
            }
        }
        done += 1;
    }
    text
}

/// Copies a definition, with the width in place of each `$` and its polynomials spelt out.
fn write_definition(text: &mut String, mut rest: &str, width: &str) {
    const KEYWORD: &str = " = polynomial ";
    while let Some(at) = memmem::find(rest.as_bytes(), KEYWORD.as_bytes()) {
        let (before, name) = rest[..at].rsplit_once(' ').expect("statements are indented");
        text.push_str(before);
        rest = &rest[at + KEYWORD.len()..];
        let ends_list = |&at: &usize| rest.as_bytes()[at - 1] != b',';
        let list = &rest[..memchr_iter(b'\n', rest.as_bytes()).find(ends_list).unwrap_or(0)];
        write_polynomial(text, name, list);
        rest = &rest[list.len()..];
    }
    let mut copied = 0;
    for at in memchr_iter(b'$', rest.as_bytes()) {
        text.extend([&rest[copied..at], width]);
        copied = at + 1;
    }
    text.push_str(&rest[copied..]);
}

/// Horner's rule for a list of the variable and the coefficients. Steps are named by letters.
fn write_polynomial(text: &mut String, name: &str, list: &str) {
    const STEPS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMN";
    let mut words = list.split(',').map(str::trim_ascii_start);
    let (variable, highest) = (words.next().unwrap_or(""), words.next_back().unwrap_or(""));
    let (mut sum, mut lower) = ([highest, "", ""], words.rev().enumerate().peekable());
    while let Some((step, coefficient)) = lower.next() {
        let next =
            if lower.peek().is_some() { [name, "_", &STEPS[step..=step]] } else { [name, "", ""] };
        text.extend(next.into_iter().chain([" = fma ", variable, ", "]).chain(sum));
        text.extend([", ", coefficient, "\n"]);
        sum = next;
    }
}

/// The `f16` function that computes in `f32`.
fn widened(definition: Definition) -> String {
    let stem = definition.name.trim_end_matches(['$', '3', '2']);
    let list = definition.text.split(['(', ')']).nth(1).unwrap_or_default();
    let parameters = list.replace("f$", "f16").replace("f32", "f16");
    let (mut body, mut arguments) = (String::new(), Vec::new());
    for (name, ty) in parameters.split(", ").filter_map(|parameter| parameter.split_once(": ")) {
        if ty == "f16" {
            body += &format!("wide_{name} = fpromote.f32 {name}\n");
        }
        arguments.push(format!("{}{name}", if ty == "f16" { "wide_" } else { "" }));
    }
    format!(
        "function %{stem}16({parameters}) -> f16 {{
            {body}wide = call %{stem}32({})
            result = fdemote.f16 wide
            return result
        }}",
        arguments.join(", ")
    )
}
