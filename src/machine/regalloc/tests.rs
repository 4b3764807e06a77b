use super::*;
use crate::isa::{Kind, Op};
use crate::machine::code::{Block, NO_BLOCK};

const TARGETS: [&str; 9] =
    ["gfx700", "gfx803", "gfx900", "gfx908", "gfx90a", "gfx942", "gfx1010", "gfx1100", "gfx1201"];
const ROOMY: Budget = Budget { sgprs: 106, vgprs: 256, waves: 20, aim: None };

fn done(outcome: Result<Outcome>) -> Allocation {
    match outcome {
        Ok(Outcome::Done(allocation)) => allocation,
        other => panic!("{other:?}"),
    }
}

fn one_block(mut code: Code) -> Code {
    let insts = 0..code.insts.len() as u32;
    code.blocks =
        vec![Block { insts, lane_successors: [NO_BLOCK; 2], loop_depth: 0, divergent: false }];
    code
}

fn check_random(
    seeds: std::ops::Range<u64>,
    size: usize,
    budget: impl Fn(u64) -> Budget,
) -> Vec<Allocation> {
    let mut allocator = Allocator::default();
    let allocate = |seed: u64| {
        let target: Target = TARGETS[seed as usize % TARGETS.len()].parse().unwrap();
        let (mut code, budget) = (random::function(seed, size, &target), budget(seed));
        let outcome = allocator.run_checked(&mut code, &target, budget);
        let Ok(Outcome::Done(allocation)) = outcome else {
            panic!("seed {seed} on {target}: {outcome:?}")
        };
        assert!(
            target.combined_vgprs(allocation.vgprs, allocation.agprs) <= budget.vgprs,
            "seed {seed}"
        );
        assert!(allocation.sgprs <= budget.sgprs.max(34), "seed {seed}");
        allocation
    };
    seeds.map(allocate).collect()
}

#[test]
fn random_code_with_room_to_spare() {
    let allocations = check_random(0..90, 60, |_| ROOMY);
    let webs: u32 = allocations.iter().map(|allocation| allocation.webs).sum();
    let placed: u32 =
        allocations.iter().map(|allocation| allocation.webs_placed_by_regalloc2).sum();
    assert!(placed * 10 > webs * 8, "regalloc2 placed {placed} of {webs}");
}

#[test]
fn random_code_under_tiny_budgets() {
    let budget =
        |seed| Budget { sgprs: 22 + seed as u32 % 7, vgprs: 32 + seed as u32 % 5, ..ROOMY };
    let allocations = check_random(100..190, 60, budget);
    assert!(allocations.iter().filter(|allocation| allocation.spilled_sgprs != 0).count() > 40);
    assert!(allocations.iter().filter(|allocation| allocation.spilled_vgprs != 0).count() > 20);
}

/// `count` loads, all of them live before the first is stored.
fn loads_then_stores(count: usize, scratch: Scratch) -> Code {
    let mut code = Code::default();
    code.frame.scratch = scratch;
    let address = code.new_register(Kind::VirtualVgpr, 2);
    code.insts.push(Inst::new(Op::PCopy, &[address, Operand::vgpr(0, 2)]));
    let values: Vec<_> = (0..count).map(|_| code.new_register(Kind::VirtualVgpr, 4)).collect();
    code.insts.extend(values.iter().map(|&value| Inst::new(Op::FlatLoadB128, &[value, address])));
    let store = |&value| Inst::new(Op::FlatStoreB128, &[address, Operand::NONE, value]);
    code.insts.extend(values.iter().map(store));
    code.insts.push(Inst::new(Op::SEndpgm, &[]));
    one_block(code)
}

#[test]
fn the_whole_file_is_usable_with_no_moves() {
    let (mut code, target) = (loads_then_stores(63, Scratch::Absent), "gfx1100".parse().unwrap());
    let allocation = done(Allocator::default().run_checked(&mut code, &target, ROOMY));
    assert!(allocation.vgprs >= 254);
    assert_eq!(code.insts.len(), 127);
}

#[test]
fn spilling_without_scratch_is_reported() {
    let (mut code, target) = (loads_then_stores(64, Scratch::Absent), "gfx1100".parse().unwrap());
    assert_eq!(Allocator::default().run(&mut code, &target, ROOMY), Ok(Outcome::NeedsScratch));
}

