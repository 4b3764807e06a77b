//! The order that memory accesses must keep.

use super::graph::{Graph, NONE};
use crate::isa::{Alias, Field, Flags, Format, Immediate, Inst, Op};
use crate::machine::code::wait;

/// A write that has more than this many accesses to compare itself with follows them all.
const WINDOW: usize = 48;

const GLOBAL: u8 = 1;
const LDS: u8 = 2;
const SCRATCH: u8 = 4;

/// The memory that an access may touch.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Region {
    spaces: u8,
    alias: Alias,
}

impl Region {
    fn meets(self, other: Self) -> bool {
        let either_is_unknown = self.alias == Alias::UNKNOWN || other.alias == Alias::UNKNOWN;
        self.spaces & other.spaces != 0 && (either_is_unknown || self.alias == other.alias)
    }
}

#[derive(Clone, Copy)]
struct Access {
    node: u32,
    region: Region,
    format: Format,
    /// The registers that form its address, and its bytes from there, if those are known.
    place: Option<([[u32; 2]; 3], i64, i64)>,
}

impl Access {
    fn of(graph: &Graph, node: u32, inst: &Inst) -> Self {
        let row = inst.op.row();
        let moves_lds = row.format.is_vmem()
            && row.format != Format::Mimg
            && (inst.get(Field::LDS) != 0 || row.flags.intersects(Flags::TO_LDS | Flags::FROM_LDS));
        let (spaces, addresses) = match row.format {
            _ if moves_lds => (GLOBAL | LDS | SCRATCH, 0),
            Format::Ds if row.immediate == Immediate::Offset => (LDS, 1),
            Format::Ds => (LDS, 0),
            Format::Flat => (GLOBAL | LDS | SCRATCH, 2),
            Format::Scratch => (SCRATCH, 2),
            Format::Global | Format::Smem => (GLOBAL, 2),
            Format::Mubuf if !row.flags.contains(Flags::FORMATTED) => (GLOBAL | SCRATCH, 3),
            _ => (GLOBAL, 0),
        };
        let sources = inst.sources();
        let is_plain = addresses != 0 && sources.len() >= addresses && inst.get(Field::IDXEN) == 0;
        let place = is_plain.then(|| {
            let mut base = [[0; 2]; 3];
            (0..addresses).for_each(|index| base[index] = graph.identity(sources[index]));
            let data = inst.results().iter().chain(&sources[addresses..]);
            let bytes = 4 * i64::from(data.map(|operand| operand.dwords).max().unwrap_or(u8::MAX));
            (base, inst.imm.into(), i64::from(inst.imm) + bytes)
        });
        let alias = if moves_lds { Alias::UNKNOWN } else { inst.alias };
        Self { node, region: Region { spaces, alias }, format: row.format, place }
    }

    /// The bits of a `PWait` that may wait for it.
    fn counters(&self) -> i32 {
        match self.format {
            Format::Ds => wait::LDS,
            Format::Smem => wait::SCALAR_LOADS,
            _ => wait::VMEM_LOADS | wait::VMEM_STORES,
        }
    }

    #[inline]
    fn may_overlap(&self, other: &Self) -> bool {
        match (&self.place, &other.place) {
            (Some(a), Some(b)) if self.format == other.format && a.0 == b.0 => {
                a.1 < b.2 && b.1 < a.2
            }
            _ => true,
        }
    }
}

/// The accesses to one region that later ones may have to follow.
#[derive(Default)]
struct Group {
    region: Region,
    loads: Vec<Access>,
    writes: Vec<Access>,
    /// The node that stands for all accesses before those.
    floor: u32,
}

impl Group {
    /// Puts a node after all of the group, and in its stead.
    fn close(&mut self, graph: &mut Graph, node: u32, counters: i32) {
        graph.order(std::mem::replace(&mut self.floor, node), node, 0);
        for earlier in self.loads.drain(..).chain(self.writes.drain(..)) {
            let waits = counters & earlier.counters() != 0;
            let latency = if waits { graph.nodes[earlier.node as usize].timing.latency } else { 0 };
            graph.order(earlier.node, node, latency.into());
        }
    }
}

/// The accesses of a block so far.
#[derive(Default)]
pub struct Accesses {
    groups: Vec<Group>,
    /// How many groups are in use; the rest are empty, and kept for their memory.
    used: usize,
    fence: u32,
}

impl Accesses {
    pub fn clear(&mut self) {
        for group in &mut self.groups[..self.used] {
            group.loads.clear();
            group.writes.clear();
        }
        (self.used, self.fence) = (0, NONE);
    }

    /// Whether an instruction keeps accesses on their side of it, and lets arithmetic pass.
    #[inline]
    pub fn is_fence(inst: &Inst) -> bool {
        matches!(inst.op, Op::PWait | Op::SBarrier | Op::SBarrierSignal | Op::SBarrierWait)
            || inst.alias == Alias::ORDERED
            || inst.op.format().is_vmem() && inst.op.has(Flags::SIDE_EFFECTS)
    }

    #[inline]
    pub fn concerns(inst: &Inst) -> bool {
        let touches = Flags::LOAD | Flags::STORE | Flags::ATOMIC;
        inst.op.has(touches) && inst.alias != Alias::INVARIANT || Self::is_fence(inst)
    }

    pub fn add(&mut self, graph: &mut Graph, node: u32, inst: &Inst) {
        graph.order(self.fence, node, 0);
        if Self::is_fence(inst) {
            let counters = if inst.op == Op::PWait { inst.imm } else { 0 };
            self.groups[..self.used]
                .iter_mut()
                .for_each(|group| group.close(graph, node, counters));
            (self.used, self.fence) = (0, node);
            return;
        }
        let access = Access::of(graph, node, inst);
        let is_load =
            inst.op.has(Flags::LOAD) && inst.results().first().is_some_and(|at| !at.is_none());
        let groups = &mut self.groups[..self.used];
        for group in groups.iter_mut().filter(|group| group.region.meets(access.region)) {
            if !is_load && group.loads.len() + group.writes.len() > WINDOW {
                group.close(graph, node, 0);
            }
            graph.order(group.floor, node, 0);
            let loads = if is_load { &[] } else { &group.loads[..] };
            for earlier in group.writes.iter().chain(loads).filter(|at| at.may_overlap(&access)) {
                graph.order(earlier.node, node, 0);
            }
        }
        let own =
            groups.iter().position(|group| group.region == access.region).unwrap_or(self.used);
        if own == self.used {
            self.used += 1;
            self.groups.resize_with(self.used.max(self.groups.len()), Group::default);
            (self.groups[own].region, self.groups[own].floor) = (access.region, NONE);
        }
        let group = &mut self.groups[own];
        if is_load { &mut group.loads } else { &mut group.writes }.push(access);
    }
}
