//! Compiles LLVM IR text with LLVM's own programs.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::target::Setting;
use crate::{Error, Result, Target};

/// LLVM never finishes some programs.
const PATIENCE: Duration = Duration::from_secs(10);

/// LLVM's code generator, and the linker that comes with it.
#[derive(Clone, Debug)]
pub struct Llc {
    compiler: PathBuf,
    linker: PathBuf,
}

fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let failed = |error| Error::new(format!("cannot run `{name}`: {error}"));
    let mut log = tempfile::tempfile().map_err(failed)?;
    command.stdout(Stdio::null()).stderr(log.try_clone().map_err(failed)?);
    let (mut child, start) = (command.spawn().map_err(failed)?, Instant::now());
    let status = loop {
        if let Some(status) = child.try_wait().map_err(failed)? {
            break status;
        } else if start.elapsed() > PATIENCE {
            child.kill().and_then(|()| child.wait()).map_err(failed)?;
            return Err(Error::new(format!("{name}: it did not finish")));
        }
        std::thread::sleep(Duration::from_millis(2));
    };
    if status.success() {
        return Ok(());
    }
    let mut bytes = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut bytes)).map_err(failed)?;
    let errors = String::from_utf8_lossy(&bytes);
    // After a crash, the last such line names the pass.
    let pass = errors.lines().rfind(|line| line.contains("Running pass"));
    let cause = errors.lines().find(|line| line.to_lowercase().contains("error")).or(pass);
    Err(Error::new(format!("{name}: {}", cause.unwrap_or("it crashed"))))
}

impl Llc {
    /// Finds `ld.lld` beside `llc`, with the same suffix, and checks that both run.
    pub fn new(compiler: &Path) -> Result<Self> {
        let name = compiler.file_name().unwrap_or_default().to_string_lossy();
        let linker = compiler.with_file_name(name.replacen("llc", "ld.lld", 1));
        for program in [compiler, &linker] {
            run(Command::new(program).arg("--version"))?;
        }
        Ok(Self { compiler: compiler.into(), linker })
    }

    pub(super) fn compile(&self, text: &str, target: Target, mode: &str) -> Result<Vec<u8>> {
        let unwritable = |error| Error::new(format!("cannot use a temporary file: {error}"));
        let folder = tempfile::tempdir().map_err(unwritable)?;
        std::fs::write(folder.path().join("in.ll"), text).map_err(unwritable)?;
        let mut features = format!("-mattr=+wavefrontsize{}", target.wave_size());
        for (name, setting) in [("xnack", target.xnack()), ("sramecc", target.sramecc())] {
            if let Setting::On | Setting::Off = setting {
                features += &format!(",{}{name}", if setting == Setting::On { '+' } else { '-' });
            }
        }
        let [input, object, output] = ["in.ll", "in.o", "out"].map(|it| folder.path().join(it));
        run(Command::new(&self.compiler)
            .env("LLVM_DISABLE_SYMBOLIZATION", "1")
            .args([mode, "-filetype=obj", "--amdhsa-code-object-version=6", &features])
            .arg(format!("-mcpu={}", target.processor().name))
            .args([&input, Path::new("-o"), &object]))?;
        run(Command::new(&self.linker).arg("-shared").args([&object, Path::new("-o"), &output]))?;
        std::fs::read(output).map_err(unwritable)
    }
}
