//! A short seeded campaign, and the fuzzer's own parts.
#![cfg(feature = "cli")]

use std::collections::BTreeSet;

use wavelift::fuzz::{Bias, Checker, Program, Stage, numbered_target, targets};
use wavelift::ir::Opcode;
use wavelift::{coverage, filetest};

fn program(number: u64) -> Program {
    Program::numbered(number, numbered_target(number, &[]).into())
}

#[test]
fn random_programs_agree_with_the_interpreter() {
    let mut checker = Checker::default();
    for number in 0..300 {
        if let Err(failure) = checker.check(&program(number), Stage::Device) {
            panic!("`wavelift fuzz --seed {number} --programs 1` fails: {failure}");
        }
    }
}

#[test]
fn random_programs_survive_a_trip_through_llvm_ir() {
    let mut checker = Checker::default();
    for number in 0..100 {
        let program = Program::numbered_for_llvm(number, numbered_target(number, &[]).into());
        if let Err(failure) = checker.check(&program, Stage::Importer) {
            panic!("{failure}\n{}", program.filetest(Stage::Importer));
        }
    }
}

#[test]
fn the_generator_makes_every_instruction() {
    let mut missing = BTreeSet::from(Opcode::ALL.map(|opcode| opcode.info().name));
    // Only the compiler makes this one.
    missing.remove("hold");
    for number in 0..20_000 {
        for func in program(number).module.functions.values() {
            for value in (0..func.value_count() as u32).map(wavelift::ir::Value::from_u32) {
                missing.remove(func[value].opcode.info().name);
            }
        }
        if missing.is_empty() {
            return;
        }
    }
    panic!("no program has {missing:?}");
}

#[test]
#[cfg_attr(not(any(debug_assertions, feature = "coverage")), ignore = "rules are not counted")]
fn aiming_at_a_rule_gives_a_small_filetest_that_fires_it() {
    let rule = coverage::RULES.iter().position(|rule| rule.is_named("v_xad_u32")).unwrap();
    let bias =
        Bias { rule: Some(rule), ..Bias::from("gfx1100".parse::<wavelift::Target>().unwrap()) };
    let mut checker = Checker::default();
    let mut fires = |program: &Program| {
        coverage::take_recent();
        checker.check(program, Stage::Device).unwrap();
        coverage::take_recent().contains(&rule)
    };
    let programs = (0..200).map(|number| Program::numbered(number, bias));
    let found = programs.filter(|it| it.module.functions.len() == 1).find(&mut fires).unwrap();
    let small = Checker::default().reduce_to_rule(found, rule, Stage::Device);
    assert!(fires(&small));
    let text = small.filetest(Stage::Device);
    let body = text.lines().filter(|line| line.starts_with(' '));
    assert!(body.count() <= 10 && !text.contains("global %"), "{text}");
    filetest::check(&text, filetest::Language::Wlir).unwrap();
}

#[test]
fn the_cargo_fuzz_targets_take_any_bytes() {
    use targets::*;
    let all =
        [differential, optimizer, register_allocation, encoding, wlir, llvm, assembly, code_object];
    let mut random = fastrand::Rng::with_seed(0);
    for length in [0, 1, 10, 100, 1000, 5000] {
        let bytes: Vec<u8> = (0..length).map(|_| random.u8(..)).collect();
        all.iter().for_each(|target| target(&bytes));
    }
}
