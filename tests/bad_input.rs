//! Whatever the text, the compiler gives code or an error, and can then be used again.

use std::fmt::Write;

use wavelift::ir::limits;
use wavelift::{Compiler, Error, Options};

const KERNELS: &str = r#"wlir 1
file "a b.cl"
global %table constant = f32 [1.0, 0x40000000, -inf]
global %tile workgroup 1024 align=16
global %"naïve" global 16 align=8 exported relocate(8, %table, 4) = i8 [1, 2, 255]

kernel %k(out: ptr.global no_alias align=4, buffer: i32x4, n: i32) workgroup(64) {
    slot = stack_slot 16 align=4 ; für später
    i = workitem_id.x at(0, 2, 5)
    jump loop(0, 0.0)
loop(j: i32, sum: f32):
    t = load.f32 %table[j]
    m, e = call %split(t)
    store m, slot[e] volatile
    next = fadd sum, m contract no_nan
    j1 = iadd j, 1 nuw
    more = icmp.slt j1, n
    brif more, loop(j1, next), done
done:
    old = atomic_rmw.fadd next, out[i] scope=agent order=acq_rel
    v = buffer_load.f16x4 buffer, i, 8, n indexed cache=1
    lane = extract_lane v, e
    store lane, %tile[i]
    barrier
    wide = sextend.i64 i
    q = udiv wide, 10
    total = reduce_wave.umax q
    store total, out offset=4096
    switch i, last, 1: last, -1: never
never:
    trap
last:
    return
}

function %split(x: f32) -> f32, i32 no_inline {
    e = frexp_exponent x
    return x, e
}
"#;

fn options(target: &str) -> Options {
    Options::new(target.parse().unwrap())
}

fn bytes(compiler: &mut Compiler, text: &str) -> Vec<u8> {
    compiler.compile_text(text, &options("gfx1100")).unwrap().bytes
}

/// Compiles, and expects any error to name a line of the text unless it is about the whole.
fn survive(compiler: &mut Compiler, text: &str, target: &str) -> bool {
    let mut compile =
        std::panic::AssertUnwindSafe(|| compiler.compile_text(text, &options(target)));
    let outcome = std::panic::catch_unwind(move || (*compile)());
    let Err(error) = outcome.unwrap_or_else(|_| panic!("on {target}:\n{text}")) else {
        return true;
    };
    let lines = 1..=text.split('\n').count() as u32;
    let placed = error.line.is_some_and(|line| lines.contains(&line));
    assert!(placed || error.message.contains("no kernel"), "{error}:\n{text}");
    false
}

/// Expects an error, after which the same compiler gives the same code as a new one.
fn refusal(text: &str, options: &Options) -> Error {
    let mut compiler = Compiler::new();
    let error = compiler.compile_text(text, options).unwrap_err();
    assert_eq!(bytes(&mut compiler, KERNELS), bytes(&mut Compiler::new(), KERNELS));
    error
}

#[test]
fn truncated_text() {
    let mut compiler = Compiler::new();
    for (end, _) in KERNELS.char_indices() {
        survive(&mut compiler, &KERNELS[..end], "gfx1100");
    }
    assert_eq!(bytes(&mut compiler, KERNELS), bytes(&mut Compiler::new(), KERNELS));
}

