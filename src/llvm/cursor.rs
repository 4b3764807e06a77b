//! A position in the text, and the tokens that can be read there.

use memchr::{memchr, memchr_iter, memchr2, memchr3, memrchr};

use crate::{Error, Result};

/// Some bytes of the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A position to come back to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    at: u32,
    pub line: u32,
}

/// Whether each byte can be part of a keyword, a number or an unquoted name.
static IN_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] =
            byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'-' | b'+');
        byte += 1;
    }
    table
};

/// Whether each byte is neither a blank nor the start of a comment.
static STARTS_TOKEN: [bool; 256] = {
    let mut table = [true; 256];
    (table[b' ' as usize], table[b'\t' as usize], table[b';' as usize]) = (false, false, false);
    (table[b'\n' as usize], table[b'\r' as usize]) = (false, false);
    table
};

#[inline(always)]
pub fn starts_token(byte: u8) -> bool {
    STARTS_TOKEN[byte as usize]
}

/// The up to 7 bytes before the first blank, comma or closing parenthesis, as a number, and how
/// many they are. It may stop early or take in other punctuation, so it serves to recognise words
/// that are known, and not to read new ones.
#[inline(always)]
pub fn short_word(bytes: [u8; 8]) -> (u64, usize) {
    const ONES: u64 = u64::MAX / 255;
    let bits = u64::from_le_bytes(bytes);
    // The high bit of the lowest byte that is below `-`, or else of the last.
    let ends = (bits.wrapping_sub(ONES * b'-' as u64) & !bits & ONES << 7) | 1 << 63;
    let length = ends.trailing_zeros() as usize / 8;
    (bits & (ends ^ (ends - 1)) >> 8, length)
}

#[inline(always)]
fn word_length<const N: usize>(window: &[u8; N]) -> Option<usize> {
    window.iter().position(|&byte| !IN_WORD[byte as usize])
}

/// Always rests on the first byte of a token, or at the end.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a str,
    at: usize,
    pub line: u32,
}

