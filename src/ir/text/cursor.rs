//! Reads words and punctuation from one line at a time, and makes errors that point at them.

use std::borrow::Cow;

use super::literal::parse_integer;
use super::{Literal, Setting};
use crate::error::nearest;
use crate::ir::{Type, limits};
use crate::{Error, Result};

/// Whether the byte can be part of a name or a number.
#[inline]
pub(super) fn is_word_byte(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([true; 256], 0u8);
        while byte.is_ascii() {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

/// A position in a text. It always rests on a token, a comment or the end of a line.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    text: &'a str,
    at: usize,
    /// The current line, counted from 1.
    pub line: u32,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut cursor = Self { text, at: 0, line: 1 };
        cursor.advance(text.len() - text.trim_start_matches('\u{feff}').len());
        cursor
    }

    #[inline]
    fn advance(&mut self, bytes: usize) {
        self.at += bytes;
        while matches!(self.peek(), b' ' | b'\t' | b'\r') {
            self.at += 1;
        }
    }

    /// The next byte; a line feed at the end of the text.
    #[inline]
    pub fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(b'\n')
    }

    #[inline]
    pub fn at_line_end(&self) -> bool {
        matches!(self.peek(), b'\n' | b';')
    }

    pub fn at_text_end(&self) -> bool {
        self.at == self.text.len()
    }

    /// Passes the rest of the line, and returns it.
    pub fn skip_line(&mut self) -> &'a str {
        let rest = &self.text[self.at..];
        let length = memchr::memchr(b'\n', rest.as_bytes());
        self.advance(length.map_or(rest.len(), |length| length + 1));
        self.line += u32::from(length.is_some());
        &rest[..length.unwrap_or(rest.len())]
    }

    /// Passes comments and line ends.
    #[inline]
    pub fn skip_blank_lines(&mut self) {
        while self.at_line_end() && !self.at_text_end() {
            if self.peek() == b'\n' {
                self.advance(1);
                self.line += 1;
            } else {
                self.skip_line();
            }
        }
    }

    /// Goes to the next line that has a token, if there is none left on this one.
    #[inline]
    pub fn end_line(&mut self) -> Result<()> {
        if !self.at_line_end() {
            return Err(self.expected("the end of the line"));
        }
        self.skip_blank_lines();
        Ok(())
    }

    /// Passes the punctuation, if it is next.
    #[inline]
    pub fn eat(&mut self, token: &str) -> bool {
        let rest = &self.text.as_bytes()[self.at..];
        let found = match token.as_bytes() {
            [only] => rest.first() == Some(only),
            bytes => rest.starts_with(bytes),
        };
        if found {
            self.advance(token.len());
        }
        found
    }

    #[inline]
    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// Where the bytes of a word stop, from a position on.
    #[inline]
    fn word_end(&self, mut at: usize) -> usize {
        while self.text.as_bytes().get(at).is_some_and(|&byte| is_word_byte(byte)) {
            at += 1;
        }
        at
    }

    /// The name or number that is next; empty if there is none.
    #[inline]
    pub fn peek_word(&self) -> &'a str {
        let is_number = matches!(self.peek(), b'-' | b'0'..=b'9');
        let mut end = self.word_end(self.at + usize::from(is_number));
        // An exponent may have a sign.
        if is_number && matches!(self.text.as_bytes()[end - 1..], [b'e' | b'E', b'-' | b'+', ..]) {
            end = self.word_end(end + 1);
        }
        &self.text[self.at..end]
    }

    /// Passes the next name or number, if there is one.
    #[inline]
    pub fn next_word(&mut self) -> Option<&'a str> {
        if !is_word_byte(self.peek()) && self.peek() != b'-' {
            return None;
        }
        let word = self.peek_word();
        self.advance(word.len());
        Some(word)
    }

    /// Passes a name or a number; `what` says what it should be.
    #[inline]
    pub fn word(&mut self, what: &str) -> Result<&'a str> {
        self.next_word().ok_or_else(|| self.expected(what))
    }

    /// Passes a word or a mark of punctuation, within the line.
    pub fn skip_token(&mut self) {
        self.advance(self.peek_word().len().max(usize::from(!self.at_line_end())));
    }

    /// Passes the word, if it is next.
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.peek_word() == word && self.eat(word)
    }

    pub fn number<T: TryFrom<i128>>(&mut self) -> Result<T> {
        let word = self.word("a number")?;
        let number = parse_integer(word).and_then(|number| number.try_into().ok());
        number.ok_or_else(|| self.error(word, format!("`{word}` is not a whole number in range")))
    }

    /// Reads one of some words, and returns its position among them.
    pub fn choice(&mut self, words: &[&str]) -> Result<usize> {
        let next = self.peek_word();
        let position = words.iter().position(|&word| word == next);
        let position =
            position.ok_or_else(|| self.expected(&format!("one of {}", words.join(", "))))?;
        self.advance(next.len());
        Ok(position)
    }

    /// Reads a number of bytes, and returns its logarithm.
    pub fn alignment(&mut self) -> Result<u8> {
        let word = self.peek_word();
        let bytes: u64 = self.number()?;
        let log = bytes.is_power_of_two().then(|| bytes.ilog2() as u8);
        log.ok_or_else(|| self.error(word, "an alignment must be a power of two"))
    }

    pub fn ty(&mut self) -> Result<Type> {
        let word = self.word("a type")?;
        Type::from_name(word).ok_or_else(|| {
            let help = "types look like `i32`, `f16x2` or `ptr.global`, with up to 256 lanes";
            self.error(word, format!("unknown type `{word}`")).with_help(help)
        })
    }

    /// The bits of `word`, which is a part of the text, as a constant.
    pub fn literal_bits(&self, word: &str, ty: Type) -> Result<u64> {
        let literal = Literal::parse(word, ty).map(|literal| literal.bits);
        literal.ok_or_else(|| self.error(word, format!("`{word}` is not a constant of type {ty}")))
    }

    /// Reads text in quotes, where `\` and two hexadecimal digits stand for a byte.
    pub fn string(&mut self) -> Result<String> {
        let rest = self.text[self.at..].strip_prefix('"').ok_or_else(|| self.expected("`\"`"))?;
        let length = memchr::memchr2(b'"', b'\n', rest.as_bytes());
        let length = length.filter(|&length| rest.as_bytes()[length] == b'"');
        let inner =
            &rest[..length.ok_or_else(|| self.error(&rest[..0], "a quote is not closed"))?];
        self.advance(inner.len() + 2);
        let mut pieces = inner.split('\\');
        let mut bytes = Vec::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let byte = piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
            bytes.push(byte.ok_or_else(|| self.error(piece, "`\\` needs two hexadecimal digits"))?);
            bytes.extend(&piece.as_bytes()[2..]);
        }
        String::from_utf8(bytes).map_err(|_| self.error(inner, "the text is not UTF-8"))
    }

    /// Reads `%name` or `%"any name"`.
    pub fn symbol(&mut self) -> Result<Cow<'a, str>> {
        if !self.eat("%") {
            return Err(self.expected("a name that starts with `%`"));
        }
        Ok(if self.peek() == b'"' { self.string()?.into() } else { self.word("a name")?.into() })
    }

    /// Reads items, with commas and any line ends between them, up to and including `close`.
    pub fn list(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.skip_blank_lines();
        while !self.eat(close) {
            item(self)?;
            let after_item = *self;
            self.skip_blank_lines();
            if !self.eat(",") && !self.text[self.at..].starts_with(close) {
                return Err(after_item.expected(&format!("`,` or `{close}`")));
            }
            self.skip_blank_lines();
        }
        Ok(())
    }

    /// Reads one to three numbers in brackets. Those left out are 1.
    pub fn triple(&mut self) -> Result<[u32; 3]> {
        let mut numbers = [1; 3];
        let mut unread = numbers.iter_mut();
        self.expect("(")?;
        self.list(")", |cursor| {
            *unread.next().ok_or_else(|| cursor.expected("`)`"))? = cursor.number()?;
            Ok(())
        })?;
        Ok(numbers)
    }

    /// Reads the rest of the setting that starts with `word`.
    pub(super) fn setting(&mut self, word: &str, known: &mut [(&str, Setting<'_>)]) -> Result<()> {
        match known.iter_mut().find(|entry| entry.0 == word).map(|entry| &mut entry.1) {
            None => return Err(self.unknown("attribute", word, known.iter().map(|entry| entry.0))),
            Some(Setting::Flag(flag)) => **flag = true,
            Some(Setting::Number(to)) => {
                **to = Some(self.expect("=").and_then(|()| self.number())?)
            }
            Some(Setting::Align(to)) => **to = self.expect("=").and_then(|()| self.alignment())?,
        }
        Ok(())
    }

    /// Refuses, at this line, a count that is past its limit.
    #[inline]
    pub fn check_count(&self, owner: &str, count: usize, most: usize, things: &str) -> Result<()> {
        limits::check_count(owner, count, most, things).map_err(|error| error.at_line(self.line))
    }

    /// The text from an earlier position up to this one.
    pub fn since(&self, start: Self) -> &'a str {
        self.text[start.at..self.at].trim_end()
    }

    /// An error about `part`, which is a slice of the text.
    #[cold]
    pub fn error(&self, part: &str, message: impl Into<String>) -> Error {
        let start =
            part.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr()).min(self.text.len());
        Error::new(message).at_span(self.text, start..start + part.len())
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        let rest = &self.text[self.at..];
        if self.at_line_end() {
            return self.error(&rest[..0], format!("expected {what} before the end of the line"));
        }
        let found = &rest[..self.peek_word().len().max(1)];
        self.error(found, format!("expected {what}, found `{}`", found.escape_debug()))
    }

    /// An error about a word that is none of `known`, with the nearest as a hint.
    #[cold]
    pub fn unknown<'k>(
        &self,
        what: &str,
        word: &str,
        known: impl IntoIterator<Item = &'k str>,
    ) -> Error {
        let error = self.error(word, format!("unknown {what} `{word}`"));
        match nearest(word, known, word.len() / 2) {
            Some(name) => error.with_help(format!("did you mean `{name}`?")),
            None => error,
        }
    }
}
