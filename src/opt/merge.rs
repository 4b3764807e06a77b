//! Merges loads, and stores, that touch adjacent bytes within a block.
//!
//! Loads move up to the first of them and stores down to the last. For that, the accesses to each
//! object are divided into epochs: an epoch holds either only loads, or accesses through only one
//! address, whose offsets tell exactly which of them overlap.

use smallvec::SmallVec;

use super::alias::{Place, may_write};
use super::edit::{
    Values, extract, insert, join, push_argument, retain_params, rewrite, split, terminator,
};
use super::facts::Facts;
use super::loops::induction::argument;
use crate::ir::cfg::Cfg;
use crate::ir::{Access, AddressSpace, Edge, Function, Immediate, Opcode, Traits, Type, Value};
use crate::target::{Generation, Target};

/// The widest vector access.
const VECTOR_BYTES: i64 = 16;
/// The widest scalar load.
const SCALAR_BYTES: i64 = 64;
/// A block with more parameters is not searched.
const MOST_PARAMS: usize = 128;

#[derive(Clone, Copy, Debug)]
struct Member {
    inst: Value,
    place: Place,
    is_store: bool,
    /// 0 for memory that never changes.
    epoch: u32,
    position: u32,
}

/// The current epoch of one object.
#[derive(Clone, Copy, Debug)]
struct Epoch {
    space: AddressSpace,
    object: u8,
    number: u32,
    /// The address of all of its accesses, if they have only one.
    address: Option<Value>,
    has_store: bool,
}

#[derive(Debug, Default)]
pub(super) struct Merger {
    members: Vec<Member>,
    epochs: Vec<Epoch>,
    last_epoch: u32,
}

/// A load that has become part of a wider one.
#[derive(Clone, Copy, Debug)]
struct Part {
    inst: Value,
    first_lane: u32,
}

impl Merger {
    /// Returns whether it may have left dead code.
    pub fn run(&mut self, func: &mut Function, cfg: &Cfg, facts: &Facts, target: &Target) -> bool {
        let mut merged = false;
        self.last_epoch = 0;
        for &block in cfg.order() {
            self.members.clear();
            self.epochs.clear();
            for inst in func
                .insts(block)
                .filter(|&inst| func[inst].opcode.is(Traits::READS.with(Traits::WRITES)))
            {
                self.classify(func, facts, inst);
            }
            self.members.sort_unstable_by_key(|Member { epoch, place, .. }| {
                (u64::from(*epoch) << 32 | u64::from(place.address.as_u32()), place.offset)
            });
            let same =
                |x: &Member, y: &Member| (x.epoch, x.place.address) == (y.epoch, y.place.address);
            for group in self.members.chunk_by_mut(same).filter(|group| group.len() > 1) {
                if group.iter().any(|member| member.is_store) {
                    if has_conflict(group) {
                        continue;
                    }
                    group.sort_unstable_by_key(|member| (member.is_store, member.place.offset));
                }
                let mut rest = &group[..];
                while rest.len() > 1 {
                    let count = longest_run(func, facts, target, rest);
                    if count > 1 {
                        merged |= merge(func, cfg, &rest[..count]);
                    }
                    rest = &rest[count..];
                }
            }
        }
        merged
    }

    fn classify(&mut self, func: &Function, facts: &Facts, inst: Value) {
        let Some(place) =
            Place::of(func, facts, inst).filter(|place| place.space != AddressSpace::Generic)
        else {
            // A buffer or an image is never in workgroup or private memory.
            let only_global = !may_write(func, inst) && func[inst].opcode != Opcode::Load;
            self.epochs.retain(|epoch| only_global && epoch.space != AddressSpace::Global);
            return;
        };
        let is_store = func[inst].opcode == Opcode::Store;
        let fixed = !is_store
            && (place.space == AddressSpace::Constant
                || func[inst].immediate::<Access>().invariant);
        let epoch = if fixed { 0 } else { self.epoch_for(&place, is_store) };
        self.members.push(Member {
            inst,
            place,
            is_store,
            epoch,
            position: self.members.len() as u32,
        });
    }

