//! Target IDs as ROCm writes them, and their form in the ELF header's flags.

use std::fmt;
use std::str::FromStr;

use target_lexicon::{Architecture, OperatingSystem, Triple};

use super::{Features, PROCESSORS, Processor, Setting, Target};
use crate::error::nearest;
use crate::{Error, Result};

const SETTINGS: [Setting; 4] = [Setting::Unsupported, Setting::Any, Setting::Off, Setting::On];

impl Target {
    /// The `e_flags` of a code object. A generic target has version 1.
    pub fn elf_flags(&self) -> u32 {
        u32::from(self.processor.elf_machine)
            | (self.xnack as u32) << 8
            | (self.sramecc as u32) << 10
            | u32::from(self.has(Features::GENERIC)) << 24
    }

    /// The target that a code object's `e_flags` name, with its default wave size.
    pub fn from_elf_flags(flags: u32) -> Result<Self> {
        let machine = flags as u8;
        let processor = PROCESSORS.iter().find(|row| row.elf_machine == machine);
        let unknown =
            || Error::new(format!("the processor numbered {machine:#x} is not supported"));
        let target = Self::new(processor.ok_or_else(unknown)?);
        let setting = |default, shift: u32| match (default, SETTINGS[(flags >> shift) as usize & 3])
        {
            (Setting::Any, given @ (Setting::Off | Setting::On)) => given,
            _ => default,
        };
        Ok(Self { xnack: setting(target.xnack, 8), sramecc: setting(target.sramecc, 10), ..target })
    }

    /// The whole ID, such as `amdgcn-amd-amdhsa--gfx90a:xnack-`.
    pub fn full_id(&self) -> String {
        let mut id = String::with_capacity(64);
        id.extend(["amdgcn-amd-amdhsa--"].into_iter().chain(self.id_parts()));
        id
    }

    fn id_parts(&self) -> [&'static str; 3] {
        let sramecc = ["", "", ":sramecc-", ":sramecc+"][self.sramecc as usize];
        [self.processor.name, sramecc, ["", "", ":xnack-", ":xnack+"][self.xnack as usize]]
    }

    fn apply_setting(&mut self, word: &str) -> Result<()> {
        let (name, value) = match (word.strip_suffix('+'), word.strip_suffix('-')) {
            (Some(name), _) => (name, Setting::On),
            (_, Some(name)) => (name, Setting::Off),
            _ => ("", Setting::Any),
        };
        let setting = match name {
            "xnack" => &mut self.xnack,
            "sramecc" => &mut self.sramecc,
            _ => {
                return Err(Error::new(format!("unknown target setting `{word}`"))
                    .with_help("the settings are `sramecc+`, `sramecc-`, `xnack+` and `xnack-`"));
            }
        };
        match std::mem::replace(setting, value) {
            Setting::Any => Ok(()),
            Setting::Unsupported => {
                Err(Error::new(format!("{} has no `{name}` setting", self.processor.name)))
            }
            _ => Err(Error::new(format!("the target sets `{name}` twice"))),
        }
    }
}

/// Reads `[TRIPLE-]PROCESSOR[:SETTING]...` in either letter case.
impl FromStr for Target {
    type Err = Error;

    fn from_str(id: &str) -> Result<Self> {
        let id = id.trim().to_ascii_lowercase();
        let mut parts = id.split(':');
        let first = parts.next().unwrap_or_default();
        let name = match first.find("-gfx") {
            Some(at) => {
                check_triple(first[..at].trim_end_matches('-')).map(|()| &first[at + 1..])?
            }
            None => first,
        };
        let mut target = Self::new(processor_named(name)?);
        parts.try_for_each(|setting| target.apply_setting(setting))?;
        Ok(target)
    }
}

fn check_triple(text: &str) -> Result<()> {
    let is_hsa = Triple::from_str(text).is_ok_and(|triple| {
        triple.architecture == Architecture::AmdGcn
            && triple.operating_system == OperatingSystem::AmdHsa
    });
    if is_hsa {
        return Ok(());
    }
    Err(Error::new(format!("the triple `{text}` is not supported"))
        .with_help("use `amdgcn-amd-amdhsa`, or give the processor alone"))
}

fn processor_named(name: &str) -> Result<&'static Processor> {
    PROCESSORS.iter().find(|row| row.name == name).ok_or_else(|| {
        let help = match nearest(name, PROCESSORS.iter().map(|row| row.name), 3) {
            Some(known) => format!("the nearest is `{known}`; `wavelift targets` lists all"),
            None => "name a processor such as `gfx1100`; `wavelift targets` lists all".to_owned(),
        };
        Error::new(format!("unknown target `{name}`")).with_help(help)
    })
}

/// The processor and its settings, such as `gfx90a:sramecc+:xnack-`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id_parts().into_iter().try_for_each(|part| f.write_str(part))
    }
}
