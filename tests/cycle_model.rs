//! Holds the cycle model against `llvm-mca-22`.

#[path = "simulator/support.rs"]
mod support;

use std::io::Write;
use std::process::{Command, Stdio};

use support::{run_with, sample};
use wavelift::isa::latency::timing;
use wavelift::isa::{Element, Flags, Format, Inst, Op};
use wavelift::target::{Features, Generation};
use wavelift::{Target, sim};

const TARGETS: [&str; 14] = [
    "gfx700", "gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010",
    "gfx1030", "gfx1100", "gfx1151", "gfx1200", "gfx1201",
];

/// What llvm-mca prints for one pass over each block.
fn mca(blocks: &[Vec<Inst>], target: &Target, view: &str) -> String {
    let mut child = Command::new("llvm-mca-22")
        .args(["-mtriple=amdgcn-amd-amdhsa", "-iterations=1", "-all-views=false", view])
        .arg(format!("-mcpu={}", target.processor().name))
        .args(target.has(Features::TRUE16).then_some("-mattr=+real-true16"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("llvm-mca-22 is installed");
    let regions = blocks
        .iter()
        .map(|block| listing(block, target))
        .map(|block| format!("\n; LLVM-MCA-BEGIN\n\n{block}\n; LLVM-MCA-END\n"));
    let text: String = regions.collect();
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "llvm-mca-22 failed for {target}");
    String::from_utf8(output.stdout).unwrap()
}

/// The target's arithmetic.
fn arithmetic(target: &Target) -> Vec<Op> {
    let flags = Flags::BRANCH | Flags::CALL | Flags::SIDE_EFFECTS | Flags::READS_M0;
    let computes = |op: &Op| {
        let scalar = op.format().is_salu() && op.format() != Format::Sopp;
        (scalar || op.format().is_valu()) && op.exists_on(target) && !op.has(flags)
    };
    Op::ALL.iter().copied().filter(computes).collect()
}

fn listing(insts: &[Inst], target: &Target) -> String {
    insts.iter().map(|inst| format!("{}\n", inst.display(target))).collect()
}

#[test]
fn each_instruction_has_llvms_latency() {
    let (mut random, mut differences) = (fastrand::Rng::with_seed(1), Vec::new());
    for target in TARGETS.map(|name| name.parse::<Target>().unwrap()) {
        // LLVM times WMMA as an addition, and llvm-mca does not see the formats of `f8f6f4`.
        let known = |op: &Op| {
            op.matrix().is_none_or(|it| it.a != Element::F8f6f4 && !target.has(Features::WAVE32))
        };
        let insts: Vec<_> = (arithmetic(&target).into_iter().filter(known))
            .filter_map(|op| sample(op, 64, &target, &mut random))
            .collect();
        assert!(insts.len() > 400, "{target} has only {} instructions", insts.len());
        let table = mca(std::slice::from_ref(&insts), &target, "-instruction-info");
        let rows = table.lines().skip_while(|line| !line.ends_with("Instructions:")).skip(1);
        let latencies: Vec<u16> =
            rows.filter_map(|row| row.split_whitespace().nth(1)?.parse().ok()).collect();
        assert_eq!(latencies.len(), insts.len());
        for (inst, theirs) in insts.iter().zip(latencies) {
            let ours = timing(inst.op, &target).latency;
            if ours != theirs {
                differences.push(format!("{target} {}: {ours}, not {theirs}", inst.op));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// The simulator's cycles for one wave, without the `s_endpgm`.
fn simulate(block: &str, target: &Target) -> wavelift::Result<u64> {
    let options = sim::Options { hazards: false, ..Default::default() };
    Ok(run_with(block, target, 1, options)?.1.cycles - 1)
}

#[test]
fn straight_blocks_are_within_a_tenth_of_llvm_mca() {
    let (mut random, mut worst) = (fastrand::Rng::with_seed(2), 0f64);
    for target in TARGETS.map(|name| name.parse::<Target>().unwrap()) {
        // llvm-mca's gfx12 makes each result wait for all earlier ones, even those of other units,
        // as its model lacks the flag that the others have. Its latencies are those of gfx1151.
        let gfx12 = target.generation() == Generation::Gfx12;
        let reference = if gfx12 { "gfx1151".parse().unwrap() } else { target };
        let runs = |inst: Inst| simulate(&listing(&[inst], &target), &target).is_ok();
        let mut plain = arithmetic(&target);
        plain.retain(|&op| {
            !op.has(Flags::MATRIX | Flags::WRITES_EXEC)
                && sample(op, 64, &target, &mut random).is_some_and(runs)
        });
        let mixes: [&dyn Fn(&Op) -> bool; 4] = [
            &|_| true,
            &|op| op.format().is_valu() && !op.has(Flags::DOUBLE),
            &|op| op.format().is_valu() && op.name().ends_with("f32"),
            &|op| op.format().is_salu(),
        ];
        let mut blocks = Vec::new();
        for mix in mixes {
            let ops: Vec<_> = plain.iter().copied().filter(mix).collect();
            // With few registers nearly everything depends on what came just before.
            for registers in [4, 16, 64] {
                let next =
                    || sample(ops[random.usize(..ops.len())], registers, &target, &mut random);
                let insts = std::iter::repeat_with(next).flatten();
                let shared = insts.filter(|inst| inst.is_legal(&reference));
                blocks.push(shared.take(200).collect::<Vec<_>>());
            }
        }
        let summary = mca(&blocks, &reference, "-summary-view");
        let totals = summary.lines().filter_map(|line| line.strip_prefix("Total Cycles:"));
        let totals: Vec<f64> = totals.map(|total| total.trim().parse().unwrap()).collect();
        assert_eq!(totals.len(), blocks.len());
        for (number, (block, theirs)) in blocks.iter().zip(totals).enumerate() {
            let ours = simulate(&listing(block, &target), &target).unwrap() as f64;
            let error = (ours / theirs - 1.0).abs();
            assert!(error <= 0.1, "{target}, block {number}: {ours} cycles, llvm-mca {theirs}");
            worst = worst.max(error);
        }
    }
    println!("the largest difference is {:.1}%", 100.0 * worst);
}
