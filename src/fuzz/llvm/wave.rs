//! The grid, operations between lanes, and hints.

use super::{Term, Writer, constant, truth, word};
use crate::ir::{Axis, Combine, InstData, LaneMove, Opcode, Type};
use crate::target::Generation;

use Opcode::*;

impl Writer<'_> {
    pub(super) fn wave(&mut self, data: InstData, of: &[Term]) -> Option<Term> {
        let (InstData { opcode, ty, bits, .. }, lanes) = (data, self.target.wave_size());
        let mask = Type::int(lanes)?;
        Some(match opcode {
            WorkitemId | WorkgroupId => {
                let name = opcode.info().name.replace('_', ".");
                self.call(ty, &format!("amdgcn.{name}.{}", Axis::WORDS[bits as usize]), &[])
            }
            WorkgroupCount => self.hidden_argument(4 * bits as i32, Type::I32),
            WorkgroupSize => self.hidden_argument(12 + 2 * bits as i32, Type::I16),
            WaveSize => word(lanes),
            LaneId => {
                let low = self.call(ty, "amdgcn.mbcnt.lo", &[word(u32::MAX), word(0u8)]);
                self.call(ty, "amdgcn.mbcnt.hi", &[word(u32::MAX), low])
            }
            ArgumentsAddr => self.call(ty, "amdgcn.kernarg.segment.ptr", &[]),
            HiddenArgumentsAddr => self.call(ty, "amdgcn.implicitarg.ptr", &[]),
            DispatchAddr => self.call(ty, "amdgcn.dispatch.ptr", &[]),
            QueueAddr => self.call(ty, "amdgcn.queue.ptr", &[]),
            DispatchId => self.call(ty, "amdgcn.dispatch.id", &[]),
            Ballot => {
                let votes = self.call(mask, "amdgcn.ballot.", of);
                self.cast("zext", &votes, ty)
            }
            InverseBallot => self.call(ty, "amdgcn.inverse.ballot.", of),
            CountLanesLow => self.call(ty, "amdgcn.mbcnt.lo", of),
            CountLanesHigh => self.call(ty, "amdgcn.mbcnt.hi", of),
            PullLane => self.call(ty, "amdgcn.ds.bpermute", of),
            PushLane => self.call(ty, "amdgcn.ds.permute", of),
            Swizzle => self.call(ty, "amdgcn.ds.swizzle", &[of[0].clone(), word(bits)]),
            ReadFirstLane => self.by_words("readfirstlane", of, &[0], &[])?,
            ReadLane => self.by_words("readlane", of, &[0], &[])?,
            WriteLane => self.by_words("writelane", of, &[0, 2], &[])?,
            Permlane64 if lanes == 32 => of[0].clone(),
            Permlane64 => self.by_words("permlane64", of, &[0], &[])?,
            Dpp8 => self.by_words("mov.dpp8", of, &[0], &[word(bits)])?,
            Dpp => {
                let LaneMove { control, row_mask, bank_mask, bound_ctrl, .. } = data.immediate();
                let settings = [word(control), word(row_mask), word(bank_mask), truth(bound_ctrl)];
                self.by_words("update.dpp", of, &[0, 1], &settings)?
            }
            Permlane16 => {
                let LaneMove { cross, fetch_inactive, bound_ctrl, .. } = data.immediate();
                let name = if cross { "permlanex16" } else { "permlane16" };
                self.by_words(name, of, &[0, 1], &[truth(fetch_inactive), truth(bound_ctrl)])?
            }
            // On gfx7, LLVM 22 crashes.
            ReduceWave if ty == Type::I32 && self.target.generation() > Generation::Gfx7 => {
                let name = match data.immediate() {
                    Combine::Mul => return None,
                    Combine::Smin => "min",
                    Combine::Smax => "max",
                    _ => Combine::WORDS[bits as usize],
                };
                self.call(ty, &format!("amdgcn.wave.reduce.{name}."), &[of[0].clone(), word(0u8)])
            }
            Clock | WallClock => constant(ty, 0),
            Prefetch | BufferPrefetch | ScheduleBarrier | WaitMemory | SetPriority | Sleep => {
                Term::default()
            }
            _ => return None,
        })
    }

    fn hidden_argument(&mut self, offset: i32, ty: Type) -> Term {
        let block = self.call(Type::PTR_CONSTANT, "amdgcn.implicitarg.ptr", &[]);
        let address = self.offset(&block, offset);
        let loaded = self.emit(ty, format_args!("load {ty}, {address}, align {}", ty.bytes()));
        self.cast("zext", &loaded, Type::I32)
    }

    /// Calls an intrinsic on each word of the operands at some positions.
    fn by_words(
        &mut self,
        name: &str,
        of: &[Term],
        moved: &[usize],
        more: &[Term],
    ) -> Option<Term> {
        let (ty, count) = (of[0].ty, of[0].ty.bits().div_ceil(32));
        let (exact, whole, words) =
            (Type::int(ty.bits())?, Type::int(32 * count)?, Type::I32.by(count)?);
        let mut arguments = [of, more].concat();
        for &position in moved {
            let bits = self.cast("bitcast", &of[position], exact);
            let padded = self.cast("zext", &bits, whole);
            arguments[position] = self.cast("bitcast", &padded, words);
        }
        let one = |index| {
            let arguments: Vec<_> = arguments.iter().map(|x| self.lane(x, index)).collect();
            self.call(Type::I32, &format!("amdgcn.{name}."), &arguments)
        };
        let results: Vec<_> = (0..count).map(one).collect();
        let result = self.vector(words, &results);
        let padded = self.cast("bitcast", &result, whole);
        let bits = self.cast("trunc", &padded, exact);
        Some(self.cast("bitcast", &bits, ty))
    }
}
