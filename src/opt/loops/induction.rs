//! Loop counters: header parameters that grow by a constant, and the tests that bound them.

use crate::ir::cfg::{Cfg, Predecessor};
use crate::ir::loops::{Loop, Loops};
use crate::ir::{Block, Function, IntCC, Opcode, Type, Value};
use crate::opt::Graph;
use crate::opt::edit::{branch_condition, copied};
use crate::opt::facts::{Bounds, is_tracked, low_bits, signed};

/// The most additions that are followed from a counter to its next value.
const LONGEST_CHAIN: usize = 128;
/// A larger loop is not searched for its exits, which keeps deep nests linear.
const MOST_BLOCKS: usize = 256;

/// A loop with one way in and one way back.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SimpleLoop {
    pub id: Loop,
    pub header: Block,
    pub entry: Predecessor,
    pub latch: Predecessor,
}

/// What is known of a counter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Count {
    pub bounds: Bounds,
    /// How often the header runs, unless another exit is taken.
    pub trips: Option<u64>,
}

/// The argument that an edge gives to a parameter.
#[inline]
pub(crate) fn argument(func: &Function, from: Predecessor, param: Value) -> Value {
    func.arguments(&func.edges(from.block)[from.edge as usize])[func[param].bits as usize]
}

/// The constant by which `value` exceeds `base`.
pub(crate) fn distance(func: &Function, base: Value, mut value: Value) -> Option<i64> {
    let mut total = 0u64;
    for _ in 0..LONGEST_CHAIN {
        if value == base {
            return Some(signed(func[base].ty, total));
        }
        if let Some(source) = copied(func, value) {
            value = source;
            continue;
        }
        let &[x, y] = func.operands(value) else { return None };
        total = match func[value].opcode {
            Opcode::Iadd | Opcode::PtrAdd => total.wrapping_add(func.constant(y)?),
            Opcode::Isub => total.wrapping_sub(func.constant(y)?),
            _ => return None,
        };
        value = x;
    }
    None
}

impl SimpleLoop {
    pub fn new(cfg: &Cfg, loops: &Loops, id: Loop) -> Option<Self> {
        let header = loops.header(id);
        let &[entry, latch] = cfg.predecessors(header) else { return None };
        Some(Self { id, header, entry, latch })
    }

    /// The function's simple loops, inner ones first.
    pub fn all(Graph { cfg, loops }: &Graph) -> impl Iterator<Item = Self> {
        loops.iter().filter(|_| !loops.is_irreducible()).filter_map(|id| Self::new(cfg, loops, id))
    }

    /// The loop's only edge to the outside.
    pub fn only_exit(&self, func: &Function, loops: &Loops) -> Option<Predecessor> {
        (loops.blocks(self.id).len() <= MOST_BLOCKS).then_some(())?;
        let mut exits = loops.blocks(self.id).iter().flat_map(|&block| {
            let edges = (0..).zip(func.edges(block));
            let leaving = edges.filter(|(_, edge)| !loops.contains(self.id, edge.target));
            leaving.map(move |(edge, _)| Predecessor { block, edge })
        });
        exits.next().filter(|_| exits.next().is_none())
    }

    /// Analyses a parameter of the header, if it is a counter. `outside` gives the bounds of a
    /// value that is defined before the loop.
    pub fn count(
        &self,
        func: &Function,
        loops: &Loops,
        param: Value,
        outside: impl Fn(Value) -> Option<Bounds>,
    ) -> Option<Count> {
        let ty = Some(func[param].ty).filter(|&ty| is_tracked(ty))?;
        let step = distance(func, param, argument(func, self.latch, param))?;
        let start = outside(argument(func, self.entry, param))?;
        let zeros = low_bits(start.trailing_zeros().min(step.trailing_zeros()));
        let tested = [self.latch.block, self.header].into_iter().find_map(|block| {
            let (condition, offset, limit) = self.test(func, loops, block, param)?;
            let (low, high, trips) = reach(ty, start, step, condition, offset, outside(limit)?)?;
            Some(Count { bounds: Bounds::unwrapped(ty, zeros, low, high)?, trips })
        });
        tested.or(Some(Count { bounds: Bounds::with_zeros(ty, zeros), trips: None }))
    }

    /// [`Self::count`], for a counter that starts at a constant.
    pub fn count_by_constants(
        &self,
        func: &Function,
        loops: &Loops,
        param: Value,
    ) -> Option<Count> {
        let constant = |value: Value| Some(Bounds::exactly(func[value].ty, func.constant(value)?));
        self.count(func, loops, param, constant)
    }

