//! How each function was compiled, line by line: what `wavelift report` shows.

mod assembly;
mod ir;
mod occupancy;
mod pressure;

pub use self::assembly::{AssemblyLine, Spill};
pub use self::ir::{IrLine, Listing};
pub use self::occupancy::Limit;
pub use self::pressure::Live;
use crate::compiler::Stage;
use crate::{Compiler, Options, Result, Statistics, Target};

/// A kernel, or a function that is still called after inlining.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Function {
    /// Its name.
    pub name: String,
    /// What it was compiled for.
    pub target: Target,
    /// Its optimised IR.
    pub ir: Listing,
    /// Its finished code.
    pub assembly: Vec<AssemblyLine>,
    /// For a kernel, what it uses.
    pub statistics: Option<Statistics>,
    /// For a kernel, what bounds its occupancy.
    pub limits: Vec<Limit>,
}

/// Compiles `.wlir` or LLVM IR text, and describes its functions, kernels first.
///
/// ```
/// let text = "kernel %one(out: ptr.global) {
///     store 1:i32, out
///     return
/// }";
/// let options = wavelift::Options::new("gfx1100".parse()?);
/// let kernel = &wavelift::report::analyse(text, &options)?[0];
/// let store = kernel.assembly.iter().find(|line| line.text.contains("global_store")).unwrap();
/// assert_eq!(kernel.ir.lines[store.ir_line as usize - 1].input_line, 2);
/// # Ok::<(), wavelift::Error>(())
/// ```
pub fn analyse(text: &str, options: &Options) -> Result<Vec<Function>> {
    let (mut compiler, mut options) = (Compiler::new(), options.clone());
    options.keep_listing = true;
    options.debug_info.get_or_insert_default();
    // The second compile has labels in place of line numbers, so errors must come from this one.
    compiler.compile_text(text, &options)?;
    let (mut listings, mut codes) = (Vec::new(), Vec::new());
    let object = compiler.compile_observed(text, &options, &mut |stage| match stage {
        Stage::Optimised(module, id) => {
            let func = &module.functions[id];
            let (name, workgroup_size) = (func.name.clone(), func.attributes.workgroup_limit());
            listings.push((name, workgroup_size, Listing::label(module, id)));
        }
        Stage::Allocated(code) => assembly::mark_spills(code),
        Stage::Encoded { code, target, lowerer } => {
            if let Some((_, _, listing)) = listings.last_mut() {
                listing.find_divergence(|value| lowerer.is_divergent(value));
            }
            codes.push((*target, assembly::decode(code, target)));
        }
    })?;

    let lines: Vec<_> = object.listing.as_deref().unwrap_or_default().lines().collect();
    let texts = lines.chunk_by(|_, next| next.starts_with(['\t', '.']));
    let mut functions = Vec::new();
    for (((name, workgroup_size, ir), (target, code)), text) in
        listings.into_iter().zip(codes).zip(texts)
    {
        let statistics = object.kernels.iter().find(|kernel| kernel.name == name).cloned();
        let limits =
            statistics.iter().flat_map(|it| occupancy::limits(it, workgroup_size, &target));
        let (assembly, limits) = (assembly::with_text(code, text), limits.collect());
        functions.push(Function { name, target, ir, assembly, statistics, limits });
    }
    functions.sort_by_key(|function| function.statistics.is_none());
    Ok(functions)
}