    fn epoch_for(&mut self, place: &Place, is_store: bool) -> u32 {
        let Place { space, object, address, .. } = *place;
        self.epochs.retain(|epoch| {
            let may_overlap = epoch.space == space
                && (epoch.object == object || epoch.object == 0 || object == 0);
            !may_overlap || epoch.address == Some(address) || !(is_store || epoch.has_store)
        });
        // A load that does not end an epoch of loads still keeps it from taking a store.
        let overlapping = self
            .epochs
            .iter_mut()
            .filter(|epoch| epoch.space == space && (epoch.object == 0 || object == 0));
        overlapping
            .for_each(|epoch| epoch.address = epoch.address.filter(|&other| other == address));
        if let Some(epoch) =
            self.epochs.iter_mut().find(|epoch| (epoch.space, epoch.object) == (space, object))
        {
            epoch.address = epoch.address.filter(|&other| other == address);
            epoch.has_store |= is_store;
            return epoch.number;
        }
        self.last_epoch += 1;
        self.epochs.push(Epoch {
            space,
            object,
            number: self.last_epoch,
            address: Some(address),
            has_store: is_store,
        });
        self.last_epoch
    }
}

/// Whether an access overlaps an earlier store, in a group that is sorted by offset.
fn has_conflict(group: &[Member]) -> bool {
    group.iter().enumerate().any(|(index, x)| {
        let overlapping = group[index + 1..].iter().take_while(|y| y.place.offset < x.place.end());
        // So many accesses to one place are not worth the search.
        overlapping.enumerate().any(|(count, y)| {
            count > 16 || if x.position < y.position { x.is_store } else { y.is_store }
        })
    })
}

fn data_type(func: &Function, member: &Member) -> Type {
    func[if member.is_store { func.operands(member.inst)[0] } else { member.inst }].ty
}

/// How many of the first members can become one access.
fn longest_run(func: &Function, facts: &Facts, target: &Target, members: &[Member]) -> usize {
    let (first, access) = (&members[0], func[members[0].inst].immediate::<Access>());
    let space = first.place.space;
    let read_only = first.epoch == 0 || access.unclobbered;
    let is_scalar = read_only && !facts.of(first.place.address).varies;
    let widest = if is_scalar && access.align >= 2 { SCALAR_BYTES } else { VECTOR_BYTES };
    let any_alignment =
        space == AddressSpace::Global && !is_scalar && target.generation() >= Generation::Gfx9;
    let hints = |member: &Member| {
        let access: Access = func[member.inst].immediate();
        (member.is_store, access.nontemporal, access.unclobbered)
    };
    let (mut end, mut count) = (first.place.offset, 1);
    for (index, member) in members.iter().enumerate() {
        let bytes = member.place.end() - first.place.offset;
        let whole_bytes = matches!(data_type(func, member).lane_bits(), 8 | 16 | 32 | 64);
        if member.place.offset != end
            || bytes > widest
            || hints(member) != hints(first)
            || !whole_bytes
        {
            break;
        }
        end = member.place.end();
        let exists =
            bytes == 2 || bytes % 4 == 0 && (bytes <= VECTOR_BYTES || bytes.count_ones() == 1);
        if exists && (any_alignment || 1 << access.align >= bytes.min(4)) {
            count = index + 1;
        }
    }
    count
}

