//! What the work-items of a sub-group (a wave) or of a workgroup do together.

use super::{Builtin, Call, Kind, element_bytes};
use crate::ir::{
    Access, AddressSpace, Combine, Flags, GlobalData, IntCC, Opcode, Ordering, Scope, Type, Value,
};
use crate::llvm::body::Local;
use crate::llvm::{Reader, unsupported};
use crate::{Error, Result};

/// The room that each wave has for a value that it shares, and the most waves in a workgroup.
const CELL_BYTES: u64 = 8;
const MOST_WAVES: u64 = 32;

pub fn find(name: &str, kind: Kind) -> Option<Builtin> {
    let (plain, new) = (Builtin::plain, Builtin::new);
    Some(match name {
        "sub_group_any" | "sub_group_non_uniform_any" | "wfany" => new(vote).with(IntCC::Ne),
        "sub_group_all" | "sub_group_non_uniform_all" | "wfall" => new(vote).with(IntCC::Eq),
        "sub_group_broadcast" | "sub_group_non_uniform_broadcast" | "wfbcast" => {
            plain(Opcode::ReadLane)
        }
        "sub_group_broadcast_first" => plain(Opcode::ReadFirstLane),
        "sub_group_shuffle" => new(shuffle).of(Opcode::Freeze),
        "sub_group_shuffle_xor" => new(shuffle).of(Opcode::Bxor),
        "sub_group_shuffle_up" => new(shuffle).of(Opcode::Isub),
        "sub_group_shuffle_down" | "readuplane" => new(shuffle).of(Opcode::Iadd),
        "sub_group_ballot" => new(ballot),
        "sub_group_elect" => new(|reader, call| {
            let (before, zero) = (reader.active_lanes_before(), reader.constant(Type::I32, 0));
            let is_first = reader.compare(IntCC::Eq, before, zero);
            reader.truth(is_first, call)
        }),
        "activelane" => new(|reader, _| Ok(reader.active_lanes_before().into())),
        "work_group_any" => new(vote_in_workgroup).with(Combine::Or),
        "work_group_all" => new(vote_in_workgroup).with(Combine::And),
        "work_group_broadcast" => new(broadcast_in_workgroup),
        "async_work_group_copy" | "async_work_group_strided_copy" => new(copy_together),
        "wait_group_events" => new(|reader, _| {
            reader.synchronise_workgroup();
            Ok(Local::Nothing)
        }),
        _ => {
            let (family, operation) = name.rsplit_once('_')?;
            let operation = match operation {
                "add" => kind.pick(Combine::Add, Combine::Add, Combine::Fadd),
                "mul" => kind.pick(Combine::Mul, Combine::Mul, Combine::Fmul),
                "min" => kind.pick(Combine::Smin, Combine::Umin, Combine::Fmin),
                "max" => kind.pick(Combine::Smax, Combine::Umax, Combine::Fmax),
                "and" => Combine::And,
                "or" => Combine::Or,
                "xor" => Combine::Xor,
                _ => return None,
            };
            new(match family {
                "sub_group_reduce" | "sub_group_non_uniform_reduce" | "wfred" => reduce_wave,
                "sub_group_scan_inclusive" | "sub_group_scan_exclusive" | "wfscan" => scan_wave,
                "work_group_reduce" | "wgred" => reduce_workgroup,
                "work_group_scan_inclusive" | "work_group_scan_exclusive" => scan_workgroup,
                _ => return None,
            })
            .with(operation)
        }
    })
}

