//! Integer expressions over numbers and addresses, with the GNU assembler's precedence.

use super::Cursor;
use crate::Result;

/// Parentheses and signs nest no deeper than this.
const MAX_DEPTH: u32 = 64;

/// Half of a pc-relative address, as in `table@rel32@lo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Low,
    High,
}

/// What an expression is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Number(i64),
    /// An offset in the section with this number.
    Address {
        section: u8,
        offset: i64,
        half: Option<Half>,
    },
    /// It uses a name that has no value yet.
    Unknown,
}

/// The values of names, and of the functions that depend on the target.
pub trait Symbols {
    /// The value of a name, or `None` if it is certain never to have one.
    fn value(&self, name: &str) -> Option<Value>;

    fn call(&self, function: &str, arguments: &[i64]) -> Option<i64>;

    /// The place of a pointer to an address, in the global offset table.
    fn pointer_to(&self, section: u8, offset: i64) -> Value;
}

/// Binary operators, longest first, and how tightly each binds.
const OPERATORS: [(&str, u8); 18] = [
    ("<<", 6),
    (">>", 6),
    ("&&", 2),
    ("||", 1),
    ("==", 3),
    ("!=", 3),
    ("<=", 3),
    (">=", 3),
    ("<", 3),
    (">", 3),
    ("+", 4),
    ("-", 4),
    ("|", 5),
    ("^", 5),
    ("&", 5),
    ("*", 6),
    ("/", 6),
    ("%", 6),
];

#[inline]
fn starts_operator(byte: u8) -> bool {
    matches!(
        byte,
        b'<' | b'>' | b'&' | b'|' | b'=' | b'!' | b'+' | b'-' | b'^' | b'*' | b'/' | b'%'
    )
}

fn arithmetic(operator: &str, a: i64, b: i64) -> Option<i64> {
    // A comparison that holds is all ones.
    let truth = |holds: bool| -i64::from(holds);
    Some(match operator {
        "<<" => a.checked_shl(b.try_into().ok()?)?,
        ">>" => (a as u64).checked_shr(b.try_into().ok()?)? as i64,
        "&&" => (a != 0 && b != 0).into(),
        "||" => (a != 0 || b != 0).into(),
        "==" => truth(a == b),
        "!=" => truth(a != b),
        "<=" => truth(a <= b),
        ">=" => truth(a >= b),
        "<" => truth(a < b),
        ">" => truth(a > b),
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "|" => a | b,
        "^" => a ^ b,
        "&" => a & b,
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        _ => a.checked_rem(b)?,
    })
}

fn apply(operator: &str, left: Value, right: Value) -> Option<Value> {
    use Value::{Address, Number, Unknown};
    match (left, operator, right) {
        (Unknown, ..) | (.., Unknown) => Some(Unknown),
        (Number(a), _, Number(b)) => arithmetic(operator, a, b).map(Number),
        (Address { section, offset, half }, "+" | "-", Number(number))
        | (Number(number), "+", Address { section, offset, half }) => {
            Some(Address { section, offset: arithmetic(operator, offset, number)?, half })
        }
        (
            Address { section, offset: a, half: None },
            "-",
            Address { section: other, offset: b, half: None },
        ) if section == other => Some(Number(a.wrapping_sub(b))),
        _ => None,
    }
}