    /// The block stays in the loop only if `condition(param + offset, limit)` holds.
    fn test(
        &self,
        func: &Function,
        loops: &Loops,
        block: Block,
        param: Value,
    ) -> Option<(IntCC, i64, Value)> {
        let compare = branch_condition(func, block).filter(|&x| func[x].opcode == Opcode::Icmp)?;
        let stays = |edge: usize| loops.contains(self.id, func.edges(block)[edge].target);
        let condition = match (stays(0), stays(1)) {
            (true, false) => func[compare].immediate(),
            (false, true) => IntCC::inverted(func[compare].immediate()),
            _ => return None,
        };
        let &[x, y] = func.operands(compare) else { return None };
        let on_left = distance(func, param, x).map(|offset| (condition, offset, y));
        on_left.or_else(|| Some((condition.swapped(), distance(func, param, y)?, x)))
    }
}

/// The least and greatest values of a counter that goes on while `condition(counter + offset,
/// limit)` holds, and the number of its values if that is fixed. `None` if the test may wrap.
fn reach(
    ty: Type,
    start: Bounds,
    step: i64,
    condition: IntCC,
    offset: i64,
    limit: Bounds,
) -> Option<(i128, i128, Option<u64>)> {
    use IntCC::*;
    // Counting down is counting up in a mirror.
    let sign = i128::from(step.signum());
    let mirror = |low: i128, high: i128| if sign < 0 { (-high, -low) } else { (low, high) };
    let (first_low, first_high) = mirror(start.low.into(), start.high.into());
    let (limit_low, limit_high) = mirror(limit.low.into(), limit.high.into());
    let (stride, lead) = (i128::from(step) * sign, i128::from(offset) * sign);
    let fixed = first_low == first_high && limit_low == limit_high;
    let gap = limit_low - first_high - lead;
    let last_passing = match if sign < 0 { condition.swapped() } else { condition } {
        _ if step == 0 => return None,
        Slt | Ult => limit_high - 1,
        Sle | Ule => limit_high,
        Ne if gap >= 0 && (stride == 1 || fixed && gap % stride == 0) => limit_high - 1,
        _ => return None,
    } - lead;
    let passes = ((last_passing - first_low).div_euclid(stride) + 1).max(0);
    let last = match first_low == first_high {
        true => first_low + passes * stride,
        false => first_high.max(last_passing + stride),
    };
    let (low, high) = mirror(first_low, last);
    let tested = Bounds::unwrapped(ty, 0, low + i128::from(offset), high + i128::from(offset))?;
    let unsigned = matches!(condition, Ult | Ule | Ugt | Uge);
    let trips = u64::try_from(passes + 1).ok().filter(|_| fixed);
    (!unsigned || tested.low >= 0 && limit.low >= 0).then_some((low, high, trips))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Flags;
    use crate::ir::eval::{Mode, Operation};

    #[test]
    fn counters_stay_within_reach() {
        let (mut random, ty) = (fastrand::Rng::with_seed(4), Type::I8);
        for _ in 0..50_000 {
            let [start, limit] = [0; 2].map(|_| random.i8(..));
            let [starts, limits] = [start, limit].map(|value| {
                let other = if random.bool() { value } else { random.i8(..) };
                Bounds::exactly(ty, value as u8 as u64)
                    .union(Bounds::exactly(ty, other as u8 as u64))
            });
            let (step, offset) = (random.i8(-4..=4), random.i8(-4..=4));
            let condition = random.choice(IntCC::ALL).unwrap();
            let Some((low, high, trips)) =
                reach(ty, starts, step.into(), condition, offset.into(), limits)
                    .filter(|&(low, high, _)| Bounds::unwrapped(ty, 0, low, high).is_some())
            else {
                continue;
            };
            let test = Operation {
                opcode: Opcode::Icmp,
                immediate: condition as u64,
                flags: Flags::NONE,
                operand: ty,
                result: Type::I1,
                mode: Mode::default(),
            };
            let (mut counter, mut count) = (start, 1);
            while test.evaluate([counter.wrapping_add(offset), limit, 0].map(|x| (x as u8).into()))
                == Some(1)
            {
                (counter, count) = (counter.wrapping_add(step), count + 1);
                assert!((low..=high).contains(&counter.into()) && count <= 256);
            }
            assert_eq!(trips.unwrap_or(count), count);
        }
    }
}
