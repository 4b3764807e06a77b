//! Holds the waits, cache operations and cache bits of ordered accesses against `llc-22`'s. No
//! simulator would notice a missing one.
//!
//! Each case is a function with one access between two markers. Every counter is pending at the
//! first marker, so that neither compiler can leave a wait out.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use wavelift::{Compiler, Options, Target};

const SCOPES: [&str; 10] = [
    "",
    "agent",
    "workgroup",
    "wavefront",
    "singlethread",
    "one-as",
    "agent-one-as",
    "workgroup-one-as",
    "wavefront-one-as",
    "singlethread-one-as",
];
const ORDERS: [&str; 5] = ["monotonic", "acquire", "release", "acq_rel", "seq_cst"];
const GENERIC: u32 = 0;
const GLOBAL: u32 = 1;
const LDS: u32 = 3;
const PRIVATE: u32 = 5;
const INTEGER_UPDATES: &str =
    "xchg add sub and nand or xor min max umin umax uinc_wrap udec_wrap usub_cond usub_sat";
const FLOAT_UPDATES: &str = "fadd fsub fmin fmax fminimum fmaximum";
const PROMISES: [&str; 4] = [
    "",
    ", !amdgpu.no.remote.memory !0",
    ", !amdgpu.no.fine.grained.memory !0",
    ", !amdgpu.no.fine.grained.memory !0, !amdgpu.ignore.denormal.mode !0",
];

struct Case {
    space: u32,
    ty: &'static str,
    /// It reads `%p`, `%x` and `%z`, and may define `%y`, which is then used.
    code: String,
}

fn orderings(cases: &mut Vec<Case>) {
    let mut add = |space, code| cases.push(Case { space, ty: "i32", code });
    for (scope, order) in SCOPES.iter().flat_map(|scope| ORDERS.map(|order| (scope, order))) {
        let how = format!("syncscope(\"{scope}\") {order}");
        if order != "monotonic" {
            add(GLOBAL, format!("fence {how}"));
        }
        for space in [GENERIC, GLOBAL, LDS] {
            let p = format!("ptr addrspace({space}) %p");
            if !order.contains("rel") {
                add(space, format!("%y = load atomic i32, {p} {how}, align 4"));
            }
            if !order.contains("acq") {
                add(space, format!("store atomic i32 %x, {p} {how}, align 4"));
            }
            add(space, format!("%y = atomicrmw add {p}, i32 %x {how}"));
            add(space, format!("%unused = atomicrmw add {p}, i32 %x {how}"));
            let failures =
                if order == "release" { &["monotonic", "acquire"][..] } else { &["monotonic"] };
            for failure in failures {
                let exchange = format!("%both = cmpxchg {p}, i32 %x, i32 %z {how} {failure}");
                add(space, exchange + "\n  %y = extractvalue { i32, i1 } %both, 0");
            }
        }
    }
}

fn hints(cases: &mut Vec<Case>) {
    let mut add = |space, code| cases.push(Case { space, ty: "i32", code });
    for space in [GENERIC, GLOBAL, LDS, PRIVATE] {
        let p = format!("ptr addrspace({space}) %p");
        for (volatile, hint) in
            [("volatile", ""), ("", ", !nontemporal !1"), ("volatile", ", !nontemporal !1")]
        {
            add(space, format!("%y = load {volatile} i32, {p}{hint}"));
            add(space, format!("store {volatile} i32 %x, {p}{hint}"));
        }
        if space != PRIVATE {
            add(space, format!("%y = load atomic volatile i32, {p} monotonic, align 4"));
            add(space, format!("store atomic volatile i32 %x, {p} monotonic, align 4"));
            add(space, format!("%y = atomicrmw volatile add {p}, i32 %x monotonic"));
        }
    }
}

/// Which updates are one instruction and which a loop, by what is promised of the memory.
fn updates(cases: &mut Vec<Case>) {
    let integers = INTEGER_UPDATES.split(' ').flat_map(|op| ["i32", "i64"].map(|ty| (op, ty)));
    let floats = ["float", "double", "<2 x half>", "<2 x bfloat>"];
    let floats = FLOAT_UPDATES.split(' ').flat_map(|op| floats.map(|ty| (op, ty)));
    for (op, ty) in integers.chain(floats) {
        let mut add = |space, scope, promise| {
            let p = format!("ptr addrspace({space}) %p");
            let how = format!("syncscope(\"{scope}\") acq_rel{promise}");
            // Otherwise both compilers first test whether a generic address is private.
            let code = format!("%y = atomicrmw {op} {p}, {ty} %x {how}, !noalias.addrspace !2");
            cases.push(Case { space, ty, code });
        };
        add(LDS, "workgroup", "");
        for (scope, promise) in ["", "agent"].iter().flat_map(|&s| PROMISES.map(|p| (s, p))) {
            if op == "fadd" || !promise.contains("denormal") {
                add(GLOBAL, scope, promise);
            }
        }
        add(GENERIC, "agent", "");
        add(GENERIC, "agent", PROMISES[3]);
    }
}

fn module(cases: &[Case]) -> String {
    let function = |(number, Case { space, ty, code }): (usize, &Case)| {
        let result = if code.contains("%y =") { "%y" } else { "%x" };
        format!(
            "define amdgpu_cs void @case{number}(ptr addrspace({space}) %p, {ty} %x, {ty} %z,
    ptr addrspace(1) %from, ptr addrspace(1) %to, ptr addrspace(3) %shared, i32 %word) {{
  %early = load i32, ptr addrspace(1) %from
  store i32 %word, ptr addrspace(1) %to
  store i32 %word, ptr addrspace(3) %shared
  call void @llvm.amdgcn.sched.barrier(i32 0)
  call void @llvm.amdgcn.s.sleep(i32 1)
  call void @llvm.amdgcn.sched.barrier(i32 0)
  {code}
  call void @llvm.amdgcn.sched.barrier(i32 0)
  call void @llvm.amdgcn.s.sleep(i32 2)
  call void @llvm.amdgcn.sched.barrier(i32 0)
  store i32 %early, ptr addrspace(3) %shared
  store {ty} {result}, ptr addrspace(1) %to
  ret void
}}
"
        )
    };
    cases.iter().enumerate().map(function).collect::<String>()
        + "!0 = !{}\n!1 = !{i32 1}\n!2 = !{i32 5, i32 6}\n"
}

