//! Checks what is declared about a module, its globals and its functions.

use rustc_hash::FxHashSet;

use super::{callee, ensure};
use crate::ir::{AddressSpace, Function, FunctionKind, GlobalData, Module, Symbol, Type, limits};
use crate::{Error, Result};

pub(super) fn check_module(module: &Module) -> Result<()> {
    ensure!(matches!(module.wave_size, None | Some(32 | 64)), "a wave has 32 or 64 lanes");
    let version = module.code_object_version;
    ensure!(matches!(version, None | Some(5 | 6)), "the code object version must be 5 or 6");
    ensure!(module.origins.is_sorted_by_key(|entry| entry.0), "the origins are not sorted");
    let files = module.files.len();
    if let Some((line, origin)) = module.origins.iter().find(|e| e.1.file as usize >= files) {
        return Err(Error::new(format!("there is no file {}", origin.file)).at_line(*line));
    }
    check_symbol_count(module)?;
    let mut stored = 0;
    for global in module.globals.values() {
        let checked = check_global(module, global).and_then(|()| {
            let is_blank = global.initializer.is_empty() && global.relocations.is_empty();
            if global.space == AddressSpace::Constant || !is_blank {
                stored += global.bytes;
            }
            limits::check_data(stored)
        });
        checked.map_err(|error| error.at_line(global.location).in_function(&global.name))?;
    }
    let count = module.globals.len() + module.functions.len();
    if count > 1 {
        let mut seen = FxHashSet::with_capacity_and_hasher(count, Default::default());
        let globals = module.globals.values().map(|global| (&global.name, global.location));
        let functions = module.functions.values().map(|func| (&func.name, func.location));
        if let Some((name, line)) = globals.chain(functions).find(|entry| !seen.insert(entry.0)) {
            return Err(Error::new(format!("`{name}` is defined twice")).at_line(line));
        }
    }
    Ok(())
}

fn check_name(name: &str) -> Result<()> {
    ensure!(!name.is_empty() && !name.contains('\0'), "a name cannot be empty or hold a zero byte");
    Ok(())
}

fn check_alignment(log: u8) -> Result<()> {
    ensure!(log <= limits::ALIGN, "an alignment is at most {} bytes", 1 << limits::ALIGN);
    Ok(())
}

fn check_global(module: &Module, global: &GlobalData) -> Result<()> {
    check_name(&global.name)?;
    check_alignment(global.align)?;
    let shared = global.space == AddressSpace::Workgroup;
    ensure!(
        shared || matches!(global.space, AddressSpace::Global | AddressSpace::Constant),
        "a variable's space is `global`, `constant` or `workgroup`"
    );
    let (bytes, most) = (global.bytes, limits::GLOBAL_BYTES);
    ensure!(bytes <= most, "a variable has at most {most} bytes, not {bytes}");
    ensure!(shared || !global.dynamic, "only workgroup memory can be dynamic");
    let given = global.initializer.len();
    let empty = given == 0 && global.relocations.is_empty();
    ensure!(!shared || empty, "workgroup memory cannot have an initial value");
    ensure!(given as u64 <= bytes, "the initial value has {given} bytes, and the variable {bytes}");
    for relocation in &global.relocations {
        let offset = relocation.offset;
        ensure!(offset.saturating_add(8) <= bytes, "the address at byte {offset} does not fit");
        match relocation.symbol {
            Symbol::Function(function) => drop(callee(module, function.as_bits().into())?),
            Symbol::Global(other) => {
                let space = module.globals.get(other).map(|other| other.space);
                let placed = space.is_some_and(|space| space != AddressSpace::Workgroup);
                ensure!(placed, "the address at byte {offset} is not in global memory");
            }
        }
    }
    Ok(())
}

#[inline]
pub(in crate::ir) fn check_size(func: &Function) -> Result<()> {
    let values = func.value_count() + func.stack_slots.len();
    limits::check_count("a function", values, limits::VALUES, "values")?;
    limits::check_count("a function", func.block_count(), limits::BLOCKS, "blocks")?;
    limits::check_count("a function", func.long_operand_count(), limits::OPERANDS, "operands")
}

/// Refuses a module with too many functions, variables or files.
pub(in crate::ir) fn check_symbol_count(module: &Module) -> Result<()> {
    let symbols = module.functions.len() + module.globals.len();
    limits::check_count("a module", symbols, limits::SYMBOLS, "functions and variables")?;
    limits::check_count("a module", module.files.len(), limits::SYMBOLS, "files")
}

pub(super) fn check_function(func: &Function) -> Result<()> {
    check_name(&func.name)?;
    let attributes = &func.attributes;
    let kernel = attributes.kind == FunctionKind::Kernel;
    if func.block_count() == 0 {
        ensure!(attributes.kind == FunctionKind::Function, "an entry point needs a body");
        return Ok(());
    }
    check_size(func)?;
    let params = func.params(func.entry());
    let stack = func.stack_slots.values().map(|slot| u64::from(slot.bytes)).sum();
    for (what, count, most) in [
        ("parameters", params.len() as u64, limits::PARAMETERS as u64),
        ("results", func.results.len() as u64, limits::PARAMETERS as u64),
        ("bytes of stack slots", stack, limits::STACK_BYTES),
    ] {
        ensure!(count <= most, "a function has at most {most} {what}, not {count}");
    }
    func.stack_slots.values().try_for_each(|slot| check_alignment(slot.align))?;
    let items = attributes.workgroup_limit();
    let fits = |items| (1..=limits::WORKGROUP).contains(&items);
    ensure!(
        fits(items) && attributes.max_workgroup_size.is_none_or(fits),
        "a workgroup has 1 to {} work-items",
        limits::WORKGROUP
    );
    let allowed = attributes.max_workgroup_size.unwrap_or(items);
    ensure!(items <= allowed, "the workgroup has {items} work-items, over its limit of {allowed}");
    let fewest = attributes.min_waves.unwrap_or(1);
    let ordered = fewest >= 1 && attributes.max_waves.is_none_or(|most| most >= fewest);
    ensure!(ordered, "`min_waves` must be at least 1, and at most `max_waves`");
    ensure!(!kernel || func.results.is_empty(), "a kernel has no results");
    ensure!(!func.results.contains(&Type::VOID), "a result cannot be void");
    let (declared, count) = (func.parameters.len(), params.len());
    ensure!(declared == count, "{declared} parameters are declared, but the entry has {count}");
    for (number, (parameter, &param)) in (1..).zip(func.parameters.iter().zip(params)) {
        check_alignment(parameter.align)?;
        if let Some(bytes) = parameter.by_reference {
            let valid = kernel && func[param].ty == Type::PTR_CONSTANT;
            ensure!(
                valid,
                "parameter {number} is by reference, so must be a kernel's ptr.constant"
            );
            ensure!(u64::from(bytes) <= limits::STACK_BYTES, "parameter {number} is too large");
        }
    }
    Ok(())
}
