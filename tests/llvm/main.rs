//! LLVM text as people really save it, and text that is broken or too large.
//!
//! `filetests/llvm/` checks what valid text means. `ROUNDS=100000` makes a longer campaign here.

#![cfg(feature = "llvm")]

mod mutate;

use std::fmt::Write;

use wavelift::ir::{Module, Origin};
use wavelift::llvm::Importer;
use wavelift::{Compiler, Error, Options};

const SAMPLES: [&str; 8] = [
    include_str!("../../filetests/llvm/aggregates.ll"),
    include_str!("../../filetests/llvm/arithmetic.ll"),
    include_str!("../../filetests/llvm/clang.ll"),
    include_str!("../../filetests/llvm/typed-pointers.ll"),
    include_str!("../../filetests/llvm/vectors.ll"),
    include_str!("../../filetests/llvm/waves.ll"),
    include_str!("../../filetests/llvm/math.ll"),
    include_str!("../../filetests/llvm/fat-pointers.ll"),
];

fn options() -> Options {
    Options::new("gfx1100".parse().unwrap())
}

fn kernel(body: &str) -> String {
    format!("define amdgpu_kernel void @k(ptr addrspace(1) %out) {{\n{body}\n  ret void\n}}\n")
}

/// Imports on the smallest stack that is promised to do.
fn import(text: String) -> Result<Module, Error> {
    let read = move || {
        let mut module = Module::default();
        Importer::default().import(&text, true, &mut module).map(|()| module)
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(read).unwrap().join().unwrap()
}

#[track_caller]
fn assert_refused(text: String, cause: &str) {
    let error = import(text).map(drop).unwrap_err();
    assert!(error.message.contains(cause) && error.line.is_some(), "{error}");
}

#[test]
fn layout_and_comments_do_not_change_the_code() {
    let mut compiler = Compiler::new();
    for sample in &SAMPLES[2..4] {
        let clean = compiler.compile_text(sample, &options()).unwrap().bytes;
        let variants = [
            sample.replace('\n', "\r\n"),
            format!("\u{feff}{sample}"),
            sample.replace(' ', "\t"),
            sample.replace(", ", " ,  "),
            sample.replace(", ", ","),
            sample.replace("\n  ", "\n"),
            sample.trim_end().to_owned(),
            sample.replace('\n', " ; größer } \" {\n"),
            sample.replace("%sum", "%\"Σ of {all};\"").replace("%list", "%\"struct.list<é>\""),
        ];
        for (index, text) in variants.iter().enumerate() {
            let bytes = compiler.compile_text(text, &options()).map(|object| object.bytes);
            assert!(bytes.as_ref() == Ok(&clean), "variant {index}: {:?}", bytes.err());
        }
    }
}

#[test]
fn broken_text_gives_a_located_error() {
    let rounds = std::env::var("ROUNDS").map_or(600, |count| count.parse().unwrap());
    let (mut compiler, mut refused) = (Compiler::new(), 0);
    for seed in 0..rounds {
        let sample = SAMPLES[seed as usize % SAMPLES.len()];
        let text = mutate::mutate(sample, &mut fastrand::Rng::with_seed(seed));
        // Compiling what is valid takes far longer than reading it.
        let outcome = match seed % 7 {
            0 => compiler.compile_text(&text, &options()).map(drop),
            _ => compiler.parse(&text).map(drop),
        };
        if let Err(error) = outcome {
            assert!(error.line.is_some(), "seed {seed}: {error}");
            refused += 1;
        }
    }
    assert!(refused > rounds / 2);
    compiler.compile_text(SAMPLES[3], &options()).unwrap();
}

#[test]
fn other_files_are_named_for_what_they_are() {
    assert_refused(String::new(), "no kernel");
    assert_refused("BC\u{fffd}\u{fffd}5\u{14}\0\0".into(), "bitcode");
    assert_refused("#include <stdio.h>\n".into(), "expected a definition");
}

#[test]
fn deep_nesting_is_refused() {
    let nest = |open: &str, core: &str, close: &str| {
        [&open.repeat(9999), core, &close.repeat(9999)].concat()
    };
    let store = |value: String| kernel(&format!("store {value}, ptr addrspace(1) %out"));
    assert_refused(store(nest("[1 x ", "i8", "]") + " undef"), "nest");
    assert_refused(store(nest("{", "i8", "}") + " undef"), "nest");
    assert_refused(store(nest("i32 add (i32 1, ", "i32 1", ")")), "nest");
    assert_refused(store(nest("ptr getelementptr (i8, ", "ptr null", ", i32 1)")), "nest");
    assert_refused(store("%t undef".into()) + "%t = type { %t }", "nest");
    assert_refused(store("ptr @a".into()) + "@a = alias i8, ptr @a", "nest");
    let chain = (0..99).map(|level| format!("%t{level} = type {{ %t{} }}\n", level + 1));
    assert_refused(store("%t0 undef".into()) + &chain.collect::<String>(), "nest");
    let (ty, value) = (0..60).fold(("i8".to_owned(), "1".to_owned()), |(ty, value), _| {
        (format!("{{{ty}}}"), format!("{{{ty} {value}}}"))
    });
    import(store(format!("{ty} {value}")) + &format!("@g = global {ty} {value}")).unwrap();
    let location = kernel("fence acquire, !dbg !0") + "!0 = !DILocation(line: 1, scope: !0)";
    assert_refused(location, "nest");
}

#[test]
fn little_text_cannot_ask_for_much_work() {
    let load = |ty: &str| kernel(&format!("%x = load {ty}, ptr addrspace(1) %out"));
    assert_refused(load("<257 x i32>"), "257 lanes");
    assert_refused(load("[4097 x i32]"), "4096 members");
    assert_refused(load("[4294967296 x [4294967296 x i32]]"), "2^40 bytes");
    let sparse =
        "@g = addrspace(1) global { [999999999 x i8], i8 } { [999999999 x i8] undef, i8 1 }";
    assert_refused(kernel("") + sparse, "256 MiB");

    let mut doubling = kernel("store ptr @a0, ptr addrspace(1) %out") + "@a5 = global i8 0\n";
    for level in 0..5 {
        let next = format!("i64 ptrtoint (ptr @a{} to i64)", level + 1);
        let indices = [next.as_str(); 16].join(", ");
        let ty = "[1 x ".repeat(15) + "i8" + &"]".repeat(15);
        writeln!(doubling, "@a{level} = alias i8, getelementptr ({ty}, ptr null, {indices})")
            .unwrap();
    }
    assert_refused(doubling, "too often");
}

#[test]
fn long_chains_need_no_stack() {
    let mut body = String::from("  br label %b0\nb20000:");
    let mut tail = String::new();
    // Each block comes before the one that leads to it.
    for index in (0..20_000).rev() {
        let next = index + 1;
        writeln!(tail, "b{index}:\n  %v{next} = add i32 %v{index}, 1\n  br label %b{next}")
            .unwrap();
    }
    body.insert_str(0, "  %v0 = load i32, ptr addrspace(1) %out\n");
    let text = kernel(&body).replace("}\n", &(tail + "}"));
    let module = import(text).unwrap();
    assert_eq!(module.functions.values().next().unwrap().block_count(), 20_002);
}

#[test]
fn debug_locations_name_the_source() {
    let module = import(SAMPLES[2].to_owned()).unwrap();
    assert_eq!(module.files, [std::path::Path::new("/src").join("sum.cl").to_str().unwrap()]);
    let mut lines = (1..).zip(SAMPLES[2].lines());
    let (load, _) = lines.find(|(_, line)| line.contains("load i8")).unwrap();
    assert_eq!(module.origin(load), Some(Origin { file: 0, line: 3, column: 5 }));
}