impl Reader<'_> {
    /// The value that leaves any other unchanged.
    fn identity(&mut self, how: Combine, ty: Type) -> Value {
        match how {
            Combine::And | Combine::Umin => self.constant(ty, u64::MAX),
            Combine::Smin => self.constant(ty, ty.lane_mask() >> 1),
            Combine::Smax => self.constant(ty, !(ty.lane_mask() >> 1)),
            Combine::Mul => self.constant(ty, 1),
            Combine::Fmul => self.float_constant(ty, 1.0),
            Combine::Fmin => self.float_constant(ty, f64::INFINITY),
            Combine::Fmax => self.float_constant(ty, f64::NEG_INFINITY),
            _ => self.constant(ty, 0),
        }
    }

    fn combine(&mut self, how: Combine, x: Value, y: Value) -> Value {
        self.apply(how.opcode().expect("`find` gives only operations with an instruction"), [x, y])
    }

    fn wave_total(&mut self, how: Combine, x: Value) -> Value {
        let total = self.emit_with(Opcode::ReduceWave, how, self.type_of(x), &[x]);
        if self.type_of(x).is_float() {
            self.function[total].flags = Flags::REASSOCIATE;
        }
        total
    }

    /// `x` in the lane that is `distance` lower, or the identity if there is none.
    fn lower_neighbour(&mut self, how: Combine, x: Value, distance: u64) -> Result<Value> {
        let lane = self.emit(Opcode::LaneId, Type::I32, &[]);
        let distance = self.constant(Type::I32, distance);
        let (exists, source) =
            (self.compare(IntCC::Uge, lane, distance), self.apply(Opcode::Isub, [lane, distance]));
        let (value, nothing) =
            (self.shuffle_lanes(x, source)?, self.identity(how, self.type_of(x)));
        Ok(self.select(exists, value, nothing))
    }

    fn wave_prefix(&mut self, how: Combine, mut x: Value, inclusive: bool) -> Result<Value> {
        for distance in [1, 2, 4, 8, 16, 32] {
            if self.module.wave_size != Some(distance) {
                let earlier = self.lower_neighbour(how, x, distance.into())?;
                x = self.combine(how, earlier, x);
            }
        }
        if inclusive { Ok(x) } else { self.lower_neighbour(how, x, 1) }
    }

    fn synchronise_workgroup(&mut self) {
        self.fence_at(Ordering::Release, Scope::Workgroup);
        self.emit(Opcode::Barrier, Type::VOID, &[]);
        self.fence_at(Ordering::Acquire, Scope::Workgroup);
    }

    /// The address of the workgroup memory through which waves pass a value like `x`.
    fn cells(&mut self, x: Value) -> Result<Value> {
        if u64::from(self.type_of(x).bytes()) > CELL_BYTES {
            return Err(unsupported("a value of more than 64 bits"));
        }
        let global = *self.outline.cells.get_or_insert_with(|| {
            self.module.globals.push(GlobalData {
                name: "wavelift.cells".into(),
                space: AddressSpace::Workgroup,
                bytes: MOST_WAVES * CELL_BYTES,
                align: CELL_BYTES.ilog2() as u8,
                ..GlobalData::default()
            })
        });
        Ok(self.emit_with(Opcode::GlobalAddr, global, Type::PTR_WORKGROUP, &[]))
    }

    /// Combines `x` over the workgroup's first `waves` waves.
    fn total_of_waves(&mut self, how: Combine, x: Value, waves: Value) -> Result<Value> {
        let (ty, cells) = (self.type_of(x), self.cells(x)?);
        let (total, wave) = (self.wave_total(how, x), self.wave_id());
        let own = self.add_scaled(cells, wave, CELL_BYTES, Flags::NSW);
        self.emit_access(Opcode::Store, Access::of(ty), Type::VOID, &[total, own]);
        self.synchronise_workgroup();
        let range = [self.constant(Type::I32, 0), waves, self.constant(Type::I32, 1)];
        let nothing = self.identity(how, ty);
        let total = self.fold_range(range, nothing, |this, total, wave| {
            let cell = this.add_scaled(cells, wave, CELL_BYTES, Flags::NSW);
            let part = this.emit_access(Opcode::Load, Access::of(ty), ty, &[cell]);
            this.combine(how, total, part)
        });
        self.synchronise_workgroup();
        Ok(total)
    }
}

fn reduce_wave(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x] = call.exactly()?;
    Ok(reader.wave_total(call.immediate(), x).into())
}

fn scan_wave(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let how = call.immediate();
    Ok(match *call.arguments {
        [x] => reader.wave_prefix(how, x, reader.decoded(call).0.contains("inclusive"))?,
        [x, is_inclusive] => {
            let inclusive = reader.wave_prefix(how, x, true)?;
            let exclusive = reader.lower_neighbour(how, inclusive, 1)?;
            reader.select(is_inclusive, inclusive, exclusive)
        }
        _ => return Err(call.wrong_count()),
    }
    .into())
}

