//! Proves that allocated code computes what its input did. It shares no logic with the allocator,
//! and sees only the code before and after.
//!
//! It works backwards with *claims*: "this place must hold that name here". Reading an operand
//! makes a claim. A copy in the input changes a claim's name, and a move in the output its place.
//! The instruction that writes the name must write that very place. Anything else that writes the
//! place dooms the claim, which is a fault unless the name turns out never to be written.

mod steps;

use std::collections::BTreeSet;

use steps::{Claim, Name, Place, Step, Store};

use super::Outcome;
use crate::isa::{Flags, Format, Kind, sgpr};
use crate::machine::code::{Code, NO_BLOCK};
use crate::{Error, Result, Target};

/// Runs an allocator and checks what it did.
pub fn check(
    code: &mut Code,
    target: &Target,
    allocate: impl FnOnce(&mut Code) -> Result<Outcome>,
) -> Result<Outcome> {
    let before = code.clone();
    // The locations tell which instruction became which. What the allocator adds has none.
    (1..).zip(&mut code.insts).for_each(|(number, inst)| inst.location = number);
    let outcome = allocate(code)?;
    if let Outcome::Done(allocation) = outcome {
        steps::of_function(&before, code, target, allocation)
            .and_then(|steps| solve(&before, &steps))
            .map_err(|fault| Error::new(format!("register allocation went wrong: {fault}")))?;
        for inst in code.insts.iter_mut().filter(|inst| inst.location != 0) {
            inst.location = before.insts[inst.location as usize - 1].location;
        }
    } else {
        *code = before;
    }
    Ok(outcome)
}

type Claims = BTreeSet<Claim>;

fn solve(code: &Code, steps: &[Vec<Step>]) -> Result<(), String> {
    let count = code.blocks.len();
    let waves: Vec<_> = (0..count).map(|block| wave_successors(code, block)).collect();
    let trampled = trampled_on_edges(code, steps, &waves);
    let mut on_entry = vec![Claims::new(); count];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for block in (0..count).rev() {
            let mut claims = Claims::new();
            for &next in &waves[block] {
                claims.extend(on_entry[next].iter().filter(|claim| !claim.follows_lanes()));
            }
            for (&next, trampled) in code.blocks[block].lane_successors.iter().zip(&trampled[block])
            {
                let after = on_entry.get(next as usize).into_iter().flatten();
                claims.extend(after.filter(|claim| claim.follows_lanes()).map(|&claim| {
                    let is_lost = trampled.contains(&claim.place.store);
                    if is_lost { Claim { place: Place::LOST, ..claim } } else { claim }
                }));
            }
            let mut claims: Vec<_> = claims.into_iter().collect();
            for step in steps[block].iter().rev() {
                undo(step, &mut claims).map_err(|fault| format!("in block {block}, {fault}"))?;
            }
            let claims = Claims::from_iter(claims);
            changed |= claims != on_entry[block];
            on_entry[block] = claims;
        }
    }
    let is_met = |claim: &&Claim| match claim.name {
        Name::Virtual { .. } => true,
        Name::Physical(store) => claim.place == Place::whole(store),
    };
    match on_entry.first().into_iter().flatten().find(|claim| !is_met(claim)) {
        Some(claim) => Err(format!("nothing meets {claim:?}")),
        None => Ok(()),
    }
}