/// Moving.
impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        let at = if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        let mut cursor = Self { text, at, line: 1 };
        cursor.skip_blanks(at);
        cursor
    }

    #[inline]
    pub fn text(&self) -> &'a [u8] {
        self.text.as_bytes()
    }

    #[inline]
    pub fn bytes(&self, span: Span) -> &'a [u8] {
        &self.text()[span.range()]
    }

    /// Spans start and end next to ASCII bytes, so they are whole characters.
    pub fn str(&self, span: Span) -> &'a str {
        self.text.get(span.range()).unwrap_or_default()
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.text().get(self.at..).unwrap_or_default()
    }

    pub fn at_end(&self) -> bool {
        self.at >= self.text.len()
    }

    pub fn mark(&self) -> Mark {
        Mark { at: self.at as u32, line: self.line }
    }

    pub fn bytes_since(&self, mark: Mark) -> usize {
        self.at.saturating_sub(mark.at as usize)
    }

    pub fn seek(&mut self, mark: Mark) {
        (self.at, self.line) = (mark.at as usize, mark.line);
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text().get(at).copied().unwrap_or(0)
    }

    /// The `N` bytes from `at`, which then need no further checks of bounds.
    #[inline(always)]
    fn window_at<const N: usize>(&self, at: usize) -> Option<&'a [u8; N]> {
        // No text is longer, and the sum cannot overflow.
        let at = at as u32 as usize;
        self.text().get(at..at + N)?.first_chunk()
    }

    /// The next `N` bytes, unless the text ends sooner.
    #[inline(always)]
    pub fn window<const N: usize>(&self) -> Option<&'a [u8; N]> {
        self.window_at(self.at)
    }

    /// The next byte, or 0 at the end.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.byte(self.at)
    }

    /// Goes to the first token at or after `end`, which is on the current line.
    #[inline(always)]
    fn move_to(&mut self, end: usize) {
        match self.window_at(end) {
            Some(&[b' ', next]) if starts_token(next) => self.at = end + 1,
            Some(&[next, _]) if starts_token(next) => self.at = end,
            _ => self.skip_blanks(end),
        }
    }

    /// Passes `length` bytes, after which the caller has seen a token start.
    #[inline(always)]
    pub fn step(&mut self, length: usize) {
        self.at += length;
    }

    /// Passes a line's end and the next line's indentation, if they are as LLVM prints them.
    #[inline(always)]
    fn step_over_line_end(&mut self, at: usize) -> bool {
        let is_usual =
            matches!(self.window_at(at), Some(&[b'\n', b' ', b' ', next]) if starts_token(next));
        if is_usual {
            (self.at, self.line) = (at + 3, self.line + 1);
        }
        is_usual
    }

    /// Passes `, !dbg !N` if it is spaced so and ends a line.
    #[inline(always)]
    pub fn skip_debug_location(&mut self) -> bool {
        const START: &[u8] = b", !dbg !";
        let Some(digits) = self.window::<16>().and_then(|window| window.strip_prefix(START)) else {
            return false;
        };
        match digits.iter().position(|byte| !byte.is_ascii_digit()) {
            Some(length @ 1..) => self.step_over_line_end(self.at + START.len() + length),
            _ => false,
        }
    }

    /// Passes a token of `length` bytes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn advance(&mut self, length: usize) {
        self.move_to(self.at + length);
    }

    #[inline(never)]
    fn skip_blanks(&mut self, at: usize) {
        if !self.step_over_line_end(at) {
            self.skip_any_blanks(at);
        }
    }

    #[inline(never)]
    fn skip_any_blanks(&mut self, mut at: usize) {
        loop {
            match self.byte(at) {
                b' ' | b'\t' | b'\r' => at += 1,
                b'\n' => (at, self.line) = (at + 1, self.line + 1),
                b';' => at = self.line_end(at),
                _ => break,
            }
        }
        self.at = at;
    }

    #[inline(never)]
    fn line_end(&self, from: usize) -> usize {
        memchr(b'\n', &self.text()[from..]).map_or(self.text.len(), |length| from + length)
    }

    /// Like `move_to`, over any number of lines.
    fn leap_to(&mut self, end: usize) {
        self.line += memchr_iter(b'\n', &self.text()[self.at..end]).count() as u32;
        self.move_to(end);
    }
}

