//! The `compile`, `bench`, `compare` and `completions` commands, as people use them.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use tempfile::{TempDir, tempdir};

const VECTOR_ADD: &str = include_str!("../examples/vector_add.wlir");

fn wavelift(folder: &Path, arguments: &[&str], input: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavelift"));
    command.current_dir(folder).args(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

fn succeeds(folder: &TempDir, line: &str) -> String {
    let output = wavelift(folder.path(), &Vec::from_iter(line.split(' ')), "");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn fails(folder: &TempDir, line: &str) -> String {
    let output = wavelift(folder.path(), &Vec::from_iter(line.split(' ')), "");
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

#[test]
fn ordinary_spellings_give_the_same_bytes() {
    let saved = format!("\u{feff}; größe\n{}", VECTOR_ADD.trim_end());
    let saved = saved.replace('\n', "\r\n").replace("    ", "\t");
    let folder = folder_with(&[("add.wlir", VECTOR_ADD), ("my kernel.wlir", &saved)]);
    succeeds(&folder, "compile add.wlir -t gfx1100");
    let clean = fs::read(folder.path().join("add.hsaco")).unwrap();
    for (input, text) in [("my kernel.wlir", ""), ("-", VECTOR_ADD)] {
        let arguments = ["compile", input, "--target", "GFX1100", "-o", "-"];
        assert_eq!(wavelift(folder.path(), &arguments, text).stdout, clean);
    }
}

#[test]
fn an_error_shows_its_line_and_leaves_the_output_whole() {
    let broken = VECTOR_ADD.replace("fadd x, y", "fadd x, z");
    let folder = folder_with(&[("add.wlir", &broken), ("add.hsaco", "earlier")]);
    let message = fails(&folder, "compile add.wlir -t gfx1100");
    assert!(message.contains("add.wlir:") && message.contains("total = fadd x, z"), "{message}");
    assert_eq!(fs::read(folder.path().join("add.hsaco")).unwrap(), b"earlier");
    assert!(fails(&folder, "compile add.wlir -t gfx1100x").contains("gfx1100`"));
    assert!(fails(&folder, "compile missing.wlir -t gfx1100").contains("missing.wlir"));
}

#[test]
fn carriage_returns_alone_are_named() {
    let folder = folder_with(&[("add.wlir", &VECTOR_ADD.replace('\n', "\r"))]);
    assert!(fails(&folder, "compile add.wlir -t gfx1100").contains("carriage return"));
}

#[test]
fn an_error_does_not_repeat_a_huge_line() {
    let broken = VECTOR_ADD.replace("fadd x, y", &format!("fadd x, {}", "z".repeat(1 << 20)));
    let message = fails(&folder_with(&[("add.wlir", &broken)]), "compile add.wlir -t gfx1100");
    assert!(message.contains("add.wlir:") && message.len() < 1 << 15);
}

#[cfg(unix)]
#[test]
fn endless_input_is_refused() {
    for line in ["compile /dev/zero -t gfx1100", "asm /dev/zero -t gfx1100"] {
        assert!(fails(&folder_with(&[]), line).contains("over 64 MiB"));
    }
}

#[test]
fn many_compiles_give_the_bytes_of_single_ones() {
    let other = VECTOR_ADD.replace("fadd", "fmul");
    let folder = folder_with(&[("add.wlir", VECTOR_ADD), ("mul.wlir", &other)]);
    succeeds(&folder, "compile add.wlir mul.wlir -t gfx942,gfx1201 -o all");
    succeeds(&folder, "compile mul.wlir -t gfx1201 -o one.hsaco");
    assert_eq!(fs::read_dir(folder.path().join("all")).unwrap().count(), 4);
    let [among, alone] =
        ["all/mul.gfx1201.hsaco", "one.hsaco"].map(|name| folder.path().join(name));
    assert_eq!(fs::read(among).unwrap(), fs::read(alone).unwrap());
}

#[test]
fn statistics_are_json() {
    let named = VECTOR_ADD.replace("%vector_add", r#"%"a\22b""#);
    let folder = folder_with(&[("add.wlir", &named)]);
    let text = succeeds(&folder, "compile add.wlir -t gfx1100 --stats=json");
    let statistics: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!(statistics["kernels"][0]["name"], "a\"b");
    assert_eq!(statistics["kernels"][0]["occupancy"], 16);
}

#[test]
fn optimised_ir_compiles_again() {
    let text = "global %table constant = i32 [5, 6]
        kernel %k(out: ptr.global, n: i32) {
            x = load.i32 %table[n]
            store x, out
            return
        }";
    let folder = folder_with(&[("k.wlir", text)]);
    succeeds(&folder, "compile k.wlir -t gfx1100 --emit ir -o again.wlir");
    succeeds(&folder, "run again.wlir --block 1 --arg out:result:4 --arg i32:1");
    assert_eq!(fs::read(folder.path().join("result")).unwrap(), 6u32.to_le_bytes());
}

#[test]
fn compare_names_what_changed() {
    let longer = VECTOR_ADD.replace("fadd", "fdiv");
    let folder = folder_with(&[("a.wlir", VECTOR_ADD), ("b.wlir", VECTOR_ADD)]);
    succeeds(&folder, "compile a.wlir b.wlir -t gfx1100 -o old");
    fs::write(folder.path().join("b.wlir"), longer).unwrap();
    succeeds(&folder, "compile a.wlir b.wlir -t gfx1100 -o new");
    let text = succeeds(&folder, "compare old new");
    assert!(text.starts_with("b.hsaco vector_add: instructions "), "{text}");
    assert!(text.contains("1 of 2 kernels changed") && !text.contains("a.hsaco"), "{text}");
    assert_eq!(succeeds(&folder, "compare old old"), "0 of 2 kernels changed\n");
    assert!(fails(&folder, "compare old a.wlir").contains("not an AMDGPU code object"));
}

#[test]
fn bench_prints_a_time_for_each_file() {
    let folder = folder_with(&[("add.wlir", VECTOR_ADD)]);
    let text = succeeds(&folder, "bench -t gfx1100 --runs 1 add.wlir");
    let (path, time) = text.trim_end().split_once('\t').unwrap();
    assert!(path == "add.wlir" && time.parse::<f64>().is_ok(), "{text}");
}

#[test]
fn completions_know_the_flags() {
    assert!(succeeds(&folder_with(&[]), "completions bash").contains("--max-vgprs"));
}
