//! Compile time through each interface, beside LLVM 22 in the same run.

mod chart;
mod kernels;

use std::error::Error;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use clap::Parser;
use wavelift::{CodeObject, Compiler, Options, Target};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "gfx1100")]
    target: Target,
    /// Count the processor's instructions with valgrind and the allocations, and time nothing
    #[arg(long)]
    count: bool,
    /// Also draw the times into this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// A kernel and a route, to compile under valgrind.
    #[arg(long, hide = true, num_args = 2)]
    only: Vec<usize>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// The builder, which is timed with the compile, then the two kinds of text.
const ROUTES: [usize; 3] = [0, 1, LLVM_TEXT];
const LLVM_TEXT: usize = 2;

struct Kernel {
    number: usize,
    name: &'static str,
    texts: [String; 2],
    options: Options,
}

impl Kernel {
    fn new(number: usize, target: Target) -> Outcome<Self> {
        let (name, body) = kernels::KERNELS[number];
        let module = kernels::build(name, body)?;
        let llvm = wavelift::fuzz::llvm_text(&module, target).ok_or("LLVM IR cannot say it")?;
        Ok(Self { number, name, texts: [module.to_string(), llvm], options: Options::new(target) })
    }

    fn compile(&self, compiler: &mut Compiler, route: usize) -> wavelift::Result<CodeObject> {
        let (name, body) = kernels::KERNELS[self.number];
        match route {
            0 => compiler.compile(&kernels::build(name, body)?, &self.options),
            _ => compiler.compile_text(&self.texts[route - 1], &self.options),
        }
    }
}

/// The least time of several runs, in microseconds.
fn least<T, E: Into<Box<dyn Error>>>(
    runs: u32,
    mut work: impl FnMut() -> Result<T, E>,
) -> Outcome<f64> {
    (0..runs).try_fold(f64::MAX, |least, _| {
        let start = Instant::now();
        black_box(work().map_err(Into::into)?);
        Ok(least.min(start.elapsed().as_secs_f64() * 1e6))
    })
}

/// Runs a command in a folder, and gives what it wrote to standard error.
fn run(folder: &Path, program: impl AsRef<Path>, arguments: &str) -> Outcome<String> {
    let program = program.as_ref();
    let output = Command::new(program).args(arguments.split(' ')).current_dir(folder).output();
    let output = output.map_err(|error| format!("cannot run {}: {error}", program.display()))?;
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    if output.status.success() { Ok(errors) } else { Err(errors.into()) }
}

fn llc(folder: &Path, target: Target, times: u32) -> Outcome<String> {
    let processor = target.processor().name;
    let flags = format!("-O2 -mcpu={processor} -filetype=obj -time-compilations={times}");
    run(folder, "llc-22", &format!("{flags} kernel.ll -o kernel.o"))
}