/// Tokens.
impl<'a> Cursor<'a> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn eat(&mut self, punctuation: u8) -> bool {
        let found = self.peek() == punctuation;
        if found {
            self.advance(1);
        }
        found
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn expect(&mut self, punctuation: u8) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected_token(&[punctuation])) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn expect_comma(&mut self) -> Result<()> {
        match self.window() {
            Some(&[b',', b' ', next]) if starts_token(next) => {
                self.at += 2;
                Ok(())
            }
            _ => self.expect_unusual_comma(),
        }
    }

    #[cold]
    fn expect_unusual_comma(&mut self) -> Result<()> {
        self.expect(b',')
    }

    #[inline(always)]
    fn word_end(&self, at: usize) -> usize {
        match self.window_at::<8>(at).map(word_length) {
            Some(Some(length)) => at + length,
            Some(None) => self.long_word_end(at + 8),
            None => self.long_word_end(at),
        }
    }

    #[inline(never)]
    fn long_word_end(&self, mut at: usize) -> usize {
        while let Some(window) = self.window_at::<16>(at) {
            if let Some(length) = word_length(window) {
                return at + length;
            }
            at += window.len();
        }
        while IN_WORD[self.byte(at) as usize] {
            at += 1;
        }
        at
    }

    /// The next keyword or number, which is empty if something else comes next.
    #[inline]
    pub fn peek_word(&self) -> &'a [u8] {
        &self.text()[self.at..self.word_end(self.at)]
    }

    #[inline]
    pub fn word(&mut self) -> &'a [u8] {
        let word = self.peek_word();
        self.advance(word.len());
        word
    }

    /// Passes a word, or several that are spaced exactly so.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn eat_word<const N: usize>(&mut self, word: &[u8; N]) -> bool {
        if self.window() != Some(word) {
            return false;
        }
        match self.window_at(self.at + N) {
            Some(&[b' ', next]) if starts_token(next) => self.at += N + 1,
            _ => return self.eat_if_word_ends(N),
        }
        true
    }

    #[inline(never)]
    fn eat_if_word_ends(&mut self, length: usize) -> bool {
        let ends = !IN_WORD[self.byte(self.at + length) as usize];
        if ends {
            self.advance(length);
        }
        ends
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn expect_word<const N: usize>(&mut self, word: &[u8; N]) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected_token(word)) }
    }

    /// Reads a word that `meaning` knows.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn keyword<T>(&mut self, meaning: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let word = self.peek_word();
        let found = meaning(word)?;
        self.advance(word.len());
        Some(found)
    }

    /// Passes a comma, unless metadata follows it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn eat_operand_comma(&mut self) -> bool {
        match self.window() {
            Some(&[b',', b' ', b'!']) => false,
            Some(&[b',', b' ', next]) if starts_token(next) => {
                self.at += 2;
                true
            }
            _ => self.peek() == b',' && self.eat_unusual_comma(),
        }
    }

    #[cold]
    fn eat_unusual_comma(&mut self) -> bool {
        let mut after = *self;
        let found = after.eat(b',') && after.peek() != b'!';
        if found {
            *self = after;
        }
        found
    }

    /// A decimal number without a sign.
    #[inline]
    pub fn number(&mut self) -> Result<u64> {
        self.short_number(0).ok_or_else(|| self.expected("a number below 10^19"))
    }

    /// The up to 19 digits that follow `prefix` bytes, if they are the rest of a word.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn short_number(&mut self, prefix: usize) -> Option<u64> {
        let start = self.at + prefix;
        if let Some(window) = self.window_at::<4>(start)
            && let Some(length @ 1..) = window.iter().position(|byte| !byte.is_ascii_digit())
            && !IN_WORD[window[length] as usize]
        {
            self.move_to(start + length);
            let digits = window[..length].iter().map(|&digit| u64::from(digit - b'0'));
            return Some(digits.fold(0, |number, digit| 10 * number + digit));
        }
        self.longer_number(start)
    }

    #[inline(never)]
    fn longer_number(&mut self, start: usize) -> Option<u64> {
        let (mut end, mut number) = (start, 0u64);
        while let digit @ b'0'..=b'9' = self.byte(end) {
            number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            end += 1;
        }
        if !(1..=19).contains(&(end - start)) || IN_WORD[self.byte(end) as usize] {
            return None;
        }
        self.move_to(end);
        Some(number)
    }

    /// A number after its sigil, as in `#0` or `!7`.
    #[inline]
    pub fn numbered(&mut self, sigil: u8) -> Result<u64> {
        let number = if self.peek() == sigil { self.short_number(1) } else { None };
        number.ok_or_else(|| self.expected(&format!("`{}` and a number", sigil as char)))
    }

    /// A string's contents, still escaped.
    pub fn string(&mut self) -> Result<Span> {
        if self.peek() != b'"' {
            return Err(self.expected("a string"));
        }
        let start = self.at + 1;
        let rest = &self.text()[start..];
        let Some(stop) = memchr2(b'"', b'\n', rest).filter(|&length| rest[length] == b'"') else {
            return Err(self.error("this string does not end on its line"));
        };
        self.move_to(start + stop + 1);
        Ok(Span::new(start, start + stop))
    }

    /// The name after `prefix` bytes, without its quotes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn name_after(&mut self, prefix: usize) -> Result<Span> {
        let start = self.at + prefix;
        let end = self.word_end(start);
        if end == start {
            return self.quoted_name(start);
        }
        self.move_to(end);
        Ok(Span::new(start, end))
    }

    #[cold]
    fn quoted_name(&mut self, start: usize) -> Result<Span> {
        if self.byte(start) != b'"' {
            return Err(self.expected("a name"));
        }
        self.at = start;
        self.string()
    }

    /// Reads `%name =`, if an instruction starts so.
    #[inline(always)]
    pub fn assigned_name(&mut self) -> Result<Option<Span>> {
        if let Some(window @ [b'%', ..]) = self.window::<16>()
            && let Some(length @ 1..) = window[1..].first_chunk::<8>().and_then(word_length)
            && let [b' ', b'=', b' ', b'a'..=b'z', ..] = window[1 + length..]
        {
            let name = Span::new(self.at + 1, self.at + 1 + length);
            self.at += length + 4;
            return Ok(Some(name));
        }
        if self.peek() == b'%' { self.any_assigned_name().map(Some) } else { Ok(None) }
    }

    #[inline(never)]
    fn any_assigned_name(&mut self) -> Result<Span> {
        let name = self.name_after(1)?;
        self.expect(b'=').map(|()| name)
    }

    /// A name after its sigil.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn name(&mut self, sigil: u8) -> Result<Span> {
        if self.peek() != sigil {
            return Err(self.expected(&format!("a name that starts with `{}`", sigil as char)));
        }
        self.name_after(1)
    }

    /// Whether `length` bytes are followed directly by a colon.
    #[inline]
    pub fn is_label(&self, length: usize) -> bool {
        self.byte(self.at + length) == b':'
    }
}