impl Cursor<'_> {
    pub fn expression(&mut self, symbols: &dyn Symbols) -> Result<Value> {
        self.operators(1, 0, symbols)
    }

    /// An expression with no binary operator outside parentheses.
    pub(super) fn term(&mut self, symbols: &dyn Symbols) -> Result<Value> {
        self.primary(0, symbols)
    }

    fn operators(&mut self, weakest: u8, depth: u32, symbols: &dyn Symbols) -> Result<Value> {
        let start = self.position();
        let mut value = self.primary(depth, symbols)?;
        while starts_operator(self.peek(0)) && !self.at_line_end() {
            let found = OPERATORS.iter().find(|(name, _)| self.rest().starts_with(name));
            let Some(&(operator, strength)) = found.filter(|it| it.1 >= weakest) else { break };
            self.advance(operator.len());
            let right = self.operators(strength + 1, depth + 1, symbols)?;
            let undefined = || self.error_from(start, format!("`{operator}` has no value here"));
            value = apply(operator, value, right).ok_or_else(undefined)?;
        }
        Ok(value)
    }

    fn primary(&mut self, depth: u32, symbols: &dyn Symbols) -> Result<Value> {
        let start = self.position();
        if depth > MAX_DEPTH {
            return Err(self.error(format!("an expression may nest {MAX_DEPTH} deep")));
        }
        match self.peek(0) {
            b'0'..=b'9' => self.number().map(Value::Number),
            b'(' => {
                self.advance(1);
                let value = self.operators(1, depth + 1, symbols)?;
                self.expect(b')').map(|()| value)
            }
            sign @ (b'+' | b'-' | b'~' | b'!') => {
                self.advance(1);
                match (sign, self.primary(depth + 1, symbols)?) {
                    (b'+', value) | (_, value @ Value::Unknown) => Ok(value),
                    (b'-', Value::Number(number)) => Ok(Value::Number(number.wrapping_neg())),
                    (b'~', Value::Number(number)) => Ok(Value::Number(!number)),
                    (_, Value::Number(number)) => Ok(Value::Number((number == 0).into())),
                    _ => Err(self.error_from(start, "an address cannot be negated")),
                }
            }
            _ => {
                let name = self.symbol().map_err(|_| self.expected("a number or a name"))?;
                if self.eat(b'(') {
                    return self.call(&name, start, depth, symbols);
                }
                let undefined = || self.error_from(start, format!("`{name}` is not defined"));
                let value = symbols.value(&name).ok_or_else(undefined)?;
                self.relocation(value, symbols)
            }
        }
    }

    fn number(&mut self) -> Result<i64> {
        let word = self.peek_word();
        let (digits, radix) = match word.as_bytes() {
            [b'0', b'x' | b'X', ..] => (&word[2..], 16),
            [b'0', b'b' | b'B', ..] => (&word[2..], 2),
            [b'0', _, ..] => (word, 8),
            _ => (word, 10),
        };
        let number = u64::from_str_radix(digits, radix);
        let number = number.map_err(|_| self.expected("an integer of at most 64 bits"))?;
        self.advance(word.len());
        Ok(number as i64)
    }

    /// Applies `@rel32@lo` or one of its kin, if one follows.
    fn relocation(&mut self, value: Value, symbols: &dyn Symbols) -> Result<Value> {
        if self.peek(0) != b'@' {
            return Ok(value);
        }
        let start = self.position();
        let is_indirect = self.eat_str("@gotpcrel32");
        let halves = [("@lo", Half::Low), ("@hi", Half::High)].into_iter();
        let mut halves = halves.take(if is_indirect || self.eat_str("@rel32") { 2 } else { 0 });
        let Some((_, half)) = halves.find(|(name, _)| self.eat_str(name)) else {
            return Err(self.expected("`@rel32` or `@gotpcrel32`, then `@lo` or `@hi`"));
        };
        let value = match value {
            Value::Address { section, offset, .. } if is_indirect => {
                symbols.pointer_to(section, offset)
            }
            _ => value,
        };
        match value {
            Value::Address { section, offset, .. } => {
                Ok(Value::Address { section, offset, half: Some(half) })
            }
            Value::Unknown => Ok(value),
            Value::Number(_) => Err(self.error_from(start, "only a label has an address")),
        }
    }

    fn call(
        &mut self,
        name: &str,
        start: usize,
        depth: u32,
        symbols: &dyn Symbols,
    ) -> Result<Value> {
        let (mut arguments, mut is_known) = (Vec::new(), true);
        loop {
            match self.operators(1, depth + 1, symbols)? {
                Value::Number(number) => arguments.push(number),
                Value::Unknown => is_known = false,
                Value::Address { .. } => return Err(self.error_from(start, "expected numbers")),
            }
            if !self.eat(b',') {
                break;
            }
        }
        self.expect(b')')?;
        if !is_known {
            return Ok(Value::Unknown);
        }
        let unknown =
            || self.error_from(start, format!("no function `{name}` takes these arguments"));
        symbols.call(name, &arguments).map(Value::Number).ok_or_else(unknown)
    }
}
