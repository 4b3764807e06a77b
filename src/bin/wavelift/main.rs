//! The `wavelift` command.

mod asm;
mod bench;
mod compare;
mod compile;
mod disasm;
mod files;
mod fuzz;
mod options;
mod report;
mod run;
mod targets;
mod test;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Compiles compute kernels for AMD GPUs, and runs them on a simulator.
#[derive(Parser)]
#[command(version)]
enum Command {
    Compile(compile::Args),
    Run(run::Args),
    Report(report::Args),
    Bench(bench::Args),
    Test(test::Args),
    Fuzz(fuzz::Args),
    Asm(asm::Args),
    Disasm(disasm::Args),
    Targets(targets::Args),
    Compare(compare::Args),
    /// Print a script that completes this command's arguments in a shell
    Completions {
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Compile(args) => compile::main(&args),
        Command::Run(args) => run::main(&args),
        Command::Report(args) => report::main(&args),
        Command::Bench(args) => bench::main(&args),
        Command::Test(args) => test::main(&args),
        Command::Fuzz(args) => fuzz::main(&args),
        Command::Asm(args) => asm::main(&args),
        Command::Disasm(args) => disasm::main(&args),
        Command::Targets(args) => targets::main(&args),
        Command::Compare(args) => compare::main(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "wavelift", &mut script);
            files::write("-".as_ref(), &script)
        }
    };
    outcome.map_or_else(
        |failure| {
            eprintln!("{failure}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