/// The counters that an instruction brings to 0, if it is a wait.
fn drained(line: &str) -> Option<Vec<&str>> {
    let (name, operands) = line.split_once(' ')?;
    Some(match name {
        "s_waitcnt" => operands.split(' ').filter_map(|count| count.strip_suffix("(0)")).collect(),
        "s_waitcnt_vscnt" => vec!["vscnt"],
        _ if operands == "0x0" => name.strip_prefix("s_wait_")?.split('_').collect(),
        _ => return None,
    })
}

/// A memory instruction's name and cache policy.
fn access(line: &str) -> Option<String> {
    let mut words = line.split([' ', ',']);
    // Where a target has both, llc reaches private memory through a descriptor.
    let name = words.next()?;
    let name = name.replace("buffer_load", "scratch_load").replace("buffer_store", "scratch_store");
    let families = ["global_", "flat_", "scratch_", "buffer_", "ds_"];
    let bits = ["glc", "slc", "dlc", "sc0", "sc1", "nt", "scc"];
    let policy = words.filter(|word| {
        bits.contains(word) || word.starts_with("th:") || word.starts_with("scope:")
    });
    (families.iter().any(|family| name.starts_with(family)))
        .then(|| policy.fold(name.clone(), |all, word| all + " " + word))
}

/// What happens between the markers of one function.
fn events(function: &str) -> Vec<String> {
    let lines = function.lines().map(|line| line.split(';').next().unwrap().trim());
    let mut lines: Vec<_> = lines.skip_while(|&line| line != "s_sleep 1").collect();
    lines.truncate(lines.iter().position(|&line| line == "s_sleep 2").expect(function));
    // In a loop, waits for data mingle with the model's, and the first load is only a guess.
    if lines.iter().any(|line| line.starts_with("s_cbranch")) {
        let accesses = lines.iter().filter_map(|line| access(line));
        let rest = accesses.filter(|name| !name.contains("_load") && !name.contains("_read"));
        return rest.chain(["in a loop".into()]).collect();
    }
    let (mut events, mut waits) = (Vec::new(), BTreeSet::new());
    for line in lines.into_iter().chain(["global_end"]) {
        // Nothing here uses the other counters.
        let is_used = |name: &&str| !["expcnt", "samplecnt", "bvhcnt", "kmcnt"].contains(name);
        waits.extend(drained(line).into_iter().flatten().filter(is_used));
        if let Some(access) = access(line) {
            events.extend((!waits.is_empty()).then(|| format!("{:?}", std::mem::take(&mut waits))));
            events.push(access);
        }
    }
    events.pop();
    events
}

fn by_case(assembly: &str) -> Vec<Vec<String>> {
    assembly.split("\ncase").skip(1).map(events).collect()
}

fn llc(text: &str, target: &Target) -> String {
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, text).unwrap();
    let output = Command::new("llc-22")
        .args(["-mtriple=amdgcn", "-o", "-", "-O1"])
        .arg(format!("-mcpu={}", target.processor().name))
        .arg("-mattr=+cumode,+flat-for-global")
        .arg(input.path())
        .output()
        .expect("llc-22 is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn crashes_llc(case: &Case, target: &str) -> bool {
    let is_extremum = case.code.contains("fmin ") || case.code.contains("fmax ");
    case.code.contains("usub") && case.space != GLOBAL && target.starts_with("gfx1")
        || target == "gfx700" && is_extremum && case.ty == "double" && case.space != LDS
}

/// llc branches on the address's space to reach the instructions that flat memory lacks. We loop.
fn is_split_by_llc(case: &Case, target: &str) -> bool {
    let is_allowed_add = case.code.contains("fadd") && case.code.contains("denormal");
    target == "gfx90a" && is_allowed_add && case.space == GENERIC && case.ty == "float"
}

fn check(name: &str) {
    let mut cases = Vec::new();
    [orderings, hints, updates].iter().for_each(|family| family(&mut cases));
    cases.retain(|case| !crashes_llc(case, name) && !is_split_by_llc(case, name));
    let (text, mut options) = (module(&cases), Options::new(name.parse().unwrap()));
    options.keep_listing = true;
    let listing = Compiler::new().compile_text(&text, &options).unwrap().listing.unwrap();
    let (ours, theirs) = (by_case(&format!("\n{listing}")), by_case(&llc(&text, &options.target)));
    assert_eq!([ours.len(), theirs.len()], [cases.len(); 2]);
    let mut differences = BTreeMap::<_, Vec<_>>::new();
    for ((case, ours), theirs) in cases.iter().zip(ours).zip(theirs) {
        if ours != theirs {
            differences.entry((ours.join("; "), theirs.join("; "))).or_default().push(&case.code);
        }
    }
    for ((ours, theirs), cases) in &differences {
        println!("{} and {} more\n  ours: {ours}\n  llc:  {theirs}", cases[0], cases.len() - 1);
    }
    assert!(differences.is_empty(), "{} sequences differ", differences.len());
}

macro_rules! targets {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

targets!(gfx700 gfx803 gfx900 gfx908 gfx90a gfx942 gfx950 gfx1010 gfx1030 gfx1100 gfx1201);
