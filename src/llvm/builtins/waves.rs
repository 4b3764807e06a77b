//! The `llvm.amdgcn` intrinsics that work across the lanes of a wave.

use super::{Builtin, Call, generic};
use crate::ir::{Access, Combine, FloatCC, IntCC, LaneMove, Opcode, Ordering, Scope, Type, Value};
use crate::llvm::body::Local;
use crate::llvm::{Reader, Values, unsupported};
use crate::{Error, Result};

pub fn find(name: &str) -> Option<Builtin> {
    let (plain, new) = (Builtin::plain, Builtin::new);
    if let Some(operation) = name.strip_prefix("wave.reduce.") {
        let operation = match operation {
            "min" => Combine::Smin,
            "max" => Combine::Smax,
            "sub" => Combine::Sub,
            "fsub" => Combine::Fsub,
            other => generic::reduction(other)?,
        };
        return Some(new(reduce_wave).with(operation));
    }
    Some(match name {
        "ballot" => plain(Opcode::Ballot),
        "inverse.ballot" => plain(Opcode::InverseBallot),
        "icmp" | "fcmp" => new(compare_lanes),
        "mbcnt.lo" => plain(Opcode::CountLanesLow),
        "mbcnt.hi" => plain(Opcode::CountLanesHigh),
        "readfirstlane" => plain(Opcode::ReadFirstLane),
        "readlane" => plain(Opcode::ReadLane),
        "writelane" => plain(Opcode::WriteLane),
        "ds.bpermute" => plain(Opcode::PullLane),
        "ds.permute" => plain(Opcode::PushLane),
        "permlane64" => plain(Opcode::Permlane64),
        "ds.swizzle" => new(with_pattern).of(Opcode::Swizzle).with(16u32),
        "mov.dpp8" => new(with_pattern).of(Opcode::Dpp8).with(24u32),
        "mov.dpp" | "update.dpp" => new(dpp),
        "permlane16" => new(permlane16).with(false),
        "permlanex16" => new(permlane16).with(true),
        "permlane16.var" => new(permute_by_lane).with(0u32),
        "permlanex16.var" => new(permute_by_lane).with(16u32),
        "permlane16.swap" => new(swap_groups).with(16u32),
        "permlane32.swap" => new(swap_groups).with(32u32),
        "wave.shuffle" => new(|reader, call| {
            let [x, source] = call.exactly()?;
            Ok(reader.shuffle_lanes(x, source)?.into())
        }),
        "ds.append" => new(count_active_lanes).with(Combine::Add),
        "ds.consume" => new(count_active_lanes).with(Combine::Sub),
        _ => return None,
    })
}

fn reduce_wave(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([x, _strategy], ty) = (call.exactly()?, call.ty()?);
    let (how, negation) = match call.immediate() {
        Combine::Sub => (Combine::Add, Some(Opcode::Isub)),
        Combine::Fsub => (Combine::Fadd, Some(Opcode::Fsub)),
        how => (how, None),
    };
    let (total, zero) =
        (reader.emit_with(Opcode::ReduceWave, how, ty, &[x]), reader.constant(ty, 0));
    Ok(negation.map_or(total, |subtract| reader.apply(subtract, [zero, total])).into())
}

/// A ballot of a comparison, whose condition is numbered as inside LLVM.
fn compare_lanes(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    use {FloatCC as F, IntCC as I};
    const INTEGER: [I; 10] =
        [I::Eq, I::Ne, I::Ugt, I::Uge, I::Ult, I::Ule, I::Sgt, I::Sge, I::Slt, I::Sle];
    const FLOAT: [F; 14] = [
        F::Oeq,
        F::Ogt,
        F::Oge,
        F::Olt,
        F::Ole,
        F::One,
        F::Ord,
        F::Uno,
        F::Ueq,
        F::Ugt,
        F::Uge,
        F::Ult,
        F::Ule,
        F::Une,
    ];
    let [x, y, condition] = call.exactly()?;
    let holds = match reader.setting(condition, 32)? as usize {
        number @ (0 | 15) => reader.constant(Type::I1, number as u64),
        number @ 1..=14 => reader.compare_floats(FLOAT[number - 1], x, y),
        number @ 32..=41 => reader.compare(INTEGER[number - 32], x, y),
        number => return Err(Error::new(format!("no condition has the number {number}"))),
    };
    Ok(reader.emit(Opcode::Ballot, call.ty()?, &[holds]).into())
}

fn with_pattern(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, pattern] = call.exactly()?;
    let pattern = reader.setting(pattern, call.immediate())?;
    Ok(reader.emit_with(call.builtin.opcode, pattern, call.ty()?, &[x]).into())
}

fn dpp(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let (old, x, settings) = match *call.arguments {
        [old, x, a, b, c, d] => (old, x, [a, b, c, d]),
        [x, a, b, c, d] => (x, x, [a, b, c, d]),
        _ => return Err(call.wrong_count()),
    };
    let lane_move = LaneMove {
        control: reader.setting(settings[0], 9)?,
        row_mask: reader.setting(settings[1], 4)? as u8,
        bank_mask: reader.setting(settings[2], 4)? as u8,
        bound_ctrl: reader.switch_setting(settings[3])?,
        ..LaneMove::default()
    };
    Ok(reader.emit_with(Opcode::Dpp, lane_move, call.ty()?, &[old, x]).into())
}

