//! The memory model: the waits, cache operations and cache bits that orderings and scopes need.
//!
//! The sequences are those of LLVM's AMDGPU guide, for workgroups that stay on one compute unit.

use super::super::Context;
use crate::ir::{Access, AddressSpace, Ordering, Scope};
use crate::isa::{Alias, Field, Format, Inst, Op, Operand};
use crate::machine::code::wait;
use crate::target::{Features, Generation};

// The bits of `Field::CACHE`.
const GLC: u32 = 1;
const SLC: u32 = 2;
const DLC: u32 = 4;
const SC0: u32 = 1;
const SC1: u32 = 16;
const NON_TEMPORAL_HINT: u32 = 1;
const SCOPE_DEVICE: u32 = 2 << 3;
const SCOPE_SYSTEM: u32 = 3 << 3;

const VMEM: i32 = wait::VMEM_LOADS | wait::VMEM_STORES;

/// What an access does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Load,
    Store,
    /// Reads and writes at once, and may return what it read.
    Update {
        returns: bool,
    },
}

/// What an ordered access or a fence must put in order.
#[derive(Clone, Copy)]
struct Reach {
    scope: Scope,
    global: bool,
    /// Workgroup memory is in order with itself, so it needs a wait only against global memory.
    across_spaces: bool,
}

impl Reach {
    fn of(access: Access, space: AddressSpace) -> Self {
        let is_lds = space == AddressSpace::Workgroup;
        let scope = match access.scope {
            _ if space == AddressSpace::Private => Scope::Thread,
            Scope::System | Scope::Agent if is_lds => Scope::Workgroup,
            scope => scope,
        };
        Self { scope, global: !is_lds || !access.one_space, across_spaces: !access.one_space }
    }

    fn leaves_workgroup(self) -> bool {
        matches!(self.scope, Scope::System | Scope::Agent)
    }

    fn leaves_wave(self) -> bool {
        self.leaves_workgroup() || self.scope == Scope::Workgroup
    }
}

pub(super) fn alias_of(access: Access, space: AddressSpace) -> Alias {
    if !is_plain(access) {
        Alias::ORDERED
    } else if access.invariant || space == AddressSpace::Constant {
        Alias::INVARIANT
    } else {
        Alias(access.object)
    }
}

pub(super) fn is_plain(access: Access) -> bool {
    !access.volatile && access.order == Ordering::Plain
}

fn releases(order: Ordering) -> bool {
    matches!(order, Ordering::Release | Ordering::AcqRel | Ordering::SeqCst)
}

fn acquires(order: Ordering) -> bool {
    matches!(order, Ordering::Acquire | Ordering::AcqRel | Ordering::SeqCst)
}

