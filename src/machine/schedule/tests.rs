use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use super::*;
use crate::isa::{Alias, Flags, Kind, Op, Operand, sgpr};
use crate::machine::code::{Block, NO_BLOCK};
use crate::machine::regalloc::{Allocator, Outcome, random};

const ROOMY: Budget = Budget { sgprs: 106, vgprs: 256, waves: 20, aim: None };

fn hash(value: impl Hash) -> u64 {
    rustc_hash::FxBuildHasher.hash_one(value)
}

/// For each instruction of a block, by location, a hash of all that it reads.
fn meanings(insts: &[Inst]) -> BTreeMap<u32, u64> {
    let (exec, scc) = (Operand::sgpr(sgpr::EXEC, 1), Operand::sgpr(sgpr::SCC, 1));
    let memory = Operand::new(Kind::Label, u32::MAX, 1);
    let cells = |at: Operand| (0..at.dwords).map(move |dword| at.slice(dword, 1));
    let mut state = rustc_hash::FxHashMap::default();
    let mut meaning = |inst: &Inst| {
        let implicit = |flags, operand| inst.op.has(flags).then_some(operand);
        let mut reads = inst.sources().to_vec();
        reads.extend(inst.results().iter().filter(|_| inst.reads_destination()));
        reads.extend(
            implicit(Flags::READS_SCC, scc).into_iter().chain(implicit(Flags::READS_EXEC, exec)),
        );
        reads.extend(implicit(Flags::READS_VCC, Operand::sgpr(sgpr::VCC, 1)));
        reads.extend(implicit(Flags::LOAD | Flags::STORE, memory));
        let inputs: Vec<_> =
            reads.into_iter().flat_map(cells).map(|cell| state.get(&cell).copied()).collect();
        let meaning = hash((inst.location, inputs));
        let writes = [(Flags::WRITES_SCC, scc), (Flags::WRITES_EXEC, exec), (Flags::STORE, memory)];
        let writes = writes.into_iter().filter_map(|(flags, operand)| implicit(flags, operand));
        for cell in inst.results().iter().copied().chain(writes).flat_map(cells) {
            state.insert(cell, meaning);
        }
        (inst.location, meaning)
    };
    insts.iter().map(&mut meaning).collect()
}

#[test]
fn random_code_keeps_its_meaning() {
    let (mut scheduler, mut moved) = (Scheduler::default(), 0);
    for seed in 0..120 {
        let target: Target = ["gfx803", "gfx942", "gfx1100"][seed as usize % 3].parse().unwrap();
        let budget = if seed % 2 == 0 { ROOMY } else { Budget { sgprs: 30, vgprs: 32, ..ROOMY } };
        let mut code = random::function(seed, 80, &target);
        (0..).zip(&mut code.insts).for_each(|(number, inst)| inst.location = number);
        let before = code.clone();
        scheduler.run(&mut code, &target, budget, &mut Liveness::default());
        for block in 0..code.blocks.len() {
            assert_eq!(
                meanings(code.block_insts(block)),
                meanings(before.block_insts(block)),
                "seed {seed}"
            );
        }
        moved += (0..).zip(&code.insts).filter(|(number, inst)| inst.location != *number).count();
    }
    assert!(moved > 1000);
}

/// Copies `count` pieces of 16 bytes: either all loads first, or each store after its load.
fn copy_kernel(count: i32, loads_first: bool, stores: Alias) -> Code {
    let mut code = Code::default();
    let [from, to] = [0, 2].map(|input| {
        let address = code.new_register(Kind::VirtualVgpr, 2);
        code.insts.push(Inst::new(Op::PCopy, &[address, Operand::vgpr(input, 2)]));
        address
    });
    let mut late = Vec::new();
    for offset in (0..count).map(|index| 16 * index) {
        let data = code.new_register(Kind::VirtualVgpr, 4);
        let load = Inst::new(Op::GlobalLoadB128, &[data, from]).with_imm(offset);
        let store = Inst::new(Op::GlobalStoreB128, &[to, Operand::NONE, data]).with_imm(offset);
        code.insts.push(Inst { alias: Alias(1), ..load });
        if loads_first { &mut late } else { &mut code.insts }.push(Inst { alias: stores, ..store });
    }
    code.insts.extend(late.into_iter().chain([Inst::new(Op::SEndpgm, &[])]));
    let insts = 0..code.insts.len() as u32;
    code.blocks.push(Block {
        insts,
        lane_successors: [NO_BLOCK; 2],
        loop_depth: 0,
        divergent: false,
    });
    code
}

fn loads_before_the_first_store(mut code: Code) -> usize {
    Scheduler::default().run(
        &mut code,
        &"gfx1100".parse().unwrap(),
        ROOMY,
        &mut Liveness::default(),
    );
    let early = code.insts.iter().take_while(|inst| inst.op != Op::GlobalStoreB128);
    early.filter(|inst| inst.op == Op::GlobalLoadB128).count()
}

#[test]
fn loads_rise_above_stores_to_other_objects_only() {
    assert_eq!(loads_before_the_first_store(copy_kernel(8, false, Alias(2))), 8);
    for alias in [Alias(1), Alias::UNKNOWN, Alias::ORDERED] {
        assert_eq!(loads_before_the_first_store(copy_kernel(8, false, alias)), 1);
    }
}

#[test]
fn pressure_is_brought_down_to_full_occupancy() {
    let (mut code, target) = (copy_kernel(40, true, Alias(2)), "gfx1100".parse().unwrap());
    Scheduler::default().run(&mut code, &target, ROOMY, &mut Liveness::default());
    let vgprs = vgprs(code, &target);
    assert_eq!(target.waves_with_vgprs(vgprs), target.max_waves());
    assert!(vgprs > 64, "many loads should still be in flight");
}

fn vgprs(mut code: Code, target: &Target) -> u32 {
    match Allocator::default().run(&mut code, target, ROOMY) {
        Ok(Outcome::Done(allocation)) => allocation.vgprs,
        other => panic!("{other:?}"),
    }
}

#[test]
fn registers_that_cost_no_waves_are_used_and_can_be_given_back() {
    let (mut code, target) = (copy_kernel(40, false, Alias(2)), "gfx1100".parse().unwrap());
    let mut scheduler = Scheduler::default();
    assert_eq!(
        scheduler.run(&mut code, &target, Budget { waves: 8, ..ROOMY }, &mut Liveness::default()),
        Some(192)
    );
    assert!(vgprs(code.clone(), &target) > 160);
    scheduler.give_back(&mut code, 40);
    assert!((112..136).contains(&vgprs(code, &target)));
}