fn time_kernels(kernels: &[Kernel], folder: &Path, args: &Args) -> Outcome {
    println!(
        "| Kernel | Instructions | Builder | `.wlir` | LLVM text | llc | Gain | Module, each instruction |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let (mut compiler, mut bars) = (Compiler::new(), Vec::new());
    for kernel in kernels {
        let instructions = kernel.compile(&mut compiler, 0)?.kernels[0].instructions;
        print!("| {} | {instructions} |", kernel.name);
        let mut ours = 0.0;
        for route in ROUTES {
            ours = least(200, || kernel.compile(&mut compiler, route))?;
            print!(" {ours:.0} µs |");
        }
        // The difference leaves llc's start out, and its first, cold compile.
        std::fs::write(folder.join("kernel.ll"), &kernel.texts[LLVM_TEXT - 1])?;
        let [once, often] = [1, 11].map(|times| least(5, || llc(folder, args.target, times)));
        let theirs = (often? - once?) / 10.0;
        let module = compiler.parse(&kernel.texts[0])?;
        let each =
            least(200, || compiler.compile(&module, &kernel.options))? / f64::from(instructions);
        println!(" {theirs:.0} µs | {:.0}× | {each:.2} µs |", theirs / ours);
        bars.push((kernel.name, [ours, theirs]));
    }
    if let Some(path) = &args.chart {
        std::fs::write(path, chart::draw(&bars)?)?;
    }
    Ok(())
}

fn time_threads(kernels: &[Kernel]) -> Outcome {
    let work = || {
        let mut compiler = Compiler::new();
        let mut all = kernels.iter().cycle().take(100 * kernels.len());
        all.try_for_each(|kernel| kernel.compile(&mut compiler, LLVM_TEXT).map(drop))
    };
    let on_two_threads = || {
        std::thread::scope(|scope| {
            let other = scope.spawn(work);
            work().and(other.join().expect("a compile does not panic"))
        })
    };
    let gain = 2.0 * least(5, work)? / least(5, on_two_threads)?;
    println!("Two threads compile {gain:.2} times as much as one.");
    Ok(())
}

fn time_commands(kernels: &[Kernel], folder: &Path, target: Target) -> Outcome {
    let wavelift = |arguments: &str| {
        least(20, || {
            run(folder, env!("CARGO_BIN_EXE_wavelift"), &format!("{arguments} -t {target}"))
        })
    };
    let report = |job: &str, ours: f64, theirs: f64| {
        println!(
            "| {job} | {:.1} ms | {:.1} ms | {:.0}× |",
            ours / 1e3,
            theirs / 1e3,
            theirs / ours
        );
    };
    println!("| Whole process | wavelift | LLVM | Gain |\n|---|--:|--:|--:|");
    std::fs::write(folder.join("kernel.ll"), &kernels[0].texts[LLVM_TEXT - 1])?;
    let link = || run(folder, "ld.lld-22", "-shared kernel.o -o theirs.hsaco");
    let theirs = least(10, || llc(folder, target, 1).and_then(|_| link()))?;
    report("Compile and link vector_add", wavelift("compile kernel.ll")?, theirs);

    // The straight-line kernel has no labels, so it can be repeated.
    let mut options = Options::new(target);
    options.keep_listing = true;
    let hash = kernels.iter().find(|kernel| kernel.name == "hash").ok_or("no such kernel")?;
    let listing =
        Compiler::new().compile_text(&hash.texts[0], &options)?.listing.unwrap_or_default();
    let lines = listing.lines().filter(|line| !line.ends_with(':')).cycle().take(200_000);
    std::fs::write(folder.join("long.s"), lines.collect::<Vec<_>>().join("\n"))?;
    let flags = format!("-triple=amdgcn-amd-amdhsa -mcpu={}", target.processor().name);
    let theirs =
        least(3, || run(folder, "llvm-mc-22", &format!("{flags} -filetype=obj long.s -o long.o")))?;
    report("Assemble 200,000 lines", wavelift("asm long.s --raw -o long.bin")?, theirs);
    let theirs = least(3, || run(folder, "llvm-objdump-22", "-d long.o"))?;
    report("Disassemble them", wavelift("disasm long.bin --raw")?, theirs);
    Ok(())
}

/// What valgrind counts.
#[inline(never)]
fn counted_compile(kernel: &Kernel, compiler: &mut Compiler, route: usize) -> Outcome {
    black_box(kernel.compile(compiler, route)?);
    Ok(())
}

fn count(kernels: &[Kernel], folder: &Path, target: Target) -> Outcome {
    println!("Thousands of instructions / allocations, in a warm compile\n");
    println!("| Kernel | Builder | `.wlir` | LLVM text |\n|---|--:|--:|--:|");
    let (mut compiler, this) = (Compiler::new(), std::env::current_exe()?);
    std::fs::copy(this, folder.join("bench"))?;
    for kernel in kernels {
        print!("| {} |", kernel.name);
        for route in ROUTES {
            kernel.compile(&mut compiler, route)?;
            let heap = allocation_counter::measure(|| drop(kernel.compile(&mut compiler, route)));
            let inner = format!("./bench --target {target} --only {} {route}", kernel.number);
            let flags = "--tool=callgrind --toggle-collect=*counted_compile";
            let log = run(folder, "valgrind", &format!("{flags} {inner}"))?;
            let count =
                log.split("Collected :").nth(1).and_then(|rest| rest.split_whitespace().next());
            let instructions: u64 = count.ok_or("valgrind gave no count")?.parse()?;
            print!(" {} / {} |", instructions / 1000, heap.count_total);
        }
        println!();
    }
    Ok(())
}

fn main() -> Outcome {
    let args = Args::parse();
    if let [number, route] = args.only[..] {
        let (kernel, mut compiler) = (Kernel::new(number, args.target)?, Compiler::new());
        kernel.compile(&mut compiler, route)?;
        return counted_compile(&kernel, &mut compiler, route);
    }
    let kernels = (0..kernels::KERNELS.len()).map(|number| Kernel::new(number, args.target));
    let (kernels, folder) = (kernels.collect::<Outcome<Vec<_>>>()?, tempfile::tempdir()?);
    if args.count {
        return count(&kernels, folder.path(), args.target);
    }
    time_kernels(&kernels, folder.path(), &args)?;
    println!();
    time_commands(&kernels, folder.path(), args.target)?;
    println!();
    time_threads(&kernels)
}