/// `WAVELIFT_MUTANTS` asks for a longer run.
#[test]
fn mutated_text() {
    const WORDS: &str = "0 -1 4294967295 0x7fffffff 99999999999999999999 1e400 undef null nan i1 \
        i7 i128 f64 bf16 i8x256 ptr.private load.i1x3 load.i128 buffer_load.i8x5 sextend.i77 \
        constant.i32 hold param call call_indirect return unreachable sdiv fdiv ballot.i32 shader \
        kernel function \" \\ % ( ) [ ] { } , : = ; \n é \0 \u{feff} -> dynamic";
    let count = std::env::var("WAVELIFT_MUTANTS").map_or(3000, |count| count.parse().unwrap());
    let is_word = |c: char| c.is_alphanumeric() || "_.-".contains(c);
    let tokens: Vec<_> = KERNELS.split_inclusive(|c| !is_word(c)).collect();
    let tokens: Vec<_> = (tokens.iter())
        .flat_map(|token| {
            <[_; 2]>::from(token.split_at(token.trim_end_matches(|c| !is_word(c)).len()))
        })
        .filter(|token| !token.is_empty())
        .collect();
    let words: Vec<_> = (0..tokens.len()).filter(|&at| tokens[at].starts_with(is_word)).collect();
    let others: Vec<_> = WORDS.split(' ').collect();
    let (mut compiler, mut compiled) = (Compiler::new(), 0);
    for seed in 0..count {
        let (mut random, mut mutant) = (fastrand::Rng::with_seed(seed), tokens.clone());
        for _ in 0..random.usize(1..3) {
            let (word, anywhere) =
                (words[random.usize(..words.len())], random.usize(..tokens.len()));
            match random.u8(..5) {
                0 => mutant[anywhere] = "",
                1 => mutant[anywhere] = others[random.usize(..others.len())],
                2 => mutant[word] = others[random.usize(..others.len())],
                _ => mutant[word] = tokens[words[random.usize(..words.len())]],
            }
        }
        let target = ["gfx803", "gfx942", "gfx1201"][seed as usize % 3];
        compiled += u64::from(survive(&mut compiler, &mutant.concat(), target));
    }
    assert!((count / 50..count / 2).contains(&compiled), "{compiled} mutants compiled");
    assert_eq!(bytes(&mut compiler, KERNELS), bytes(&mut Compiler::new(), KERNELS));
}

#[test]
fn ordinary_files_give_the_same_bytes() {
    let mut compiler = Compiler::new();
    let clean = bytes(&mut compiler, KERNELS);
    for text in [
        KERNELS.replace('\n', "\r\n"),
        format!("\u{feff}{KERNELS}"),
        KERNELS.replace("    ", "\t").replace(" = ", "\t=\t"),
        KERNELS.replace('\n', " \n\n"),
        KERNELS.trim_end().into(),
    ] {
        assert!(bytes(&mut compiler, &text) == clean, "{text:?}");
    }
    assert!(compiler.compile_text(KERNELS, &options("GFX1100")).unwrap().bytes == clean);
}

#[test]
fn what_is_no_program() {
    for text in ["", "; only a comment\n", "function %f()"] {
        assert!(refusal(text, &options("gfx1100")).message.contains("no kernel"));
    }
    assert!(refusal("BC\u{c0}\u{de}", &options("gfx1100")).to_string().contains("bitcode"));
}

#[test]
fn more_than_the_target_has() {
    let error = refusal(&KERNELS.replace("workgroup 1024", "workgroup 65537"), &options("gfx1100"));
    assert!(error.message.contains("65537 bytes of workgroup memory"), "{error}");
    assert_eq!((error.function.as_deref(), error.line), (Some("k"), Some(7)));

    let error = refusal(&KERNELS.replace("stack_slot 16", "stack_slot 999999"), &options("gfx942"));
    assert!(error.message.contains("the stack needs") && error.line.is_some(), "{error}");

    for (vgprs, sgprs) in [(Some(0), None), (Some(1), None), (None, Some(0)), (None, Some(3))] {
        let mut tight = options("gfx942");
        (tight.max_vgprs, tight.max_sgprs) = (vgprs, sgprs);
        let error = refusal(KERNELS, &tight);
        assert!(error.message.contains("GPR") && error.line.is_some(), "{error}");
    }
}