/// Returns whether it may have left dead code.
fn merge(func: &mut Function, cfg: &Cfg, run: &[Member]) -> bool {
    let first = run[0];
    let mut lane = data_type(func, &first).lane();
    if run.iter().any(|member| data_type(func, member).lane() != lane) {
        let sizes = run.iter().fold(4, |sizes, member| sizes | member.place.bytes);
        lane = Type::int(8 << sizes.trailing_zeros()).unwrap_or(Type::I8);
    }
    let bits = func[first.inst].immediate::<Access>().to_bits();
    if first.is_store {
        let last = run
            .iter()
            .max_by_key(|member| member.position)
            .map_or(first.inst, |member| member.inst);
        let mut lanes = Values::new();
        for member in run {
            lanes.extend(split(func, last, func.operands(member.inst)[0], lane));
        }
        let value = join(func, last, &lanes);
        func.set_operands(last, &[value, first.place.address]);
        func[last].bits = bits;
        run.iter().filter(|member| member.inst != last).for_each(|member| func.remove(member.inst));
        return true;
    }
    let earliest =
        run.iter().min_by_key(|member| member.position).map_or(first.inst, |member| member.inst);
    let count = run.iter().map(|member| member.place.bytes).sum::<u32>() / lane.bytes();
    let wide = insert(
        func,
        earliest,
        Opcode::Load,
        lane.by(count).unwrap_or(lane),
        &[first.place.address],
    );
    func[wide].bits = bits;
    let parts = run.iter().map(|member| Part {
        inst: member.inst,
        first_lane: (member.place.offset - first.place.offset) as u32 / lane.bytes(),
    });
    parts.clone().for_each(|part| make_part(func, part.inst, wide, part));
    pass_whole(func, cfg, wide, parts).is_some()
}

/// Turns an instruction into its lanes of `wide`, by new instructions before `next`.
fn make_part(func: &mut Function, next: Value, wide: Value, Part { inst, first_lane }: Part) {
    let (ty, lane) = (func[inst].ty, func[wide].ty.lane());
    if ty == lane {
        let index = func.make_constant(Type::I32, first_lane.into());
        return rewrite(func, inst, Opcode::ExtractLane, &[wide, index]);
    }
    let indices = first_lane..first_lane + ty.bytes() / lane.bytes();
    let lanes: Values = indices.map(|index| extract(func, next, wide, index)).collect();
    if ty.lane() == lane {
        rewrite(func, inst, Opcode::Vector, &lanes);
    } else {
        let value = join(func, next, &lanes);
        rewrite(func, inst, Opcode::Bitcast, &[value]);
    }
}

/// Where the parts of a guarded load are arguments, passes it on whole. To copy the parts, the wave
/// would have to wait for the load.
fn pass_whole(
    func: &mut Function,
    cfg: &Cfg,
    wide: Value,
    parts: impl Iterator<Item = Part>,
) -> Option<()> {
    let (arm, ty) = (func.block_of(wide)?, func[wide].ty);
    let &[Edge { target, .. }] = func.edges(arm) else { return None };
    let &[skipping, loading] = cfg.predecessors(target) else { return None };
    let is_guarded = loading.block == arm && cfg.immediate_dominator(arm) == Some(skipping.block);
    (is_guarded && skipping.block != target && func.params(target).len() <= MOST_PARAMS)
        .then_some(())?;
    let param_of = |inst| func.params(target).iter().find(|&&x| argument(func, loading, x) == inst);
    let params: SmallVec<[Part; 8]> = parts
        .map(|part| Some(Part { inst: *param_of(part.inst)?, ..part }))
        .collect::<Option<_>>()?;
    let (branch, mut lanes) = (terminator(func, skipping.block), Values::new());
    for part in &params {
        lanes.extend(split(func, branch, argument(func, skipping, part.inst), ty.lane()));
    }
    let otherwise = join(func, branch, &lanes);
    retain_params(func, cfg, target, |param| params.iter().all(|part| part.inst != param));
    let whole = func.append_param(target, ty);
    push_argument(func, skipping.block, skipping.edge as usize, otherwise);
    push_argument(func, arm, 0, wide);
    let next = func.first_inst(target)?;
    for part in params {
        make_part(func, next, whole, part);
        func.insert_before(next, part.inst);
    }
    Some(())
}