impl Context<'_> {
    pub(in crate::lower) fn lower_fence(&mut self, access: Access) {
        let reach = Reach::of(access, AddressSpace::Generic);
        if releases(access.order) {
            self.write_back(reach);
        }
        self.wait_for(self.counters(reach, releases(access.order)));
        if acquires(access.order) {
            self.invalidate(reach);
        }
    }

    #[inline]
    pub(super) fn before_access(&mut self, access: Access, space: AddressSpace, role: Role) {
        if releases(access.order) {
            let reach = Reach::of(access, space);
            if role != Role::Load {
                self.write_back(reach);
            }
            self.wait_for(self.counters(reach, true));
        } else if access.volatile
            && access.order == Ordering::Plain
            && role == Role::Store
            && self.target.has(Features::CACHE_SCOPES)
        {
            // A plain store at system scope may otherwise overtake earlier accesses.
            let is_vmem = space != AddressSpace::Workgroup;
            self.wait_for(if is_vmem { VMEM | wait::SCALAR_LOADS } else { 0 });
        }
    }

    #[inline]
    pub(super) fn after_access(&mut self, access: Access, space: AddressSpace, role: Role) {
        if is_plain(access) {
            return;
        }
        let own = match (space, role) {
            (AddressSpace::Workgroup, _) => 0,
            (_, Role::Load | Role::Update { returns: true }) => wait::VMEM_LOADS,
            _ => wait::VMEM_STORES,
        };
        if acquires(access.order) && role != Role::Store {
            let reach = Reach::of(access, space);
            let may_be_lds = matches!(space, AddressSpace::Workgroup | AddressSpace::Generic);
            self.wait_for(
                self.counters(reach, releases(access.order))
                    & (own | if may_be_lds { wait::LDS } else { 0 }),
            );
            self.invalidate(reach);
        } else if access.order == Ordering::Plain {
            self.wait_for(own);
        }
    }

    /// A volatile access through a descriptor finishes before the next one starts.
    pub(super) fn after_volatile(&mut self, volatile: bool, role: Role) {
        if volatile && !matches!(role, Role::Update { .. }) {
            let access = Access { volatile, ..Access::default() };
            self.after_access(access, AddressSpace::Global, role);
        }
    }

    /// Appends an access with its cache policy.
    #[inline]
    pub(super) fn finish_access(
        &mut self,
        mut inst: Inst,
        access: Access,
        space: AddressSpace,
        role: Role,
    ) -> Operand {
        inst.alias = alias_of(access, space);
        self.code.has_generic_accesses |= space == AddressSpace::Generic;
        if (inst.alias == Alias::ORDERED || access.nontemporal) && inst.op.format() != Format::Ds {
            inst.set(Field::CACHE, self.cache_bits(access, space, role));
        }
        self.finish(inst)
    }

    /// The counters that must be 0 for earlier accesses to be seen, or to have seen.
    fn counters(&self, reach: Reach, releasing: bool) -> i32 {
        // From gfx10, one compute unit's vector accesses can overtake its LDS accesses.
        let within_workgroup = releasing && self.target.generation() >= Generation::Gfx10;
        let needs_vmem = reach.leaves_workgroup() || reach.leaves_wave() && within_workgroup;
        let lds = if reach.across_spaces && reach.leaves_wave() { wait::LDS } else { 0 };
        lds | if reach.global && needs_vmem { VMEM } else { 0 }
    }

    /// The bits that name a scope, on the targets that have them.
    fn scope_bits(&self, scope: Scope) -> u32 {
        match (scope, self.target.has(Features::CACHE_SCOPES)) {
            (Scope::System, true) => SCOPE_SYSTEM,
            (Scope::Agent, true) => SCOPE_DEVICE,
            (Scope::System, false) => SC0 | SC1,
            (Scope::Agent, false) => SC1,
            (Scope::Workgroup, false) => SC0,
            _ => 0,
        }
    }

    fn names_scopes(&self) -> bool {
        self.target.has(Features::CACHE_SCOPES) || self.target.has(Features::CACHE_SC_BITS)
    }

    fn cache_op(&mut self, op: Op, scope: Scope) {
        if op.exists_on(self.target) {
            let bits = if self.names_scopes() { self.scope_bits(scope) } else { 0 };
            self.push(Inst::new(op, &[]).with(Field::CACHE, bits));
        }
    }

    fn write_back(&mut self, reach: Reach) {
        let is_needed = reach.scope == Scope::System || self.target.has(Features::CACHE_SC_BITS);
        if reach.global && reach.leaves_workgroup() && is_needed {
            [Op::BufferWbl2, Op::GlobalWb]
                .into_iter()
                .for_each(|op| self.cache_op(op, reach.scope));
        }
    }

    fn invalidate(&mut self, reach: Reach) {
        if !reach.global || !reach.leaves_workgroup() {
            return;
        }
        if reach.scope == Scope::System {
            self.cache_op(Op::BufferInvl2, reach.scope);
        }
        // Each target has just those that it needs, outermost cache first.
        let ops = [
            Op::BufferWbinvl1Vol,
            Op::BufferInv,
            Op::BufferGl1Inv,
            Op::BufferGl0Inv,
            Op::GlobalInv,
        ];
        ops.into_iter().for_each(|op| self.cache_op(op, reach.scope));
    }

    fn cache_bits(&self, access: Access, space: AddressSpace, role: Role) -> u32 {
        let generation = self.target.generation();
        let (is_load, has_scopes) = (role == Role::Load, self.target.has(Features::CACHE_SCOPES));
        let bypass = if generation == Generation::Gfx10 { GLC | DLC } else { GLC };
        if access.order != Ordering::Plain {
            let reach = Reach::of(access, space);
            match role {
                Role::Update { .. } if self.target.has(Features::CACHE_SC_BITS) => {
                    SC1 * u32::from(reach.scope == Scope::System)
                }
                _ if self.names_scopes() => self.scope_bits(reach.scope),
                Role::Load if reach.leaves_workgroup() => bypass,
                _ => 0,
            }
        } else if access.volatile {
            let hint = if access.nontemporal && has_scopes { NON_TEMPORAL_HINT } else { 0 };
            self.volatile_bits(is_load) | hint
        } else if has_scopes {
            NON_TEMPORAL_HINT
        } else if self.target.has(Features::CACHE_SC_BITS) {
            SLC
        } else {
            let streaming =
                if is_load && generation >= Generation::Gfx10 { SLC } else { GLC | SLC };
            streaming | if generation == Generation::Gfx11 { DLC } else { 0 }
        }
    }

    fn volatile_bits(&self, is_load: bool) -> u32 {
        match (self.target.generation(), is_load) {
            _ if self.names_scopes() => self.scope_bits(Scope::System),
            (Generation::Gfx10 | Generation::Gfx11, true) => GLC | DLC,
            (Generation::Gfx11, false) => DLC,
            (_, true) => GLC,
            _ => 0,
        }
    }

    /// The bits of a buffer or image access that the target has.
    pub(super) fn given_cache_bits(&self, given: u8, volatile: bool, role: Role) -> u32 {
        let known = match self.target.generation() {
            Generation::Gfx12 => 31,
            Generation::Gfx10 | Generation::Gfx11 => GLC | SLC | DLC,
            _ if self.target.has(Features::UNIFIED_AGPRS) => GLC | SLC | SC1,
            _ => GLC | SLC,
        };
        match role {
            // For an update, bit 0 says whether it returns.
            Role::Update { .. } => u32::from(given) & known & !1,
            _ => {
                u32::from(given) & known
                    | if volatile { self.volatile_bits(role == Role::Load) } else { 0 }
            }
        }
    }

    pub(super) fn scalar_cache_bits(&self, given: u8) -> u32 {
        u32::from(given)
            & match self.target.generation() {
                Generation::Gfx7 => 0,
                Generation::Gfx8 | Generation::Gfx9 => GLC,
                Generation::Gfx10 | Generation::Gfx11 => GLC | DLC,
                Generation::Gfx12 => 0b11011,
            }
    }
}
