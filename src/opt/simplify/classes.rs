//! Tests for NaN and infinity. Any logic on those of one value is a single `is_class`.

use super::Simplifier;
use crate::ir::eval::to_f64;
use crate::ir::{Flags, FloatCC, Opcode, Type, Value};

const NAN: u64 = 0x003;
const MINUS_INFINITY: u64 = 0x004;
const INFINITY: u64 = 0x200;
const ALL: u64 = 0x3ff;

/// A condition that holds just if a value is in one of some classes.
#[derive(Clone, Copy, Debug)]
struct ClassTest {
    value: Value,
    classes: u64,
}

impl Simplifier<'_> {
    #[inline]
    fn class_test(&self, condition: Value) -> Option<ClassTest> {
        use FloatCC::*;
        let func = &*self.func;
        let (x, y) = match (func[condition].opcode, func.operands(condition)) {
            (Opcode::IsClass, &[value, classes]) => {
                return Some(ClassTest { value, classes: func.constant(classes)? & ALL });
            }
            // `bf16` has no such instruction.
            (Opcode::Fcmp, &[x, y]) if func[x].ty != Type::BF16 => (x, y),
            _ => return None,
        };
        let number = func.constant(y).map(|bits| to_f64(func[y].ty, bits.into()));
        let (value, equal) = match (number, func[x].opcode) {
            _ if x == y => (x, ALL & !NAN),
            (Some(f64::INFINITY), Opcode::Fabs) => (func.operands(x)[0], INFINITY | MINUS_INFINITY),
            (Some(f64::INFINITY), _) => (x, INFINITY),
            (Some(f64::NEG_INFINITY), _) => (x, MINUS_INFINITY),
            _ => return None,
        };
        let classes = match func[condition].immediate() {
            Oeq => equal,
            Ueq => equal | NAN,
            One => ALL & !equal & !NAN,
            Une => ALL & !equal,
            Ord => ALL & !NAN,
            Uno => NAN,
            _ => return None,
        };
        Some(ClassTest { value, classes })
    }

    fn build_class_test(&mut self, value: Value, classes: u64) -> Value {
        let classes = self.constant(Type::I32, classes & ALL);
        self.build(Opcode::IsClass, Type::I1, 0, &[value, classes], Flags::NONE)
    }

    pub(super) fn negate_class_test(&mut self, condition: Value) -> Option<Value> {
        let test = self.class_test(condition)?;
        Some(self.build_class_test(test.value, !test.classes))
    }

    /// One test for whether either condition has its truth, or with `negated`, neither.
    #[inline]
    pub(super) fn unite_class_tests(
        &mut self,
        conditions: [Value; 2],
        truths: [bool; 2],
        negated: bool,
    ) -> Option<Value> {
        let (x, y) = (self.class_test(conditions[0])?, self.class_test(conditions[1])?);
        let keep_if = |kept: bool, classes: u64| if kept { classes } else { !classes };
        let either = keep_if(truths[0], x.classes) | keep_if(truths[1], y.classes);
        (x.value == y.value).then(|| self.build_class_test(x.value, keep_if(!negated, either)))
    }
}