fn numbered(count: usize, piece: fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

/// Each text ends in nonsense, which the reader must not reach.
#[test]
fn reading_stops_at_a_limit() {
    let kernel = |body: String| format!("kernel %k(p: ptr.global, x: i32) {{\n{body} ?\n}}");
    let wide = "store 1:i8x256, p\n".repeat(limits::OPERANDS / 512 + 1) + "return\n}\n";
    let two = format!("function %f(p: ptr.global) {{\n{wide}function %g(p: ptr.global) {{\n{wide}");
    let cases = [
        (two + &kernel(String::new()), "a text has at most 16777216 operands"),
        (format!("kernel %k({}?", "p: i32, ".repeat(5000)), "4096 parameters"),
        (format!("function %f() -> {}?", "i32, ".repeat(5000)), "4096 results"),
        (kernel("a, ".repeat(5000)), "4096 results"),
        (kernel(format!("vector {}", "x, ".repeat(70_000))), "65535 operands"),
        (kernel("b:\n".repeat(limits::BLOCKS + 1)), "blocks"),
        (kernel(format!("b:\nswitch x, b{}", ", 1: b".repeat(limits::EDGES))), "ways out"),
        ("file \"a\"\n".repeat(limits::SYMBOLS + 1) + "?", "files"),
        (numbered(limits::SYMBOLS + 1, |at| format!("global %{at} global\n")) + "?", "variables"),
        (numbered(limits::SYMBOLS + 1, |at| format!("@g{at} = global i8 0\n")) + "?", "variables"),
        ("?".repeat(limits::TEXT_BYTES + 1), "over 64 MiB"),
        (format!("kernel %k{}", "(".repeat(1 << 20)), "found `(`"),
    ];
    for (text, cause) in cases {
        let error = refusal(&text, &options("gfx1100"));
        assert!(error.message.contains(cause) && error.line.is_some(), "{cause}: {error}");
    }
}

#[test]
fn little_text_cannot_ask_for_much_data() {
    let half = limits::DATA_BYTES / 2 + 1;
    let text = format!("global %a constant {half}\nglobal %b global {half} = i8 [1]\n{KERNELS}");
    let error = refusal(&text, &options("gfx1100"));
    assert!(error.message.contains("256 MiB") && error.line == Some(2), "{error}");

    let target = "gfx1100".parse().unwrap();
    let text = format!(".data\n.byte 1\n.rodata\n.zero {}", limits::DATA_BYTES);
    let error = wavelift::assembler::assemble(&text, &target).unwrap_err();
    assert!(error.message.contains("256 MiB") && error.line == Some(4), "{error}");
}

#[test]
fn a_call_tree_that_doubles_is_not_inlined_whole() {
    let level = |at| {
        let next = at + 1;
        format!(
            "function %f{at}(p: ptr.global) {{\ncall %f{next}(p)\ncall %f{next}(p)\nreturn\n}}\n"
        )
    };
    let text = numbered(60, level)
        + "function %f60(p: ptr.global) {\nstore 1:i32, p volatile\nreturn\n}\n"
        + "kernel %k(p: ptr.global) {\ncall %f0(p)\nreturn\n}";
    assert!(bytes(&mut Compiler::new(), &text).len() < 4 << 20);
}

#[test]
fn a_nest_of_counted_loops_is_not_unrolled_whole() {
    let open = |at| format!("jump l{at}(0)\nl{at}(i{at}: i32):\n");
    let close = |outward| {
        let at = 299 - outward;
        format!(
            "n{at} = iadd i{at}, 1\nm{at} = icmp.ult n{at}, 2\n\
             brif m{at}, l{at}(n{at}), e{at}\ne{at}:\n"
        )
    };
    let body = numbered(300, open) + "store i0, p volatile\n" + &numbered(300, close);
    let text = format!("kernel %k(p: ptr.global) {{\n{body}return\n}}");
    assert!(bytes(&mut Compiler::new(), &text).len() < 1 << 20);
}

/// Compiles 100,000 links, each written from its number and the next, on a small stack.
fn chain(link: fn(&mut String, u32, u32)) {
    let compile = move || {
        let mut text = String::from("kernel %k(p: ptr.global) {\nv0 = workitem_id.x\n");
        (0..100_000).for_each(|number| link(&mut text, number, number + 1));
        bytes(&mut Compiler::new(), &(text + "store v100000, p\nreturn\n}"))
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(compile).unwrap().join().unwrap();
}

#[test]
fn a_chain_of_blocks_needs_no_deep_stack() {
    chain(|text, at, next| writeln!(text, "jump b{next}(v{at})\nb{next}(v{next}: i32):").unwrap());
}

#[test]
fn a_chain_of_values_needs_no_deep_stack() {
    chain(|text, at, next| {
        let op = ["iadd", "bxor", "imul"][at as usize % 3];
        writeln!(text, "v{next} = {op} v{at}, v{}", at / 2 * 2).unwrap();
    });
}
