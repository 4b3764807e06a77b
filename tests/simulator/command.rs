//! `wavelift run`, as a user types it.

use std::path::Path;
use std::process::Command;

const SCALE: &str = "\
kernel %scale(from: ptr.global, to: ptr.global, factor: f32) workgroup(4, 1, 1) {
    id = workitem_id.x
    value = load.f32 from[id]
    product = fmul value, factor
    store product, to[id]
    return
}
";

/// A folder that holds `scale.wlir`, and the numbers 1 to 4 in `in.npy`.
fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("scale.wlir"), SCALE).unwrap();
    std::fs::write(folder.path().join("in.npy"), npy("<f4", "False", [1.0, 2.0, 3.0, 4.0]))
        .unwrap();
    folder
}

/// A two by two array, as NumPy saves it.
fn npy(element: &str, fortran: &str, values: [f32; 4]) -> Vec<u8> {
    let header = format!("{{'descr': '{element}', 'fortran_order': {fortran}, 'shape': (2, 2), }}");
    let start = [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes()].concat();
    [start, values.map(f32::to_le_bytes).concat()].concat()
}

/// Runs the command, and gives what it printed as an error if it failed.
fn wavelift(folder: &Path, line: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavelift"));
    let output = command.current_dir(folder).args(line.split_whitespace()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    assert_ne!(output.status.code(), Some(101), "`{line}` panics");
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn arrays_keep_their_type_and_shape() {
    let folder = folder();
    for output in ["out:out.npy:f32[2,2]", "inout:in.npy:out.npy"] {
        let line = format!("run scale.wlir --arg in:in.npy --arg {output} --arg f32:0.5 --stats -");
        let statistics = wavelift(folder.path(), &line).unwrap();
        assert!(statistics.contains("\"cycles\"") && statistics.contains("\"instructions\""));
        let file = std::fs::read(folder.path().join("out.npy")).unwrap();
        let array = npyz::NpyFile::new(&file[..]).unwrap();
        assert_eq!(array.shape(), [2, 2]);
        assert_eq!(array.into_vec::<f32>().unwrap(), [0.5, 1.0, 1.5, 2.0]);
    }
}

#[test]
fn a_failed_run_says_why_and_leaves_its_outputs_whole() {
    let folder = folder();
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    write("out", b"precious");
    write("big.npy", &npy(">f4", "False", [0.0; 4]));
    write("fortran.npy", &npy("<f4", "True", [0.0; 4]));
    write("short.npy", &npy("<f8", "False", [0.0; 4]));
    write("text.npy", b"1,2,3,4");
    let cases = [
        ("in:in.npy out:out:16", "takes 3 arguments, not 2"),
        ("in:in.npy out:out:16 f64:2", "must have 4 bytes, not 8"),
        ("in:in.npy out:out:16 in:in.npy", "must be a value of 4 bytes"),
        ("i32:0 out:out:16 f32:2", "must be a buffer"),
        ("in:in.npy out:out:12 f32:2", "lane 3 writes 4 bytes"),
        ("in:in.npy out:out:99999999999 f32:2", "4 GiB"),
        ("in:in.npy out:out:many f32:2", "neither a count of bytes nor an array"),
        ("in:in.npy out:out:16 i8:128", "not a number of type i8"),
        ("in:absent out:out:16 f32:2", "cannot read `absent`"),
        ("in:big.npy out:out:16 f32:2", "big-endian"),
        ("in:fortran.npy out:out:16 f32:2", "Fortran order"),
        ("in:short.npy out:out:16 f32:2", "shorter than its shape"),
        ("in:text.npy out:out:16 f32:2", "cannot read `text.npy`"),
        ("inout:in.npy:out out:absent/out:16 f32:2", "cannot write `absent/out`"),
    ];
    for (arguments, words) in cases {
        let line = format!("run scale.wlir --arg {}", arguments.replace(' ', " --arg "));
        let error = wavelift(folder.path(), &line).unwrap_err();
        assert!(error.contains(words), "{arguments}: {error}");
        assert_eq!(std::fs::read(folder.path().join("out")).unwrap(), b"precious", "{arguments}");
    }
}

#[test]
fn a_fault_names_the_source_line_if_there_is_a_line_table() {
    let folder = folder();
    let arguments = "--arg in:in.npy --arg out:out:12 --arg f32:2";
    let fault = |file| wavelift(folder.path(), &format!("run {file} {arguments}")).unwrap_err();
    wavelift(folder.path(), "compile scale.wlir -t gfx942 -g -o lines.hsaco").unwrap();
    wavelift(folder.path(), "compile scale.wlir -t gfx942 -o plain.hsaco").unwrap();
    assert!(fault("scale.wlir").contains("scale.wlir:5"));
    assert!(fault("lines.hsaco").contains("scale.wlir:5"));
    assert!(!fault("plain.hsaco").contains("scale.wlir"));
}

#[test]
fn an_assembly_file_that_never_ends_is_stopped() {
    let folder = folder();
    let text = super::support::kernel_text("again: s_branch again", &super::target("gfx900"));
    let text = format!(".amdgcn_target \"amdgcn-amd-amdhsa--gfx900\"\n{text}");
    std::fs::write(folder.path().join("spin.s"), text).unwrap();
    let error = wavelift(folder.path(), "run spin.s --block 64 --step-limit 999").unwrap_err();
    assert!(error.contains("step limit of 999") && error.contains("s_branch"), "{error}");
}