/// Turns the claims that hold after a step into those that must hold before it.
fn undo(step: &Step, claims: &mut Vec<Claim>) -> Result<(), String> {
    match step {
        Step::Copy(pairs) => claims.retain_mut(|claim| {
            let Some((_, from)) = pairs.iter().find(|(to, _)| *to == claim.name) else {
                return true;
            };
            from.inspect(|&from| claim.name = from).is_some()
        }),
        Step::Move(pairs) => {
            for Claim { place, .. } in claims.iter_mut() {
                let is_written = |to: &Place| {
                    to.store == place.store && (to.lane.is_none() || to.lane == place.lane)
                };
                if let Some((to, from)) = pairs.iter().find(|(to, _)| is_written(to)) {
                    let lane = if to.lane.is_some() { None } else { from.lane.or(place.lane) };
                    *place = Place { store: from.store, lane };
                }
            }
        }
        Step::Run { inst, reads, writes, kept_sgprs, .. } => {
            claims.retain(|claim| !writes.contains(claim));
            for claim in claims.iter_mut() {
                if writes.iter().any(|write| write.name == claim.name) {
                    return Err(format!("instruction {inst} does not meet {claim:?}"));
                }
                let is_called_over = kept_sgprs.is_some_and(|kept| match claim.place.store {
                    Store::Sgpr(number) => (kept..sgpr::TTMP0).contains(&number),
                    store => matches!(store, Store::Vgpr(_) | Store::Agpr(_)),
                });
                if is_called_over
                    || writes.iter().any(|write| write.place.store == claim.place.store)
                {
                    claim.place = Place::LOST;
                }
            }
            for read in reads {
                if !claims.contains(read) {
                    claims.push(*read);
                }
            }
        }
    }
    claims.retain(|claim| match (claim.name, claim.place.store) {
        (Name::Physical(name @ Store::Constant(_)), store) => name != store,
        _ => true,
    });
    Ok(())
}

fn wave_successors(code: &Code, block: usize) -> Vec<usize> {
    let insts = code.block_insts(block);
    let labels = insts.iter().flat_map(|inst| inst.operands).filter(|at| at.kind == Kind::Label);
    let mut successors: Vec<_> = labels.map(|label| label.value as usize).collect();
    if block + 1 < code.blocks.len() && !insts.iter().any(|inst| inst.op.has(Flags::ENDS_FLOW)) {
        successors.push(block + 1);
    }
    successors
}

/// For each lane edge, the registers that are written in all lanes while lanes wait on it.
fn trampled_on_edges(
    code: &Code,
    steps: &[Vec<Step>],
    waves: &[Vec<usize>],
) -> Vec<[Vec<Store>; 2]> {
    let mut writers = Vec::new();
    for block in (0..steps.len()).filter(|&block| code.blocks[block].divergent) {
        for step in &steps[block] {
            if let Step::Run { writes, in_all_lanes: true, .. } = step {
                writers.extend(writes.iter().map(|write| (block, write.place.store)));
            }
        }
    }
    let on_edge = |from: usize, to: u32| {
        if to == NO_BLOCK || writers.is_empty() {
            return Vec::new();
        }
        let to = to as usize;
        // The wave can only leave lanes behind by changing `exec` once their work is done.
        let mut leaves_lanes = false;
        for inst in code.block_insts(from) {
            leaves_lanes &= !inst.operands.iter().any(|operand| operand.is_vector());
            let names_exec =
                inst.results().iter().any(|at| (at.kind, at.value) == (Kind::Sgpr, sgpr::EXEC));
            leaves_lanes |= names_exec || inst.op.has(Flags::WRITES_EXEC);
            if leaves_lanes && inst.op.format() == Format::Vopc {
                break;
            }
        }
        if !leaves_lanes && waves[from].contains(&to) {
            return Vec::new();
        }
        // What the wave can run before it comes to `to`, without going past it.
        let mut seen = BTreeSet::new();
        let mut stack = waves[from].clone();
        while let Some(block) = stack.pop() {
            let is_before = if to > from {
                block < to
            } else {
                block > from && code.blocks[block].loop_depth >= code.blocks[to].loop_depth
            };
            if is_before && seen.insert(block) {
                stack.extend(&waves[block]);
            }
        }
        writers.iter().filter(|(block, _)| seen.contains(block)).map(|&(_, store)| store).collect()
    };
    let blocks = code.blocks.iter().enumerate();
    blocks.map(|(from, block)| block.lane_successors.map(|to| on_edge(from, to))).collect()
}
