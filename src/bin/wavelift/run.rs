//! `wavelift run`.

mod argument;
mod array;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use argument::Given;
use wavelift::runtime::{Device, Kernel, Launch, Module};
use wavelift::sim::{Options, Trace};
use wavelift::{Compiler, Error, assembler};

use crate::files::{self, Outcome, Source};
use crate::options::Flags;

const SIMULATOR_FLAGS: [&str; 7] =
    ["stats", "trace", "mesa_rules", "allow_races", "perturb", "step_limit", "stack"];

/// Runs a kernel on the simulator or a GPU
#[derive(clap::Args)]
pub struct Args {
    /// A code object, or assembly (.s), .wlir or LLVM IR text to compile first
    file: PathBuf,
    /// The processor that a source file is compiled for [default: the GPU's, or gfx1100]
    #[arg(short, long)]
    target: Option<String>,
    /// Runs on a GPU: hip, or hip:INDEX
    #[arg(long, conflicts_with_all = SIMULATOR_FLAGS)]
    device: Option<String>,
    /// The kernel, if the file has several
    #[arg(long)]
    kernel: Option<String>,
    /// Workgroups in the grid
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_shape, default_value = "1")]
    grid: [u32; 3],
    /// Work-items in a workgroup [default: the size that the kernel requires]
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_shape)]
    block: Option<[u32; 3]>,
    /// Bytes of LDS beyond those that the kernel declares
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    dynamic_lds: u32,
    /// One for each parameter: in:FILE, out:FILE:BYTES, inout:FROM:TO, lds:BYTES, hex:DIGITS, or a
    /// number such as i32:7 or f32:0.5.
    ///
    /// Files hold raw bytes unless they end in .npy. An output may also be sized as an array, as in
    /// out:c.npy:f32[16,16]
    #[arg(long = "arg", value_name = "ARG")]
    arguments: Vec<Given>,
    /// Writes the instruction count and the model's cycles as JSON
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// Prints each instruction of one wave, with the values that it writes
    #[arg(long, value_name = "WAVE")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "0")]
    trace: Option<u64>,
    /// Also checks the hardware rules that Mesa observes and LLVM does not
    #[arg(long)]
    mesa_rules: bool,
    /// Lets waves race in LDS
    #[arg(long)]
    allow_races: bool,
    /// Makes approximate instructions err within their documented bounds
    #[arg(long, value_name = "SEED")]
    perturb: Option<u64>,
    /// The most instructions that the waves of one workgroup may run
    #[arg(long, value_name = "COUNT", default_value_t = Options::default().step_limit)]
    step_limit: u64,
    /// Bytes of stack for each lane of a kernel that recurses or calls through pointers
    #[arg(long, value_name = "BYTES", default_value_t = Options::default().stack_bytes)]
    stack: u32,
    #[command(flatten, next_help_heading = "Compiling a source file")]
    flags: Flags,
}

fn parse_shape(text: &str) -> Result<[u32; 3], String> {
    let (mut shape, mut sizes) = ([1; 3], text.split(','));
    for (axis, size) in shape.iter_mut().zip(&mut sizes) {
        let size = size.trim().parse().ok().filter(|&size| size != 0);
        *axis = size.ok_or("each size must be a positive number")?;
    }
    sizes.next().map_or(Ok(shape), |_| Err("there are at most three sizes".into()))
}

pub fn main(args: &Args) -> Outcome {
    let device = match &args.device {
        Some(name) => Device::open(name)?,
        None => Device::simulator_with(args.options()),
    };
    let module = device.load(&args.code_object(&device)?)?;
    let kernel = args.choose_kernel(&module)?;
    let required = kernel.description().metadata.as_ref().and_then(|m| m.required_workgroup_size);
    let block = args.block.or(required).ok_or_else(|| {
        Error::new("the size of a workgroup is not known").with_help("give it, as in `--block 64`")
    })?;
    let mut outputs = args.arguments.iter().filter_map(Given::output).chain(args.stats.as_deref());
    outputs.try_for_each(check_writable)?;
    let loaded: Vec<_> =
        args.arguments.iter().map(|given| given.load(&device)).collect::<Outcome<_>>()?;
    let arguments: Vec<_> = loaded.iter().map(argument::Loaded::argument).collect();
    let launch = Launch { grid: args.grid, block, dynamic_lds: args.dynamic_lds };
    let statistics = kernel.launch(launch, &arguments)?;
    loaded.iter().try_for_each(argument::Loaded::save)?;
    args.stats.iter().try_for_each(|path| {
        let json = serde_json::json!({
            "instructions": statistics.instructions,
            "cycles": statistics.cycles,
            "waves": statistics.waves,
        });
        files::write(path, format!("{json:#}\n").as_bytes())
    })
}

/// Refuses an output early, so that the run is not wasted and no other output is replaced.
fn check_writable(path: &Path) -> wavelift::Result<()> {
    let probe = match path.parent() {
        _ if path.is_dir() => Err(std::io::ErrorKind::IsADirectory.into()),
        Some(folder) if path != "-" && (path.is_file() || !path.exists()) => {
            tempfile::tempfile_in(Path::new(".").join(folder)).map(drop)
        }
        _ => Ok(()),
    };
    probe
        .map_err(|error| Error::new(format!("cannot write `{}`: {}", path.display(), error.kind())))
}

impl Args {
    fn code_object(&self, device: &Device) -> Outcome<Vec<u8>> {
        let bytes = files::read_program(&self.file)?;
        if bytes.starts_with(b"\x7fELF") {
            return Ok(bytes);
        }
        let source = Source::from_bytes(&self.file, bytes);
        let target = self.target.clone().unwrap_or_else(|| device.target().to_string());
        let mut options = self.flags.options(&target, &self.file)?;
        if self.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("s")) {
            let target = assembler::declared_target(&source.text).unwrap_or(options.target);
            return assembler::assemble(&source.text, &target)
                .map_err(|error| source.blame(&error));
        }
        // The line table lets a fault name its source line.
        options.debug_info.get_or_insert_with(|| self.file.to_string_lossy().into_owned());
        let compiled = Compiler::new().compile_text(&source.text, &options);
        Ok(compiled.map_err(|error| source.blame(&error))?.bytes)
    }

    fn options(&self) -> Options {
        // A closed pipe ends the trace, not the run.
        let print = |line: &str| drop(writeln!(std::io::stdout(), "{line}"));
        Options {
            hazards: true,
            mesa_rules: self.mesa_rules,
            lds_races: !self.allow_races,
            perturbation: self.perturb,
            step_limit: self.step_limit,
            stack_bytes: self.stack,
            trace: self.trace.map(|wave| Trace { wave, sink: Arc::new(print) }),
        }
    }

    fn choose_kernel(&self, module: &Module) -> wavelift::Result<Kernel> {
        let names: Vec<_> = module.kernel_names().collect();
        match (&self.kernel, names.as_slice()) {
            (Some(name), _) => module.kernel(name),
            (None, [only]) => module.kernel(only),
            (None, []) => Err(Error::new("the file has no kernel")),
            (None, _) => Err(Error::new("the file has several kernels")
                .with_help(format!("choose one with `--kernel`: {}", names.join(", ")))),
        }
    }
}
