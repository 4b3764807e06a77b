//! A filetest's module as a code object, and that object on a device.

use super::directives::Configuration;
use super::run::Device;
use crate::ir::{self, Module};
use crate::object::ArgumentKind;
use crate::runtime::{self, Argument, Buffer};
use crate::{CodeObject, Compiler, Error, Options, Result, Target, sim};

pub(super) struct Compiled {
    object: CodeObject,
    target: Target,
}

impl Compiled {
    pub fn new(module: &Module, configuration: &Configuration) -> Result<Self> {
        let Configuration { target, max_vgprs, max_sgprs, .. } = *configuration;
        let (self_check, keep_listing) = (true, true);
        let options =
            Options { max_vgprs, max_sgprs, self_check, keep_listing, ..Options::new(target) };
        Ok(Self { object: Compiler::new().compile(module, &options)?, target })
    }

    /// The instructions of one function; none if it was inlined everywhere.
    pub fn listing(&self, function: &str) -> String {
        let lines = self.object.listing.iter().flat_map(|listing| listing.lines());
        let named = |line: &str| {
            line.strip_suffix(':').is_some_and(|name| name.trim_matches('"') == function)
        };
        let body = lines.skip_while(|line| !named(line)).skip(1);
        let own = body.take_while(|line| line.starts_with([' ', '\t', '.']));
        own.map(|line| line.replace('\t', "    ") + "\n").collect()
    }

    /// With a seed, approximate instructions err.
    pub fn load(&self, perturbation: Option<u64>) -> Result<Loaded> {
        let options = sim::Options { mesa_rules: true, perturbation, ..sim::Options::default() };
        self.load_on(runtime::Device::simulator_with(options))
    }

    pub fn load_on(&self, device: runtime::Device) -> Result<Loaded> {
        let module = device.load(&self.object.bytes)?;
        Ok(Loaded { target: self.target, device, module, buffers: Vec::new() })
    }
}

pub(super) struct Loaded {
    target: Target,
    device: runtime::Device,
    module: runtime::Module,
    buffers: Vec<Buffer<u8>>,
}

impl Device for Loaded {
    fn target(&self) -> Target {
        self.target
    }

    fn allocate(&mut self, bytes: &[u8]) -> Result<u64> {
        Ok(self.buffers.push_mut(self.device.upload(bytes)?).address())
    }

    fn launch(
        &mut self,
        kernel: &str,
        launch: &ir::interpret::Launch,
        values: &[&[u8]],
    ) -> Result<()> {
        let kernel = self.module.kernel(kernel)?;
        let params = kernel.description().metadata.iter().flat_map(|metadata| &metadata.arguments);
        let arguments =
            values.iter().zip(params).map(|(&bytes, param)| match (param.kind, bytes.try_into()) {
                (ArgumentKind::DynamicLds { .. }, Ok(size)) => {
                    Argument::lds(u32::from_le_bytes(size))
                }
                // An argument's size is rounded up to a power of two.
                _ => Argument::bytes(
                    &[bytes, &vec![0; (param.size as usize).saturating_sub(bytes.len())]].concat(),
                ),
            });
        let (grid, block) = (launch.workgroups, launch.workgroup_size);
        let launch = runtime::Launch { grid, block, dynamic_lds: launch.dynamic_bytes };
        kernel.launch(launch, &arguments.collect::<Vec<_>>()).map(drop)
    }

    fn download(&self, address: u64) -> Result<Vec<u8>> {
        let buffer = self.buffers.iter().find(|buffer| buffer.address() == address);
        buffer.ok_or_else(|| Error::new(format!("there is no buffer at {address:#x}")))?.download()
    }
}
