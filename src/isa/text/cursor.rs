//! Reads the words, numbers and punctuation of assembly text.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};

use super::{Symbols, Value};
use crate::isa::check::join;
use crate::{Error, Result};

/// A place in a text. It always rests on something other than blanks and block comments.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a str,
    at: usize,
    /// Where the last thing that it read ends.
    end: usize,
}

#[inline]
fn is_word_byte(byte: u8) -> bool {
    static TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte < 128 {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, at: usize) -> Self {
        let mut cursor = Self { text, at, end: at };
        cursor.advance(0);
        cursor
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.at
    }

    /// From `start` to the end of what was last read.
    #[inline]
    pub fn span_from(&self, start: usize) -> Range<usize> {
        start..self.end.max(start)
    }

    #[inline]
    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// The byte so far ahead; at the end of the text, a newline.
    #[inline]
    pub fn peek(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(b'\n')
    }

    /// Moves past so many bytes, and the blanks after them.
    #[inline]
    pub fn advance(&mut self, bytes: usize) {
        self.at += bytes;
        self.end = self.at;
        self.at += usize::from(self.peek(0) == b' ');
        if matches!(self.peek(0), b' ' | b'\t' | b'\r' | b'/') {
            self.skip_blanks();
        }
    }

    #[inline(never)]
    fn skip_blanks(&mut self) {
        loop {
            match self.peek(0) {
                b' ' | b'\t' | b'\r' => self.at += 1,
                b'/' if self.peek(1) == b'*' => match self.rest()[2..].find("*/") {
                    Some(length) => self.at += length + 4,
                    None => return,
                },
                _ => return,
            }
        }
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let is_there = self.peek(0) == byte;
        if is_there {
            self.advance(1);
        }
        is_there
    }

    #[inline]
    pub fn eat_str(&mut self, text: &str) -> bool {
        let is_there = self.rest().starts_with(text);
        if is_there {
            self.advance(text.len());
        }
        is_there
    }

    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(&format!("`{}`", byte as char))) }
    }

    /// Whether nothing but a comment is left on the line.
    #[inline]
    pub fn at_line_end(&self) -> bool {
        matches!(self.peek(0), b'\n' | b';') || self.peek(0) == b'/' && self.peek(1) == b'/'
    }

    /// Moves to the end of the line.
    pub fn skip_line(&mut self) {
        self.advance(self.rest().find('\n').unwrap_or(self.rest().len()));
    }

    /// Moves to the next line, and says whether there is one.
    #[inline]
    pub fn next_line(&mut self) -> bool {
        let rest = self.rest().as_bytes();
        let newline =
            if rest.first() == Some(&b'\n') { Some(0) } else { memchr::memchr(b'\n', rest) };
        self.advance(newline.map_or(rest.len(), |at| at + 1));
        newline.is_some()
    }

    /// The letters, digits and `_.$` that follow, if any.
    #[inline]
    pub fn peek_word(&self) -> &'a str {
        let (bytes, mut end) = (self.text.as_bytes(), self.at);
        while end < bytes.len() && is_word_byte(bytes[end]) {
            end += 1;
        }
        &self.text[self.at..end]
    }

    #[inline]
    pub fn word(&mut self) -> &'a str {
        let word = self.peek_word();
        self.advance(word.len());
        word
    }

    /// Reads `name(` if it is there.
    #[inline]
    pub fn eat_call(&mut self, name: &str) -> bool {
        let mut ahead = *self;
        let is_there = ahead.eat_str(name) && ahead.eat(b'(');
        if is_there {
            *self = ahead;
        }
        is_there
    }

    /// A symbol's name, which may be in quotes.
    pub fn symbol(&mut self) -> Result<Cow<'a, str>> {
        let start = self.at;
        if self.peek(0) != b'"' {
            let is_name = is_word_byte(self.peek(0)) && !self.peek(0).is_ascii_digit();
            return if is_name { Ok(self.word().into()) } else { Err(self.expected("a name")) };
        }
        let bytes = self.string()?;
        let invalid = |_| self.error_from(start, "a name must be UTF-8");
        String::from_utf8(bytes).map(Cow::Owned).map_err(invalid)
    }

    /// The bytes of a string in quotes, with C's escapes.
    pub fn string(&mut self) -> Result<Vec<u8>> {
        if self.peek(0) != b'"' {
            return Err(self.expected("a string in quotes"));
        }
        let (mut bytes, mut at) = (Vec::new(), 1);
        loop {
            let (byte, length) = match (self.peek(at), self.peek(at + 1)) {
                (b'"', _) => break,
                (b'\n', _) | (b'\\', b'\n') => return Err(self.error("this string has no end")),
                (b'\\', b'0'..=b'7') => self.escaped_number(at, 1, 8, 3),
                (b'\\', b'x') => self.escaped_number(at, 2, 16, 2),
                (b'\\', letter) => {
                    let known = b"bfnrt".iter().position(|&it| it == letter);
                    (known.map_or(letter, |index| b"\x08\x0c\n\r\t"[index]), 2)
                }
                (byte, _) => (byte, 1),
            };
            bytes.push(byte);
            at += length;
        }
        self.advance(at + 1);
        Ok(bytes)
    }

    /// The value and length of an escape at `at`, whose digits follow `prefix` bytes.
    fn escaped_number(&self, at: usize, prefix: usize, radix: u32, most: usize) -> (u8, usize) {
        let digits =
            (0..most).map_while(|index| char::from(self.peek(at + prefix + index)).to_digit(radix));
        let (value, count) =
            digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1));
        (value as u8, prefix + count)
    }

    /// A floating-point number, if one follows: digits with a point or an exponent.
    pub fn float(&mut self) -> Option<f64> {
        let digits =
            |from: usize| (from..).find(|&at| !self.peek(at).is_ascii_digit()).unwrap_or(from);
        let sign = usize::from(self.peek(0) == b'-');
        let whole = digits(sign);
        let mut end = if self.peek(whole) == b'.' { digits(whole + 1) } else { whole };
        if matches!(self.peek(end), b'e' | b'E') {
            end = digits(end + 1 + usize::from(matches!(self.peek(end + 1), b'+' | b'-')));
        }
        if end == whole {
            return None;
        }
        let value = self.rest()[..end].parse().ok()?;
        self.advance(end);
        Some(value)
    }

    /// An expression whose value is known by now, and within a range.
    pub fn integer(&mut self, range: RangeInclusive<i64>, symbols: &dyn Symbols) -> Result<i64> {
        let start = self.at;
        match self.expression(symbols)? {
            Value::Number(number) if range.contains(&number) => Ok(number),
            Value::Number(_) => {
                let (least, most) = range.into_inner();
                Err(self.error_from(start, format!("expected a value from {least} to {most}")))
            }
            _ => Err(self.error_from(start, "expected a number that is known by this line")),
        }
    }

    /// The position in `names` of the word that follows, after a prefix.
    pub fn choice(&mut self, prefix: &str, names: &[&str]) -> Result<u32> {
        let word = self.peek_word().strip_prefix(prefix).filter(|word| !word.is_empty());
        let Some(index) = names.iter().position(|name| Some(*name) == word) else {
            let names = names.iter().filter(|name| !name.is_empty());
            let names: Vec<_> = names.map(|name| format!("`{prefix}{name}`")).collect();
            return Err(self.expected(&join(&names, "or")));
        };
        self.word();
        Ok(index as u32)
    }

    /// An error about what comes next.
    #[cold]
    pub fn error(&self, message: impl Into<String>) -> Error {
        let character = self.rest().chars().next().filter(|_| !self.at_line_end());
        let length = self.peek_word().len().max(character.map_or(0, char::len_utf8));
        self.blame(Error::new(message), self.at..self.at + length)
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        self.error(format!("expected {what}"))
    }

    /// An error about what was read since `start`.
    #[cold]
    pub fn error_from(&self, start: usize, message: impl Into<String>) -> Error {
        self.blame(Error::new(message), self.span_from(start))
    }

    #[cold]
    pub fn blame(&self, error: Error, span: Range<usize>) -> Error {
        error.at_span(self.text, span)
    }
}