/// Skipping.
impl Cursor<'_> {
    /// Passes one token, or a whole group in brackets.
    pub fn skip(&mut self) -> Result<()> {
        let start = *self;
        let mut depth = 0usize;
        loop {
            match self.peek() {
                _ if self.at_end() && depth > 0 => return Err(start.unclosed()),
                _ if self.at_end() => return Err(self.expected("more")),
                b'"' => drop(self.string()?),
                b'(' | b'[' | b'{' => {
                    depth += 1;
                    self.advance(1);
                }
                b')' | b']' | b'}' => {
                    let outer = depth.checked_sub(1);
                    depth = outer.ok_or_else(|| self.error("this bracket closes nothing"))?;
                    self.advance(1);
                }
                _ => self.advance(self.peek_word().len().max(1)),
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// Passes a group in parentheses, if one comes next.
    pub fn skip_parentheses(&mut self) -> Result<()> {
        if self.peek() == b'(' { self.skip() } else { Ok(()) }
    }

    /// Passes a debug record such as `#dbg_value(...)`, which LLVM prints on a line of its own.
    pub fn skip_record(&mut self) -> Result<()> {
        let rest = self.rest();
        if let Some(length) = memchr3(b'\n', b';', b'#', &rest[1..])
            && let [.., b'!', b'0'..=b'9', b')', b'\n']
            | [.., b'0'..=b'9', b'0'..=b'9', b')', b'\n'] = rest[..length + 2]
        {
            self.advance(length + 1);
            return Ok(());
        }
        self.name(b'#')?;
        self.skip_parentheses()
    }

    /// Passes the rest of the line, and any lines that its brackets take in.
    pub fn skip_line(&mut self) -> Result<()> {
        let rest = self.rest();
        if let Some(length) = memchr2(b'\n', b';', rest)
            && rest[length] == b'\n'
            && !matches!(rest[..length].trim_ascii_end().last(), Some(b',' | b'(' | b'[' | b'{'))
        {
            self.advance(length);
            return Ok(());
        }
        let mut line = self.line;
        while self.line == line && !self.at_end() {
            let comma = self.peek() == b',';
            self.skip()?;
            line = if comma { self.line } else { self.previous_token_line() };
        }
        Ok(())
    }

    /// The line of the last token, if only blanks lie between it and a line's start.
    fn previous_token_line(&self) -> u32 {
        let before = self.text()[..self.at].iter().rev().find(|byte| !b" \t".contains(byte));
        self.line - u32::from(before == Some(&b'\n'))
    }

    /// Goes to the brace that opens a function's body.
    pub fn skip_header(&mut self) -> Result<()> {
        let rest = self.rest();
        if let Some(length) = memchr3(b'{', b'"', b';', rest)
            && let [b')' | b' ' | b'\n', b'{', b'\n', ..] = rest[length.saturating_sub(1)..]
            && memrchr(b'(', &rest[..length]) < memrchr(b')', &rest[..length])
        {
            self.leap_to(self.at + length);
        }
        while self.peek() != b'{' {
            // A metadata node that is written in place has braces of its own.
            self.eat(b'!');
            self.skip()?;
        }
        Ok(())
    }

    /// Passes a group in braces, looking closely only at the lines that have a brace.
    pub fn skip_braces(&mut self) -> Result<()> {
        let text = self.text();
        let (mut at, mut depth) = (self.at, 0usize);
        while let Some(brace) = text.get(at..).and_then(|rest| memchr2(b'{', b'}', rest)) {
            let brace = at + brace;
            at += memrchr(b'\n', &text[at..brace]).unwrap_or(0);
            while at <= brace {
                match text[at] {
                    b';' => at = self.line_end(at),
                    b'"' => at += 1 + memchr2(b'"', b'\n', &text[at + 1..]).unwrap_or(0),
                    b'{' => depth += 1,
                    b'}' if depth <= 1 => {
                        self.leap_to(at + 1);
                        return Ok(());
                    }
                    b'}' => depth -= 1,
                    _ => {}
                }
                at += 1;
            }
        }
        Err(self.unclosed())
    }
}

/// Errors.
impl Cursor<'_> {
    fn token(&self) -> Span {
        let first = self.text.get(self.at..).and_then(|rest| rest.chars().next());
        let after = self.at + first.map_or(0, char::len_utf8);
        let has_tail = IN_WORD[self.peek() as usize] || b"%@!#".contains(&self.peek());
        Span::new(self.at, if has_tail { self.word_end(after) } else { after })
    }

    /// An error about the next token.
    #[cold]
    pub fn error(&self, message: impl Into<String>) -> Error {
        self.place(Error::new(message), self.token())
    }

    /// Makes `error` point at `span`.
    #[cold]
    pub fn place(&self, error: Error, span: Span) -> Error {
        // The end of the text belongs to its last line.
        let last = self.text.trim_ascii_end().len();
        error.at_span(self.text, last.min(span.start as usize)..last.min(span.end as usize))
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        if self.at_end() {
            return self.error(format!("expected {what}, but the text ends"));
        }
        let found: String = self.str(self.token()).chars().take(60).collect();
        self.error(format!("expected {what}, found `{}`", found.escape_debug()))
    }

    #[cold]
    fn expected_token(&self, token: &[u8]) -> Error {
        self.expected(&format!("`{}`", token.escape_ascii()))
    }

    #[cold]
    fn unclosed(&self) -> Error {
        self.error("the text ends before this bracket is closed")
    }

    /// Refuses the next token by name.
    #[cold]
    pub fn unsupported(&self, kind: &str) -> Error {
        let token = self.token();
        self.place(super::unsupported(format_args!("{kind} `{}`", self.str(token))), token)
    }
}

/// The bytes that a string stands for: `\\` is a backslash, and `\41` is byte 0x41.
pub fn unescape(mut text: &[u8]) -> impl Iterator<Item = u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    std::iter::from_fn(move || {
        let (byte, length) = match *text {
            [] => return None,
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high, low, ..] if let (Some(high), Some(low)) = (digit(high), digit(low)) => {
                ((high << 4 | low) as u8, 3)
            }
            [byte, ..] => (byte, 1),
        };
        text = &text[length..];
        Some(byte)
    })
}

/// [`unescape`] for a name or a path.
pub fn unescape_text(text: &str) -> std::borrow::Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    String::from_utf8_lossy(&unescape(text.as_bytes()).collect::<Vec<u8>>()).into_owned().into()
}
