//! Holds every row of the instruction table, on every instruction set, against `llvm-mc-22`.

mod samples;

use std::collections::BTreeMap;
use std::process::Command;

use samples::{Sample, samples, targets};
use wavelift::target::PROCESSORS;
use wavelift::{Target, assembler, isa};

/// LLVM's own text and bytes for an instruction, or its complaint.
type Verdict = Result<(String, Vec<u8>), String>;

/// What `llvm-mc-22` makes of each line. It reads `.l` and `.h` only in a mode of their own.
fn llvm_mc(lines: &[&str], target: &Target, halves: bool) -> Vec<Verdict> {
    if lines.is_empty() {
        return Vec::new();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, lines.join("\n") + "\n").unwrap();
    let halves = if halves { ",+real-true16" } else { "" };
    let output = Command::new("llvm-mc-22")
        .args(["-triple=amdgcn", "-show-encoding"])
        .arg(format!("-mcpu={}", target.processor().name))
        .arg(format!("-mattr=+wavefrontsize{}{halves}", target.wave_size()))
        .arg(file.path())
        .output()
        .expect("llvm-mc-22 is installed");
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let errors: BTreeMap<usize, &str> = (stderr.lines())
        .filter_map(|line| line.split_once(": error: "))
        .map(|(place, message)| (place.rsplit(':').nth(1).unwrap().parse().unwrap(), message))
        .collect();
    let mut accepted = stdout.lines().filter_map(|line| line.split_once("; encoding: ["));
    let outcome = |number| {
        if let Some(message) = errors.get(&number) {
            return Err((*message).to_owned());
        }
        let (text, bytes) =
            accepted.next().unwrap_or_else(|| panic!("llvm-mc-22 stopped: {stderr}"));
        let byte = |hex: &str| u8::from_str_radix(&hex[2..4], 16).unwrap();
        Ok((text.trim().to_owned(), bytes.split(',').map(byte).collect()))
    };
    (1..=lines.len()).map(outcome).collect()
}

/// Our bytes must be LLVM's, decode to the same text, and come back from both spellings.
fn differences(samples: &[&Sample], target: &Target, halves: bool) -> Vec<String> {
    let lines: Vec<_> = samples.iter().map(|sample| sample.text.as_str()).collect();
    let (mut found, mut respelled) = (Vec::new(), Vec::new());
    for (sample, verdict) in samples.iter().zip(llvm_mc(&lines, target, halves)) {
        let mut report = |what: String| found.push(format!("{target}: `{}`: {what}", sample.text));
        let ours: Vec<u8> = sample.words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let decoded = isa::decode(&sample.words, target)
            .map(|it| it.display(target).with_half_suffixes(halves).to_string());
        if decoded.as_ref() != Ok(&sample.text) {
            report(format!("it decodes as {decoded:?}"));
        }
        let assembled = assembler::assemble_raw(&sample.text, target);
        if assembled.as_ref() != Ok(&ours) {
            report(format!("it assembles to {assembled:02x?}, not {ours:02x?}"));
        }
        match verdict {
            Err(message) => report(format!("LLVM refuses it: {message}")),
            Ok((_, bytes)) if bytes != ours => report(format!("{ours:02x?}, LLVM {bytes:02x?}")),
            Ok((spelling, _)) if spelling == sample.text => {}
            Ok((spelling, _)) => match assembler::assemble_raw(&spelling, target) {
                Ok(again) if again == ours => {}
                again => respelled.push((spelling, again)),
            },
        }
    }
    // LLVM's text drops bits that mean nothing, so then the two must agree on that text.
    let lines: Vec<_> = respelled.iter().map(|(spelling, _)| spelling.as_str()).collect();
    for ((spelling, ours), verdict) in respelled.iter().zip(llvm_mc(&lines, target, halves)) {
        if verdict.as_ref().is_ok_and(|(_, bytes)| ours.as_ref() != Ok(bytes)) {
            found.push(format!("{target}: LLVM's `{spelling}`: {ours:02x?}, LLVM {verdict:02x?}"));
        }
    }
    found
}

#[test]
fn every_row_agrees_with_llvm() {
    let (mut count, mut differences) = (0, Vec::new());
    for target in targets() {
        let all = samples(&target, 4);
        count += all.len();
        for halves in [false, true] {
            let part: Vec<_> = all.iter().filter(|sample| sample.half_suffixes == halves).collect();
            differences.extend(self::differences(&part, &target, halves));
        }
    }
    println!("{count} instructions");
    assert!(
        differences.is_empty(),
        "{} differences:\n{}",
        differences.len(),
        differences.join("\n")
    );
}

#[test]
fn elf_flags_agree_with_llvm() {
    let folder = tempfile::tempdir().unwrap();
    let [source, object] = ["empty.s", "empty.o"].map(|name| folder.path().join(name));
    std::fs::write(&source, "").unwrap();
    for processor in PROCESSORS {
        let status = Command::new("llvm-mc-22")
            .args([
                "-triple=amdgcn-amd-amdhsa",
                "-filetype=obj",
                &format!("-mcpu={}", processor.name),
            ])
            .args([source.as_os_str(), "-o".as_ref(), object.as_os_str()])
            .status();
        assert!(status.expect("llvm-mc-22 is installed").success());
        let flags = u32::from_le_bytes(std::fs::read(&object).unwrap()[48..52].try_into().unwrap());
        assert_eq!(Target::new(processor).elf_flags(), flags, "{}", processor.name);
    }
}
