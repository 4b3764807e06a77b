//! Runs the commands of the tutorial. Its Rust is a doctest.
#![cfg(all(unix, feature = "cli"))]

use std::path::Path;
use std::process::Command;

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    let fenced = include_str!("../docs/tutorial.md").split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language))
}

#[test]
fn the_commands_print_what_the_tutorial_shows() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("square.wlir"), blocks("wlir\n").next().unwrap()).unwrap();
    let programs = Path::new(env!("CARGO_BIN_EXE_wavelift")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    for step in blocks("console").flat_map(|block| block.split("\n$ ").skip(1)) {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let mut shell = Command::new("sh");
        let output = shell.args(["-c", command]).env("PATH", &path).current_dir(&folder).output();
        let output = output.unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.success(), !shown.starts_with("error"), "{command}\n{printed}");
        for part in shown.lines().flat_map(|line| line.split("...")) {
            assert!(printed.contains(part), "{command}\n{printed}");
        }
    }
    assert!(folder.path().join("squares.bin").exists());
}