#[test]
fn reloads_and_stores_do_not_wait_for_one_another() {
    let (mut code, target) = (loads_then_stores(60, Scratch::Flat), "gfx1100".parse().unwrap());
    done(Allocator::default().run_checked(&mut code, &target, Budget { vgprs: 128, ..ROOMY }));
    let count = |op| code.insts.iter().filter(|inst| inst.op == op).count();
    assert!((29..36).contains(&count(Op::ScratchLoadB128)));
    assert_eq!(count(Op::ScratchStoreB128), count(Op::ScratchLoadB128));
    let is_used_at_once = |pair: &&[Inst]| {
        pair[0].op.has(crate::isa::Flags::LOAD) && pair[1].sources().contains(&pair[0].operands[0])
    };
    assert!(code.insts.windows(2).filter(is_used_at_once).count() <= 2);
}

#[test]
fn a_missed_aim_leaves_the_code_alone() {
    let (mut code, target) = (loads_then_stores(30, Scratch::Flat), "gfx1100".parse().unwrap());
    let before = code.insts.clone();
    let outcome =
        Allocator::default().run_checked(&mut code, &target, Budget { aim: Some(96), ..ROOMY });
    assert!(matches!(outcome, Ok(Outcome::Crowded(26..))) && code.insts == before);
}

#[test]
fn arguments_past_the_budget_are_refused() {
    let (mut code, target) = (loads_then_stores(1, Scratch::Flat), "gfx1100".parse().unwrap());
    code.insts[0].operands[1].value = 40;
    let error =
        Allocator::default().run(&mut code, &target, Budget { vgprs: 32, ..ROOMY }).unwrap_err();
    assert_eq!(error.message, "arguments or results take 42 VGPRs, but only 32 are allowed");
}

#[test]
fn memory_instructions_use_agprs_in_place() {
    let (mut code, target) = (loads_then_stores(100, Scratch::Absent), "gfx942".parse().unwrap());
    let budget = Budget { vgprs: 512, ..ROOMY };
    let allocation = done(Allocator::default().run_checked(&mut code, &target, budget));
    assert_eq!((allocation.spilled_vgprs, code.insts.len()), (0, 201));
}

#[test]
fn the_widest_instruction_is_the_least_budget() {
    let target = "gfx1100".parse().unwrap();
    let run = |vgprs| {
        let mut code = loads_then_stores(9, Scratch::Flat);
        Allocator::default().run_checked(&mut code, &target, Budget { vgprs, ..ROOMY })
    };
    assert_eq!(done(run(6)).vgprs, 6);
    assert_eq!(run(5).unwrap_err().message, "one instruction needs more than the 5 VGPRs on offer");
}

#[test]
fn more_scalars_than_there_are_lanes() {
    for (name, scratch, base) in
        [("gfx803", Scratch::Buffer, Some(4)), ("gfx1100", Scratch::Flat, None)]
    {
        let mut code = Code::default();
        (code.frame.scratch, code.frame.base, code.frame.reserved_sgprs) = (scratch, base, 5);
        let address = code.new_register(Kind::VirtualSgpr, 2);
        code.insts.push(Inst::new(Op::PCopy, &[address, Operand::sgpr(6, 2)]));
        let values: Vec<_> = (0..100).map(|_| code.new_register(Kind::VirtualSgpr, 8)).collect();
        code.insts.extend(values.iter().map(|&value| Inst::new(Op::SLoadB256, &[value, address])));
        let compare =
            |value: &Operand| Inst::new(Op::SCmpLgU32, &[value.slice(0, 1), value.slice(7, 1)]);
        code.insts.extend(values.iter().map(compare));
        let (target, budget) = (name.parse().unwrap(), Budget { sgprs: 40, vgprs: 8, ..ROOMY });
        let allocation =
            done(Allocator::default().run_checked(&mut one_block(code), &target, budget));
        assert!(
            allocation.spilled_sgprs > 8 * 64 && allocation.vgprs <= 8 && allocation.sgprs <= 40
        );
    }
}

#[test]
fn the_checker_sees_damage() {
    let target: Target = "gfx1100".parse().unwrap();
    let budget = Budget { sgprs: 24, vgprs: 32, ..ROOMY };
    let (mut tried, mut caught) = (0, 0);
    for seed in 0..60 {
        let mut code = random::function(seed, 20, &target);
        let outcome = checker::check(&mut code, &target, |code| {
            let outcome = Allocator::default().run(code, &target, budget);
            let sources = code.insts.iter_mut().filter(|inst| inst.op == Op::VMulF32);
            if let Some(inst) = sources.last() {
                inst.operands[2].value ^= 1;
                tried += 1;
            }
            outcome
        });
        caught += u32::from(outcome.is_err());
    }
    // The rest changed an undefined operand, or hit another copy of the value.
    assert!(tried > 40 && caught * 10 > tried * 8, "{caught} of {tried}");
}
