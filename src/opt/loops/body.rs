//! What a loop's body does from trip to trip: how much of it unrolling would repeat, and which
//! accesses move through memory by a constant step.

use cranelift_entity::EntityRef;

use super::induction::{SimpleLoop, argument, distance};
use crate::ir::{Access, Flags, Function, Immediate, Opcode, Type, Value};
use crate::opt::Graph;
use crate::opt::alias::address_index;
use crate::opt::cost::cost;
use crate::opt::facts::{Bounds, binary, is_tracked, signed};

/// How a value changes from trip to trip. Each kind includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Invariant,
    /// A counter times a constant, plus something invariant.
    Linear,
    /// Any function of counters.
    Counted,
    Any,
}

#[derive(Clone, Copy, Debug)]
struct Trend {
    change: Change,
    /// It is a constant in each copy of a loop that is unrolled whole.
    folds: bool,
    /// What each trip adds, modulo the width.
    step: Option<i64>,
    /// It never wraps as a signed number, so the step holds in a wider type too.
    is_exact: bool,
    bounds: Bounds,
    /// Whether the first copy of a trip needs it, and whether the others do.
    is_needed: [bool; 2],
}

impl Trend {
    const ANY: Self = Self {
        change: Change::Any,
        folds: false,
        step: None,
        is_exact: false,
        bounds: Bounds::UNKNOWN,
        is_needed: [false; 2],
    };

    fn invariant(bounds: Bounds, folds: bool) -> Self {
        Self {
            change: Change::Invariant,
            folds,
            step: Some(0),
            is_exact: true,
            bounds,
            ..Self::ANY
        }
    }
}

/// What one trip takes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub instructions: u64,
    /// Without what is invariant, or linear and so mostly ends up in offsets.
    pub work: u64,
    /// The part of the work that folds away once the counters are constants.
    pub folding: u64,
    pub counted_branches: u64,
    pub indexes_slot: bool,
}

/// An access that every trip makes, a constant number of bytes after the last.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stream {
    pub access: Value,
    pub address: Value,
    step: i32,
}

impl Stream {
    /// Lets a copy of the access use the address of the copy this many trips before it. That one
    /// has been accessed, so its flags have held.
    pub fn redirect(&self, func: &mut Function, copy: Value, earlier: Value, trips: u64) {
        let mut access: Access = func[copy].immediate();
        access.offset += self.step * trips as i32;
        func[copy].bits = access.to_bits();
        let index = address_index(func[copy].opcode).unwrap_or(0);
        func.operands_mut(copy)[index] = earlier;
    }
}

#[derive(Debug, Default)]
pub(super) struct Body {
    /// Valid for the values of the loop that was analysed last.
    trends: Vec<Trend>,
    insts: Vec<Value>,
    streams: Vec<Stream>,
}

impl Body {
    pub fn streams(&self) -> &[Stream] {
        &self.streams
    }

    pub fn is_invariant(&self, inst: Value) -> bool {
        self.trends[inst.index()].change == Change::Invariant
    }

    #[inline]
    pub fn is_needed(&self, inst: Value, in_first_copy: bool) -> bool {
        self.trends[inst.index()].is_needed[usize::from(!in_first_copy)]
    }

    pub fn analyse(
        &mut self,
        func: &Function,
        graph: &Graph,
        shape: SimpleLoop,
        trips: u64,
    ) -> Size {
        self.trends.resize(func.value_count(), Trend::ANY);
        self.insts.clear();
        self.streams.clear();
        let mut size = Size::default();
        for &block in graph.loops.blocks(shape.id) {
            for &param in func.params(block) {
                let counter = || counter_trend(func, graph, shape, param);
                let counter = (block == shape.header).then(counter).flatten();
                self.trends[param.index()] = counter.unwrap_or(Trend::ANY);
            }
            let always_runs = graph.cfg.dominates(block, shape.latch.block);
            for inst in func.insts(block) {
                let of = |value: Value| self.trend(func, graph, shape, value);
                let (opcode, trend) = (func[inst].opcode, derive(func, inst, of));
                if opcode == Opcode::Brif && block != shape.latch.block {
                    let condition = of(func.operands(inst)[0]);
                    size.counted_branches += u64::from(condition.change == Change::Counted);
                    size.work += u64::from(!condition.folds);
                } else if trend.change > Change::Linear && opcode != Opcode::Brif {
                    size.work += u64::from(cost(func, inst));
                    size.folding += if trend.folds { cost(func, inst).into() } else { 0 };
                }
                size.indexes_slot |= func[inst].ty == Type::PTR_PRIVATE
                    && matches!(trend.change, Change::Linear | Change::Counted);
                let stream = stream(func, inst, trips, of).filter(|_| always_runs);
                self.streams.extend(stream);
                self.trends[inst.index()] = trend;
                self.insts.push(inst);
            }
        }
        self.find_needed(func, graph, shape);
        // The latch's test is not copied.
        let test = size.folding.min(1);
        let (work, folding) = (size.work - test, size.folding - test);
        Size { instructions: self.insts.len() as u64, work, folding, ..size }
    }

