#!/usr/bin/env python3
"""Plants the faults of `faults.toml`, and says how long `wavelift fuzz` takes to find each.

All of them go into one build of a copy of the tree, where an environment variable turns one on.
"""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target" / "planted"
PROGRAMS_PER_RUN = 400
SWITCH = """
static PLANTED: std::sync::LazyLock<u32> = std::sync::LazyLock::new(|| {
    std::env::var("PLANTED").map_or(0, |number| number.parse().unwrap())
});
"""
RULE = re.compile(r"^\(rule (-?\d+ )?(.*\n(?: .*\n)*)", re.MULTILINE)


@dataclass
class Fault:
    name: str
    file: str
    old: str
    new: str
    then: str = ""


def end_of_term(text: str) -> int:
    """The position after the parenthesis that closes the first one."""
    depth = 0
    for position, letter in enumerate(text):
        depth += {"(": 1, ")": -1}.get(letter, 0)
        if letter == ")" and depth == 0:
            return position + 1
    raise ValueError(f"unbalanced: {text}")


def plant(number: int, fault: Fault, files: dict[str, str]) -> None:
    original = (ROOT / fault.file).read_text()
    if original.count(fault.old + fault.then) != 1:
        sys.exit(f"{fault.file} should have `{fault.old}{fault.then}` once; update faults.toml")
    text = files.get(fault.file, original)
    if fault.file.endswith(".rs"):
        either = f"(if *crate::PLANTED == {number} {{ {fault.new} }} else {{ {fault.old} }})"
        files[fault.file] = text.replace(fault.old + fault.then, either + fault.then)
        return
    # A wrong copy of the rule goes just above the right one in priority.
    priority, rule = next(rule for rule in RULE.findall(original) if fault.old in rule[1])
    wrong = rule.replace(fault.old, fault.new)
    end = end_of_term(wrong)
    guarded = f"{wrong[:end]} (if-let {number} $PLANTED){wrong[end:]}"
    files[fault.file] = f"{text}(rule {2 * int(priority or 0) + 1} {guarded}"


def build(faults: list[Fault]) -> Path:
    files = {
        str(path.relative_to(ROOT)): RULE.sub(
            lambda rule: f"(rule {2 * int(rule[1] or 0)} {rule[2]}", path.read_text()
        )
        for path in (ROOT / "isle").rglob("*.isle")
    }
    for number, fault in enumerate(faults, 1):
        plant(number, fault, files)
    files["isle/prelude.isle"] += "(extern const $PLANTED u32)\n"
    files["src/lib.rs"] = "#![allow(warnings)]\n" + (ROOT / "src/lib.rs").read_text() + SWITCH
    instrumenter = (ROOT / "build/coverage.rs").read_text()
    files["build/coverage.rs"] = instrumenter.replace(
        "(path, code)", '(path, code.replace("PLANTED", "*crate::PLANTED"))'
    )
    skipped = shutil.ignore_patterns("target", "fuzz", ".*")
    for entry in ROOT.iterdir():
        if entry.is_file():
            shutil.copy2(entry, COPY)
        elif not skipped(ROOT, [entry.name]):
            ignored = None if entry.name == "src" else skipped
            shutil.rmtree(COPY / entry.name, ignore_errors=True)
            shutil.copytree(entry, COPY / entry.name, ignore=ignored)
    for name, text in files.items():
        (COPY / name).write_text(text)
    # The copy shares the tree's built dependencies, under a name of its own.
    manifest = (ROOT / "Cargo.toml").read_text()
    renamed = '[[bin]]\nname = "planted"\npath = "src/bin/wavelift/main.rs"'
    (COPY / "Cargo.toml").write_text(manifest.replace('[[bin]]\nname = "wavelift"', renamed))
    command = ["cargo", "build", "--quiet", "--profile", "quick", "--bin", "planted"]
    subprocess.run([*command, "--target-dir", str(ROOT / "target")], cwd=COPY, check=True)
    return ROOT / "target/quick/planted"


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(program: Path, number: int, seed: int) -> list[str]:
    """One line for each cause of failure, with its count."""
    arguments = f"fuzz --reduce 0 --seed {seed} --programs {PROGRAMS_PER_RUN}".split()
    environment = os.environ | {"PLANTED": str(number)}
    outcome = subprocess.run(
        [program, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    return [line for line in outcome.stderr.splitlines() if "(--seed " in line]


def count(causes: list[str]) -> int:
    return sum(int(cause.split()[0]) for cause in causes)


def hunt(program: Path, number: int, seconds: float, usual: dict[int, list[str]]) -> str | None:
    """How the fault shows. It is found once more programs fail than do without it."""
    spent, seed = 0.0, 0
    while spent < seconds:
        start = cpu_seconds()
        causes = fuzz(program, number, seed)
        spent += cpu_seconds() - start
        if causes and seed not in usual:
            usual[seed] = fuzz(program, 0, seed)
        if causes and count(causes) > count(usual[seed]):
            cause = next(cause for cause in causes if cause not in usual[seed])
            return f"{spent:.1f} s, {seed + PROGRAMS_PER_RUN} programs: {cause.strip()}"
        seed += PROGRAMS_PER_RUN
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="the faults to try; by default all")
    parser.add_argument("--seconds", type=float, default=60, help="CPU time for each")
    arguments = parser.parse_args()
    table = tomllib.loads((ROOT / "fuzz/faults.toml").read_text())
    faults = [Fault(**entry) for entry in table["fault"]]
    COPY.mkdir(parents=True, exist_ok=True)
    program = build(faults)
    numbers = arguments.numbers or range(1, len(faults) + 1)
    usual: dict[int, list[str]] = {}
    found = 0
    for number in numbers:
        result = hunt(program, number, arguments.seconds, usual)
        found += result is not None
        print(f"{number:2} {faults[number - 1].name}\n   {result or 'MISSED'}", flush=True)
    print(f"found {found} of {len(numbers)}")
    sys.exit(found != len(numbers))


if __name__ == "__main__":
    main()
