//! The metadata note as the YAML between `.amdgpu_metadata` and `.end_amdgpu_metadata`.

use std::fmt::Write;

use rmp::encode::ByteBuf;
use yaml_rust2::parser::Parser;
use yaml_rust2::scanner::TScalarStyle;
use yaml_rust2::{Event, Yaml};

use super::metadata::Token;
use crate::{Error, Result};

/// Real metadata nests five deep.
const MAX_DEPTH: usize = 32;
/// A kernel takes a few hundred.
const MAX_VALUES: usize = 1 << 20;

/// The MessagePack note that a YAML document stands for. An error's line counts within `text`.
pub fn metadata_from_yaml(text: &str) -> Result<Vec<u8>> {
    // Each value, with the count of its members if it is a map or a list.
    let mut values: Vec<(Event, u32)> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    let mut parser = Parser::new_from_str(text);
    loop {
        let (event, place) = parser.next_token().map_err(|error| {
            let message = format!("the metadata is not YAML: {}", error.info());
            Error::new(message).at_line(error.marker().line() as u32)
        })?;
        let refuse = |message: &str| Err(Error::new(message).at_line(place.line() as u32));
        let nests = matches!(event, Event::MappingStart(..) | Event::SequenceStart(..));
        match event {
            Event::StreamEnd => break,
            Event::MappingEnd | Event::SequenceEnd => _ = open.pop(),
            _ if values.len() == MAX_VALUES => return refuse("the metadata has too many values"),
            Event::Alias(_) => return refuse("the metadata may not use aliases"),
            _ if nests && open.len() == MAX_DEPTH => {
                return refuse("the metadata nests too deeply");
            }
            Event::MappingStart(..) | Event::SequenceStart(..) | Event::Scalar(..) => {
                match open.last() {
                    Some(&parent) => values[parent].1 += 1,
                    None if values.is_empty() && matches!(event, Event::MappingStart(..)) => {}
                    None => return refuse("the metadata must be one map"),
                }
                open.extend(nests.then_some(values.len()));
                values.push((event, 0));
            }
            _ => {}
        }
    }
    let mut note = ByteBuf::new();
    for (event, members) in &values {
        let token = match event {
            Event::Scalar(text, TScalarStyle::Plain, _, None) => match Yaml::from_str(text) {
                Yaml::Integer(number) => Token::Number(number),
                Yaml::Boolean(flag) => Token::Flag(flag),
                Yaml::Null => Token::Nil,
                _ => Token::Text(text),
            },
            Event::Scalar(text, ..) => Token::Text(text),
            Event::MappingStart(..) => Token::Map(members / 2),
            _ => Token::Array(*members),
        };
        token.write(&mut note);
    }
    Ok(note.into_vec())
}

/// A MessagePack note as a YAML document.
pub fn metadata_to_yaml(mut note: &[u8]) -> Result<String> {
    let mut out = String::from("---");
    write_value(&mut note, 0, false, &mut out)
        .ok_or_else(|| Error::new("the code object's metadata is malformed"))?;
    out.push_str("\n...\n");
    Ok(out)
}

/// Continues a line that ends with a key or, if `in_list`, with a dash.
fn write_value(note: &mut &[u8], depth: usize, in_list: bool, out: &mut String) -> Option<()> {
    let token = Token::read(note).filter(|_| depth < MAX_DEPTH)?;
    let (Token::Map(members @ 1..) | Token::Array(members @ 1..)) = token else {
        out.push(' ');
        return write_scalar(token, out);
    };
    for member in 0..members {
        if in_list && member == 0 {
            out.push(' ');
        } else {
            write!(out, "\n{:1$}", "", 2 * depth).ok()?;
        }
        let is_list = matches!(token, Token::Array(_));
        if !is_list {
            write_scalar(Token::read(note)?, out)?;
        }
        out.push(if is_list { '-' } else { ':' });
        write_value(note, depth + 1, is_list, out)?;
    }
    Some(())
}

fn write_scalar(token: Token, out: &mut String) -> Option<()> {
    match token {
        Token::Map(0) => out.push_str("{}"),
        Token::Array(0) => out.push_str("[]"),
        Token::Map(_) | Token::Array(_) => return None,
        Token::Number(number) => write!(out, "{number}").ok()?,
        Token::Flag(flag) => write!(out, "{flag}").ok()?,
        Token::Nil => out.push('~'),
        Token::Text(text) if is_plain(text) => out.push_str(text),
        Token::Text(text) => {
            // Without the tag, LLVM would read even a quoted `1` or `n` as a number or a flag.
            out.push_str("!str \"");
            for character in text.chars() {
                match character {
                    '"' | '\\' => out.extend(['\\', character]),
                    ' '..='~' => out.push(character),
                    _ => write!(out, "\\U{:08x}", u32::from(character)).ok()?,
                }
            }
            out.push('"');
        }
    }
    Some(())
}

/// Whether every reader takes it for text when it has no quotes.
fn is_plain(text: &str) -> bool {
    const WORDS: &[&str] =
        &["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"];
    let word = text.strip_prefix('.').unwrap_or(text);
    word.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
        && !WORDS.iter().any(|special| special.eq_ignore_ascii_case(word))
}
