//! Kernels of awkward shapes, as `.wlir` text of any size.

use std::fmt::Write;

/// Writes the body of a kernel of about so many instructions, which leaves its result in `last`.
/// The second string takes the functions that it calls.
type Body = fn(&mut String, &mut String, usize) -> std::fmt::Result;

pub const SHAPES: [(&str, Body); 9] = [
    ("long-block", long_block),
    ("branches", branches),
    ("loop-nests", loop_nests),
    ("switch", switch),
    ("early-exits", early_exits),
    ("loop-exits", loop_exits),
    ("spills", spills),
    ("aliasing", aliasing),
    ("inlining", inlining),
];

pub fn kernel(body: Body, instructions: usize) -> String {
    let mut text =
        String::from("kernel %k(p: ptr.global, q: ptr.global, n: i32) workgroup(64) {\n");
    let mut functions = String::new();
    text.push_str("i = workitem_id.x\nx0 = load.i32 p[i]\n");
    body(&mut text, &mut functions, instructions).expect("a string takes any text");
    text + "store last, q[i]\nreturn\n}\n" + &functions
}

/// Each value depends on the last and on an earlier one.
fn long_block(out: &mut String, _: &mut String, size: usize) -> std::fmt::Result {
    for k in 1..=size {
        let opcode = ["iadd", "imul", "bxor", "isub", "umulhi"][k % 5];
        writeln!(out, "x{k} = {opcode} x{}, x{}", k - 1, k.saturating_sub(2 + k % 13))?;
    }
    writeln!(out, "last = freeze x{size}")
}

/// Diamonds, divergent and uniform in turn, with a store that keeps each a branch.
fn branches(out: &mut String, _: &mut String, size: usize) -> std::fmt::Result {
    let count = size / 8;
    for k in 0..count {
        let (tested, next) = (if k % 2 == 0 { &format!("x{k}") } else { "n" }, k + 1);
        writeln!(out, "c{k} = icmp.ult {tested}, {next}\nbrif c{k}, then{k}, else{k}")?;
        writeln!(out, "then{k}:\nstore x{k}, q[i]\na{k} = imul x{k}, i\njump join{k}(a{k})")?;
        writeln!(out, "else{k}:\nb{k} = iadd x{k}, n\njump join{k}(b{k})\njoin{k}(x{next}: i32):")?;
    }
    writeln!(out, "last = freeze x{count}")
}

/// Nests whose depth grows with the size, with trip counts that are divergent and uniform in turn.
fn loop_nests(out: &mut String, _: &mut String, size: usize) -> std::fmt::Result {
    let loops = size / 8;
    let depth = loops.isqrt();
    let mut sum = "x0".to_owned();
    for nest in 0..loops / depth {
        for k in nest * depth..(nest + 1) * depth {
            writeln!(out, "jump head{k}(0, {sum})\nhead{k}(j{k}: i32, s{k}: i32):")?;
            writeln!(out, "t{k} = bxor s{k}, j{k}")?;
            sum = format!("t{k}");
        }
        for k in (nest * depth..(nest + 1) * depth).rev() {
            writeln!(out, "u{k} = imul {sum}, x0\nnext{k} = iadd j{k}, 1")?;
            writeln!(out, "c{k} = icmp.ult next{k}, {}", ["n", "i"][k % 2])?;
            writeln!(out, "brif c{k}, head{k}(next{k}, u{k}), after{k}\nafter{k}:")?;
            sum = format!("u{k}");
        }
    }
    writeln!(out, "last = freeze {sum}")
}

/// One divergent switch.
fn switch(out: &mut String, _: &mut String, size: usize) -> std::fmt::Result {
    let cases = size / 5;
    out.push_str("switch x0, other");
    (0..cases).try_for_each(|k| write!(out, ", {}: case{k}", 3 * k))?;
    for k in 0..cases {
        writeln!(out, "\ncase{k}:\na{k} = imul i, {k}\nstore a{k}, p[i]\njump join(a{k})")?;
    }
    writeln!(out, "other:\njump join(0)\njoin(last: i32):")
}

/// A chain of divergent tests that all leave for one block.
fn early_exits(out: &mut String, _: &mut String, size: usize) -> std::fmt::Result {
    let count = size / 5;
    for k in 0..count {
        writeln!(out, "c{k} = icmp.eq x{k}, {k}\nbrif c{k}, join(x{k}), stay{k}\nstay{k}:")?;
        writeln!(out, "store x{k}, p[i]\nx{} = umulhi x{k}, x0", k + 1)?;
    }
    writeln!(out, "jump join(x{count})\njoin(last: i32):")
}

/// Keeps 300 values live, which is more than there are registers.
fn spills(out: &mut String, _: &mut String, size: usize) -> std::fmt::Result {
    const LIVE: usize = 300;
    for k in 1..=size {
        writeln!(out, "x{k} = umulhi x{}, x{}", k - 1, k.saturating_sub(LIVE))?;
    }
    writeln!(out, "last = freeze x{size}")
}

/// Loads and stores through two pointers that may overlap.
fn aliasing(out: &mut String, _: &mut String, size: usize) -> std::fmt::Result {
    let count = size / 8;
    for k in 0..count {
        writeln!(out, "a{k} = iadd i, {}\nv{k} = load.i32 p[a{k}]", 7 * k)?;
        writeln!(out, "x{} = iadd x{k}, v{k}\nstore x{k}, q[a{k}]", k + 1)?;
    }
    writeln!(out, "last = freeze x{count}")
}

/// Many calls of small functions that branch.
fn inlining(out: &mut String, functions: &mut String, size: usize) -> std::fmt::Result {
    let (calls, callees) = (size / 8, size / 100);
    for k in 0..calls {
        writeln!(out, "x{} = call %f{}(x{k}, i, q)", k + 1, k % callees)?;
    }
    for k in 0..callees {
        writeln!(functions, "function %f{k}(x: i32, y: i32, to: ptr.global) -> i32 {{")?;
        writeln!(
            functions,
            "a = imul x, y\nb = iadd a, {k}\nc = icmp.ult b, y\nbrif c, rare, done"
        )?;
        writeln!(functions, "rare:\nstore b, to\njump done\ndone:\nreturn b\n}}")?;
    }
    writeln!(out, "last = freeze x{calls}")
}

/// One loop that lanes leave by many ways, so that each way keeps a mask until the loop ends.
fn loop_exits(out: &mut String, _: &mut String, size: usize) -> std::fmt::Result {
    let count = size / 24;
    writeln!(out, "jump head(x0)\nhead(y0: i32):")?;
    for (k, next) in (0..count).zip(1..) {
        writeln!(out, "y{next} = load.i32 p[y{k}]\nc{k} = icmp.ult y{next}, n")?;
        writeln!(out, "brif c{k}, exit{k}, stay{k}\nstay{k}:")?;
    }
    writeln!(out, "jump head(y{count})")?;
    for k in 0..count {
        writeln!(out, "exit{k}:\nstore y{k}, q[{k}]\njump done(y{k})")?;
    }
    writeln!(out, "done(last: i32):")
}