    #[inline]
    fn trend(&self, func: &Function, graph: &Graph, shape: SimpleLoop, value: Value) -> Trend {
        let ty = func[value].ty;
        match (func.block_of(value), func.constant(value)) {
            (_, Some(bits)) => Trend::invariant(Bounds::exactly(ty, bits), true),
            (Some(block), _) if graph.loops.contains(shape.id, block) => self.trends[value.index()],
            _ => Trend::invariant(Bounds::any(ty), false),
        }
    }

    fn find_needed(&mut self, func: &Function, graph: &Graph, shape: SimpleLoop) {
        let edges = graph.loops.blocks(shape.id).iter().flat_map(|&block| func.edges(block));
        for edge in edges.filter(|edge| graph.loops.contains(shape.id, edge.target)) {
            func.arguments(edge).iter().for_each(|x| self.trends[x.index()].is_needed = [true; 2]);
        }
        let (last, mut streams) =
            (func.last_inst(shape.latch.block), self.streams.iter().rev().peekable());
        for &inst in self.insts.iter().rev().filter(|&&inst| Some(inst) != last) {
            if !func[inst].opcode.is_pure() {
                self.trends[inst.index()].is_needed = [true; 2];
            }
            let [first, later] = self.trends[inst.index()].is_needed;
            let is_stream = streams.next_if(|stream| stream.access == inst).is_some();
            let redirected = address_index(func[inst].opcode).filter(|_| is_stream);
            for (index, operand) in func.operands(inst).iter().enumerate() {
                let needs = &mut self.trends[operand.index()].is_needed;
                *needs = [needs[0] || first, needs[1] || later && redirected != Some(index)];
            }
        }
    }
}

fn counter_trend(func: &Function, graph: &Graph, shape: SimpleLoop, param: Value) -> Option<Trend> {
    let ty = Some(func[param].ty).filter(|&ty| is_tracked(ty))?;
    let step = Some(distance(func, param, argument(func, shape.latch, param))?);
    let count = shape.count_by_constants(func, &graph.loops, param);
    let bounded = count.filter(|count| count.trips.is_some());
    let (is_exact, bounds) = (bounded.is_some(), bounded.map_or(Bounds::any(ty), |x| x.bounds));
    Some(Trend {
        change: Change::Linear,
        folds: count.is_some(),
        step,
        is_exact,
        bounds,
        ..Trend::ANY
    })
}

#[inline]
fn derive(func: &Function, inst: Value, of: impl Fn(Value) -> Trend) -> Trend {
    use Opcode::*;
    let (opcode, ty, operands) = (func[inst].opcode, func[inst].ty, func.operands(inst));
    if !opcode.is_pure() {
        return Trend::ANY;
    }
    let (mut change, mut folds) = (Change::Invariant, !operands.is_empty());
    for trend in operands.iter().map(|&operand| of(operand)) {
        (change, folds) = (change.max(trend.change), folds && trend.folds);
    }
    let plain = Trend { change, folds, bounds: Bounds::any(ty), ..Trend::ANY };
    match (change, opcode, operands) {
        (Change::Invariant, ..) => Trend::invariant(plain.bounds, folds),
        (Change::Counted | Change::Any, ..) => plain,
        (_, Bitcast, &[x]) if func[x].ty == ty => Trend { is_needed: [false; 2], ..of(x) },
        (_, Uextend | Sextend, &[x]) if is_tracked(ty) => {
            let is_signed = opcode == Sextend || func[inst].flags.contains(Flags::NON_NEGATIVE);
            match of(x) {
                x if x.is_exact && (is_signed || x.bounds.low >= 0) => {
                    Trend { bounds: Bounds::new(ty, 0, x.bounds.low, x.bounds.high), ..x }
                }
                _ => plain,
            }
        }
        (_, Iadd | Isub | PtrAdd | Imul | Ishl, &[x, y]) if is_tracked(ty) => {
            let factor = match (opcode, func.constant(y)) {
                (Imul, Some(bits)) => signed(ty, bits),
                (Ishl, Some(amount)) if amount < u64::from(ty.bits() - 1) => 1 << amount,
                (Imul | Ishl, _) => return Trend { change: Change::Counted, ..plain },
                _ => 1,
            };
            let (x, y) = (of(x), of(y));
            let step = x.step.zip(y.step).and_then(|(x, y)| match opcode {
                Isub => x.checked_sub(y),
                _ => x.checked_mul(factor)?.checked_add(y),
            });
            let (bounds, proven) = binary(opcode, ty, x.bounds, y.bounds);
            let holds = opcode != PtrAdd && func[inst].flags.with(proven).contains(Flags::NSW);
            Trend { step, is_exact: holds && x.is_exact && y.is_exact, bounds, ..plain }
        }
        _ => Trend { change: Change::Counted, ..plain },
    }
}

#[inline]
fn stream(func: &Function, inst: Value, trips: u64, of: impl Fn(Value) -> Trend) -> Option<Stream> {
    let address = func.operands(inst)[address_index(func[inst].opcode)?];
    // The hardware finds the space of a generic address before it adds the offset.
    let step = of(address).step.filter(|_| func[address].ty != Type::PTR_GENERIC)?;
    let step = i32::try_from(step).ok()?;
    // No row of copies is longer than the loop.
    let reach = step.checked_mul(trips.try_into().ok()?)?;
    func[inst].immediate::<Access>().offset.checked_add(reach)?;
    Some(Stream { access: inst, address, step })
}
