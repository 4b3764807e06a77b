//! How many registers each function may use.

use super::Options;
use super::link::Registers;
use crate::Target;
use crate::ir::Function;
use crate::machine::clobbers::Clobbers;
use crate::machine::code::Budget;

/// What the workgroup's size, the attributes and the options leave to a kernel or shader.
pub fn for_entry_point(
    func: &Function,
    lds_bytes: u32,
    target: &Target,
    options: &Options,
) -> Budget {
    let attributes = &func.attributes;
    let workgroup = attributes.workgroup_limit();
    let wanted = options.min_waves.or(attributes.min_waves).unwrap_or(1);
    let waves = wanted.clamp(target.min_waves(workgroup), target.max_waves());
    let useful = target.waves_with_lds(lds_bytes, workgroup);
    Budget {
        sgprs: target.sgprs_for_waves(waves).min(options.max_sgprs.unwrap_or(u32::MAX)),
        vgprs: target.vgprs_for_waves(waves).min(options.max_vgprs.unwrap_or(u32::MAX)),
        waves: useful.min(attributes.max_waves.unwrap_or(u32::MAX)).max(waves),
        aim: None,
    }
}

/// A function must fit within the registers of any entry point that may call it.
pub fn for_callees<'a>(
    entry_points: impl Iterator<Item = &'a Function>,
    target: &Target,
    options: &Options,
) -> Budget {
    let loosest = Budget { sgprs: u32::MAX, vgprs: u32::MAX, waves: 0, aim: None };
    entry_points.map(|func| for_entry_point(func, 0, target, options)).fold(loosest, |all, one| {
        Budget {
            sgprs: all.sgprs.min(one.sgprs),
            vgprs: all.vgprs.min(one.vgprs),
            waves: all.waves.max(one.waves),
            aim: None,
        }
    })
}

/// The registers that calls destroy, if a caller has room enough to keep its values above them.
pub fn worth_avoiding([sgprs, vgprs, agprs]: Registers, budget: Budget) -> Option<Clobbers> {
    let leaves_room =
        sgprs + 24 <= budget.sgprs && vgprs <= budget.vgprs.min(256) / 2 && agprs == 0;
    leaves_room.then_some(Clobbers { sgprs: sgprs as u8, vgprs: vgprs as u8 })
}