fn permlane16(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [old, x, low, high, fetch_inactive, bound_ctrl] = call.exactly()?;
    let lane_move = LaneMove {
        fetch_inactive: reader.switch_setting(fetch_inactive)?,
        bound_ctrl: reader.switch_setting(bound_ctrl)?,
        cross: call.immediate(),
        ..LaneMove::default()
    };
    Ok(reader.emit_with(Opcode::Permlane16, lane_move, call.ty()?, &[old, x, low, high]).into())
}

fn permute_by_lane(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [old, x, selector, fetch_inactive, bound_ctrl] = call.exactly()?;
    if reader.switch_setting(fetch_inactive)? {
        return Err(unsupported("reading inactive lanes"));
    }
    let lane = reader.emit(Opcode::LaneId, Type::I32, &[]);
    let row = reader.apply_constant(Opcode::Band, lane, !15);
    let row = reader.apply_constant(Opcode::Bxor, row, call.immediate());
    let column = reader.apply_constant(Opcode::Band, selector, 15);
    let source = reader.apply(Opcode::Bor, [row, column]);
    let value = reader.shuffle_lanes(x, source)?;
    let (active, position) =
        (reader.active_lanes(), reader.resize(source, Type::I64, Opcode::Uextend));
    let from_source = reader.apply(Opcode::Ushr, [active, position]);
    let is_active = reader.resize(from_source, Type::I1, Opcode::Uextend);
    let otherwise =
        if reader.switch_setting(bound_ctrl)? { reader.constant(Type::I32, 0) } else { old };
    Ok(reader.select(is_active, value, otherwise).into())
}

/// Exchanges the odd groups of lanes of the first value with the even groups of the second.
fn swap_groups(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [first, second, _fetch_inactive, _bound_ctrl] = call.exactly()?;
    let lane = reader.emit(Opcode::LaneId, Type::I32, &[]);
    let partner = reader.apply_constant(Opcode::Bxor, lane, call.immediate());
    let is_odd = reader.compare(IntCC::Ult, partner, lane);
    let sent = reader.select(is_odd, first, second);
    let received = reader.shuffle_lanes(sent, partner)?;
    let results = [reader.select(is_odd, received, first), reader.select(is_odd, second, received)];
    reader.aggregate(&results)
}

/// Changes a counter by the number of active lanes, and gives every lane its old value.
fn count_active_lanes(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([address, _volatile], active) = (call.exactly()?, reader.active_lanes());
    let count = reader.apply(Opcode::Popcnt, [active]);
    let count = reader.resize(count, Type::I32, Opcode::Uextend);
    let (before, zero) = (reader.active_lanes_before(), reader.constant(Type::I32, 0));
    let is_first = reader.compare(IntCC::Eq, before, zero);
    let (op, order, scope) = (call.immediate(), Ordering::Relaxed, Scope::Workgroup);
    let access = Access { op, order, scope, ..Access::of(Type::I32) };
    let old = reader.only_if(is_first, Some(zero), |reader| {
        reader.emit_access(Opcode::AtomicRmw, access, Type::I32, &[count, address])
    });
    Ok(reader.apply(Opcode::ReadFirstLane, [old.unwrap_or(zero)]).into())
}

impl Reader<'_> {
    fn active_lanes(&mut self) -> Value {
        let yes = self.constant(Type::I1, 1);
        self.emit(Opcode::Ballot, Type::I64, &[yes])
    }

    pub(super) fn active_lanes_before(&mut self) -> Value {
        let (active, zero) = (self.active_lanes(), self.constant(Type::I32, 0));
        let halves = self.bitcast(active, Type::I32X2);
        let (low, high) = (self.lane(halves, 0), self.lane(halves, 1));
        let count = self.apply(Opcode::CountLanesLow, [low, zero]);
        self.apply(Opcode::CountLanesHigh, [high, count])
    }

    /// `shuffle_lane` for a value of any type.
    pub(super) fn shuffle_lanes(&mut self, x: Value, source: Value) -> Result<Value> {
        let ty = self.type_of(x);
        let Some(bits) = Type::int(ty.bits()) else { return Err(unsupported("this type")) };
        let count = ty.bits().div_ceil(32);
        let (Some(padded), Some(words)) = (Type::int(32 * count), Type::I32.by(count)) else {
            return Err(unsupported("this type"));
        };
        let x = self.bitcast(x, bits);
        let x = self.resize(x, padded, Opcode::Uextend);
        let x = self.bitcast(x, words);
        let moved: Values = (0..count)
            .map(|index| {
                let word = self.lane(x, index);
                self.apply(Opcode::ShuffleLane, [word, source])
            })
            .collect();
        let x = self.vector(words, &moved);
        let x = self.bitcast(x, padded);
        let x = self.resize(x, bits, Opcode::Uextend);
        Ok(self.bitcast(x, ty))
    }
}
