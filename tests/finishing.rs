//! What finishing adds to allocated code: waits, cures for hazards, pairs and branches.
//!
//! Each case in `tests/data/finishing.txt` names its targets and lists the finished code, in which a
//! line that starts with `+` is added, and one that starts with `-` is removed. Hints are ignored.

use wavelift::Target;
use wavelift::assembler::assemble_raw;
use wavelift::isa::{self, Flags, Form, Format, Kind, Op, Operand};
use wavelift::machine::code::{Block, Code, NO_BLOCK};
use wavelift::machine::finish::{Finisher, Options};
use wavelift::object::FunctionCode;

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// Assembly text as allocated code, with a block for each instruction.
fn code_of(text: &str, target: &Target) -> Code {
    let words = words(&assemble_raw(text, target).unwrap_or_else(|it| panic!("{it}\n{text}")));
    let all: Vec<_> = isa::decode_all(&words, target).map(|(at, it)| (at, it.unwrap())).collect();
    let mut code = Code { has_generic_accesses: true, ..Code::default() };
    for (number, &(at, decoded)) in (0..).zip(&all) {
        let (insts, lane_successors) = (number..number + 1, [NO_BLOCK; 2]);
        code.blocks.push(Block { insts, lane_successors, loop_depth: 0, divergent: false });
        let mut inst = decoded.inst;
        if inst.op.has(Flags::BRANCH) && inst.op.format() == Format::Sopp {
            let to = (at + 1).wrapping_add_signed(inst.imm as isize);
            let block = all.partition_point(|&(start, _)| start < to);
            inst.operands[0] = Operand::new(Kind::Label, block as u32, 0);
            code.blocks.iter_mut().skip(block).for_each(|looped| looped.loop_depth += 1);
        }
        inst.form = if inst.form == Form::Short { Form::Full } else { inst.form };
        code.insts.push(inst);
    }
    code
}

fn finish(mut code: Code, target: &Target) -> Vec<u32> {
    let (mut out, options) =
        (FunctionCode::default(), Options { first_free_sgpr: 40, locations: false });
    Finisher::default().run(&mut code, target, &options, &mut out).unwrap();
    words(&out.bytes)
}

/// The instructions that are not hints, with each branch's target as a count of them.
fn listing(words: &[u32], target: &Target) -> Vec<String> {
    let all = isa::decode_all(words, target).map(|(at, decoded)| (at, decoded.unwrap()));
    let all: Vec<_> =
        all.filter(|(_, it)| !matches!(it.inst.op, Op::SClause | Op::SDelayAlu)).collect();
    let line = |&(at, decoded): &(usize, isa::Decoded)| {
        let to = (at + 1).wrapping_add_signed(decoded.inst.imm as isize);
        let label = all.partition_point(|&(start, _)| start < to).to_string();
        decoded.display(target).with_label(&label).to_string()
    };
    all.iter().map(line).collect()
}

#[test]
fn each_case_is_finished_as_it_says() {
    let mut failures = String::new();
    for case in include_str!("data/finishing.txt").split("\n\n") {
        let mut lines = case.lines().filter(|line| !line.starts_with(';'));
        let targets = lines.next().unwrap();
        let without = |mark: char| {
            let kept = lines.clone().filter(|line| !line.starts_with(mark));
            kept.map(|line| format!("{}\n", line.trim_start_matches(['+', '-'])))
                .collect::<String>()
                + "s_endpgm"
        };
        for id in targets.split(' ') {
            let target: Target = id.trim_end_matches("/64").parse().unwrap();
            let target =
                if id.ends_with("/64") { target.with_wave_size(64).unwrap() } else { target };
            let expected = assemble_raw(&without('-'), &target);
            let expected = words(&expected.unwrap_or_else(|it| panic!("{id}: {it}\n{case}")));
            let found = listing(&finish(code_of(&without('+'), &target), &target), &target);
            if found != listing(&expected, &target) {
                failures += &format!("{case}\non {id} gives\n  {}\n\n", found.join("\n  "));
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

/// The finished code of a forward branch over so many one-dword instructions.
fn skipping(count: usize, target: &Target) -> Vec<u32> {
    let mut code = code_of("s_cbranch_scc0 end\ns_mov_b32 s0, 0\nend: s_endpgm", target);
    code.insts.splice(1..2, vec![code.insts[1]; count]);
    let end = 1 + count as u32;
    (code.blocks[1].insts, code.blocks[2].insts) = (1..end, end..end + 1);
    finish(code, target)
}

#[test]
fn gfx1010_never_branches_by_0x3f() {
    for (id, offset) in [("gfx1010", 0x40), ("gfx1030", 0x3f)] {
        assert_eq!(skipping(0x3f, &id.parse().unwrap())[0] & 0xffff, offset);
    }
}

#[test]
fn a_branch_that_cannot_reach_computes_its_target() {
    let target = "gfx900".parse().unwrap();
    assert_eq!(skipping(0x7f00, &target)[0] & 0xffff, 0x7f00);
    let far = skipping(0x8000, &target);
    let expected = [
        "s_cbranch_scc1 5",
        "s_getpc_b64 s[40:41]",
        &format!("s_add_u32 s40, s40, {:#x}", 4 * (far.len() - 3)),
        "s_addc_u32 s41, s41, 0",
        "s_setpc_b64 s[40:41]",
    ];
    assert_eq!(listing(&far[..8], &target)[..5], expected);
}
