//! Time and memory for each instruction, as kernels of awkward shapes grow a hundredfold.

mod shapes;

use std::error::Error;
use std::path::PathBuf;

use clap::Parser;
use cpu_time::ThreadTime;
use wavelift::{Compiler, Options, Target};

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];

#[derive(Parser)]
struct Args {
    /// Only the shapes whose names contain this
    #[arg(default_value = "")]
    filter: String,
    #[arg(long, default_value = "gfx1100")]
    target: Target,
    /// Write the kernels to this folder, and measure nothing
    #[arg(long)]
    write: Option<PathBuf>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// Microseconds and peak bytes for each instruction that a compile emits.
fn measure(text: &str, options: &Options, runs: usize) -> wavelift::Result<[f64; 2]> {
    let (mut compiler, mut object) = (Compiler::new(), None);
    let heap = allocation_counter::measure(|| object = Some(compiler.compile_text(text, options)));
    let instructions = f64::from(object.expect("the closure ran")?.kernels[0].instructions);
    let mut least = f64::MAX;
    for _ in 0..runs {
        let start = ThreadTime::now();
        compiler.compile_text(text, options)?;
        least = least.min(start.elapsed().as_secs_f64() * 1e6);
    }
    Ok([least / instructions, heap.bytes_max as f64 / instructions])
}

fn main() -> Result<(), Box<dyn Error>> {
    let args = Args::parse();
    let options = Options::new(args.target);
    let chosen = shapes::SHAPES.into_iter().filter(|(name, _)| name.contains(&args.filter));
    if let Some(folder) = &args.write {
        std::fs::create_dir_all(folder)?;
        for ((name, body), size) in chosen.flat_map(|shape| SIZES.map(|size| (shape, size))) {
            std::fs::write(folder.join(format!("{name}-{size}.wlir")), shapes::kernel(body, size))?;
        }
        return Ok(());
    }
    println!("| Shape | µs at 1k | 10k | 100k | Growth | Bytes at 1k | 10k | 100k | Growth |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (name, body) in chosen {
        let mut figures = Vec::new();
        for size in SIZES {
            figures.push(measure(&shapes::kernel(body, size), &options, 2 + 20_000 / size)?);
        }
        print!("| {name} |");
        for (kind, digits) in [(0, 2), (1, 0)] {
            figures.iter().for_each(|figure| print!(" {:.digits$} |", figure[kind]));
            print!(" {:.1} |", figures[2][kind] / figures[0][kind]);
        }
        println!();
    }
    Ok(())
}