fn reduce_workgroup(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([x], waves) = (call.exactly()?, reader.wave_count());
    Ok(reader.total_of_waves(call.immediate(), x, waves)?.into())
}

fn scan_workgroup(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([x], how, wave) = (call.exactly()?, call.immediate(), reader.wave_id());
    let within = reader.wave_prefix(how, x, reader.decoded(call).0.contains("inclusive"))?;
    let before = reader.total_of_waves(how, x, wave)?;
    Ok(reader.combine(how, before, within).into())
}

fn vote_in_workgroup(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([x], waves) = (call.exactly()?, reader.wave_count());
    let vote = reader.apply_constant(Opcode::Umin, x, 1);
    Ok(reader.total_of_waves(call.immediate(), vote, waves)?.into())
}

fn broadcast_in_workgroup(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, ref position @ ..] = *call.arguments else { return Err(call.wrong_count()) };
    let (ty, cell) = (reader.type_of(x), reader.cells(x)?);
    let mut is_source = reader.constant(Type::I1, 1);
    for (index, &axis) in crate::ir::Axis::ALL.iter().enumerate() {
        let wanted = position.get(index).copied().unwrap_or(reader.constant(Type::I64, 0));
        let own = reader.grid_fact(Opcode::WorkitemId, axis);
        let is_there = reader.compare(IntCC::Eq, own, wanted);
        is_source = reader.apply(Opcode::Band, [is_source, is_there]);
    }
    reader.only_if(is_source, None, |reader| {
        reader.emit_access(Opcode::Store, Access::of(ty), Type::VOID, &[x, cell])
    });
    reader.synchronise_workgroup();
    let value = reader.emit_access(Opcode::Load, Access::of(ty), ty, &[cell]);
    reader.synchronise_workgroup();
    Ok(value.into())
}

/// The work-items copy the elements in turns. A stride applies to the side in global memory.
fn copy_together(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [to, from, count, ref stride @ .., event] = *call.arguments else {
        return Err(call.wrong_count());
    };
    let bytes = element_bytes(reader.cursor.str(call.name));
    let bytes = bytes.ok_or_else(|| Error::new("its name gives no type of element"))?;
    let access = Access { align: bytes.ilog2() as u8, ..Access::default() };
    let range = [reader.local_linear_id(), count, reader.local_count()];
    reader.fold_range(range, event, |reader, event, index| {
        let [to, from] = [to, from].map(|base| {
            let index = match *stride {
                [stride] if reader.type_of(base) != Type::PTR_WORKGROUP => {
                    reader.apply(Opcode::Imul, [index, stride])
                }
                _ => index,
            };
            reader.add_scaled(base, index, bytes, Flags::NSW)
        });
        let operands = [to, from, reader.constant(Type::I32, bytes)];
        reader.emit_access(Opcode::Memcpy, access, Type::VOID, &operands);
        event
    });
    Ok(event.into())
}

/// The builtin's opcode gives the source from this lane and the second argument.
fn shuffle(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, mut source] = call.exactly()?;
    if call.builtin.opcode != Opcode::Freeze {
        let lane = reader.emit(Opcode::LaneId, Type::I32, &[]);
        source = reader.apply(call.builtin.opcode, [lane, source]);
    }
    Ok(reader.shuffle_lanes(x, source)?.into())
}

fn ballot(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([x], zero) = (call.exactly()?, reader.constant(Type::I32, 0));
    let holds = reader.compare(IntCC::Ne, x, zero);
    let halves = [reader.emit(Opcode::Ballot, Type::I64, &[holds]), reader.constant(Type::I64, 0)];
    let bits = reader.vector(Type::I64X2, &halves);
    Ok(reader.bitcast(bits, Type::I32X4).into())
}

/// Any lane has a value other than zero (`ne`), or no lane has zero (`eq`).
fn vote(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x] = call.exactly()?;
    let (zero, nobody) = (reader.constant(reader.type_of(x), 0), reader.constant(Type::I64, 0));
    let holds = reader.compare(call.immediate(), x, zero);
    let lanes = reader.emit(Opcode::Ballot, Type::I64, &[holds]);
    let outcome = reader.compare(call.immediate(), lanes, nobody);
    reader.truth(outcome, call)
}
