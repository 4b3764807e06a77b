//! Random choices. When the bytes run out, each takes its first option.

use arbitrary::Unstructured;

use super::Statement;
use super::memory::ROW;
use crate::Target;
use crate::fuzz::Program;
use crate::ir::{Type, eval};

pub(super) const FLOATS: [Type; 7] =
    [Type::F32, Type::F32, Type::F32, Type::F16, Type::F16, Type::F64, Type::BF16];
pub(super) const ARGUMENT_TYPES: [Type; 7] =
    [Type::I32, Type::I64, Type::I16, Type::I8, Type::F32, Type::F64, Type::F16];

pub(super) struct Choices<'a, 'u>(pub &'a mut Unstructured<'u>);

impl Choices<'_, '_> {
    pub(super) fn between(&mut self, least: u32, most: u32) -> u32 {
        self.0.int_in_range(least..=most).unwrap_or(least)
    }

    pub(super) fn percent(&mut self, chance: u32) -> bool {
        self.between(0, 255) * 100 >= (100 - chance) * 256
    }

    pub(super) fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.between(0, options.len() as u32 - 1) as usize]
    }

    pub(super) fn word(&mut self) -> u32 {
        self.between(0, u32::MAX)
    }

    /// One of the options, each as often as its weight says.
    pub(super) fn weighted<T: Copy>(&mut self, options: &[(T, u32)]) -> T {
        let mut left = self.between(0, options.iter().map(|option| option.1).sum::<u32>() - 1);
        let mut reaches = |weight| left.checked_sub(weight).map(|rest| left = rest).is_none();
        options.iter().find(|option| reaches(option.1)).unwrap_or(&options[0]).0
    }

    /// A program with nothing but its target, its launch and its budgets.
    pub(super) fn launch(&mut self, target: Target, statements: &[Statement]) -> Program {
        let has = |statement| statements.contains(&statement);
        // Time goes with the number of work-items, and few statements need many.
        let wide = if has(Statement::Wave) || has(Statement::Exchange) { 16 } else { 1 };
        let mut program = Program::new(target);
        program.workgroup = self.weighted(&[
            ([4, 1, 1], 12),
            ([1, 1, 1], 2),
            ([7, 1, 1], 12),
            ([3, 2, 2], 4),
            ([20, 1, 1], 2),
            ([37, 1, 1], 1 + wide),
            ([64, 1, 1], wide),
            ([9, 8, 1], wide),
        ]);
        program.groups = self.weighted(&[(1, 7), (2, 1)]);
        program.seed = self.word();
        if has(Statement::Matrix) {
            program.workgroup = [target.wave_size(), 1, 1];
        } else if self.percent(if has(Statement::Crowd) { 75 } else { 35 }) {
            let least = if has(Statement::Call) { [40, 48] } else { [24, 32] };
            let [vgprs, sgprs] = least.map(|least| self.pick(&[least, least, least + 16, 0]));
            (program.max_vgprs, program.max_sgprs) =
                ((vgprs > 0).then_some(vgprs), (sgprs > 0).then_some(sgprs));
        }
        program.output_bytes = program.threads() * ROW;
        program
    }

    pub(super) fn int_lane(&mut self) -> Type {
        let odd = self.between(2, 127);
        let widths = [(32, 16), (64, 6), (16, 5), (8, 3), (1, 2), (128, 1), (odd, 1)];
        Type::int(self.weighted(&widths)).unwrap_or(Type::I32)
    }

    /// A scalar or vector of integers or floats.
    pub(super) fn any_type(&mut self) -> Type {
        let lane = if self.percent(35) { self.pick(&FLOATS) } else { self.int_lane() };
        if self.percent(15) { self.vector_of(lane) } else { lane }
    }

    /// A vector of at most 256 bits.
    pub(super) fn vector_of(&mut self, lane: Type) -> Type {
        let lanes =
            self.pick(&[2, 2, 2, 2, 2, 2, 2, 3, 3, 4, 4, 4, 5, 8, 16]).min(256 / lane.lane_bits());
        lane.by(lanes).unwrap_or(lane)
    }

    /// The bits of a scalar, often near an edge of its range. A NaN is quiet.
    pub(super) fn edge_value(&mut self, ty: Type) -> u128 {
        let (width, random) = (ty.bits(), self.0.arbitrary::<u128>().unwrap_or(0));
        let (all, position) = (eval::mask(width), self.between(0, width - 1));
        let nearby = self.pick(&[0, 0, 1, u128::MAX]);
        // A lone bit this far below the first is half of a float's last place.
        let precision = self.pick(&[8, 11, 24, 53]);
        if !ty.is_float() {
            let tie = 1 << position | 1 << position >> precision;
            let small = u128::from(self.between(0, 70));
            let byte = 1 << (position & !7);
            let edges = [0, 1 << (width - 1), 1 << position, all << position, byte, tie];
            let edge = self.pick(&edges).wrapping_add(nearby);
            let short = (random & all) >> position;
            return self.pick(&[small, small, edge, edge, edge, random, short, !short]) & all;
        }
        let edges =
            [0.0, 1.0, 0.5, 2.0, 4.0, 2.5, 0.159_154_943_091_895_35, 65504.0, f64::INFINITY];
        let power =
            2f64.powi(self.pick(&[7, 8, 15, 16, 23, 24, 31, 32, 52, 63, 64, 127, -14, -126]));
        let moderate = f64::from(random as i32) / f64::from(1 << (position % 31));
        let edge = self.pick(&edges);
        let [edge, power, moderate] = [edge, power, moderate].map(|it| eval::from_f64(ty, it));
        let tie = eval::from_f64(ty, 1.0 + 0.5f64.powi(precision));
        let near = [edge, power, tie].map(|bits| bits.wrapping_add(nearby));
        let denormal = (random & all) >> (position + 1);
        let special = eval::from_f64(ty, self.pick(&[0.0, 0.0, f64::INFINITY, f64::NAN, f64::NAN]));
        let bits = self.weighted(&[
            (edge, 2),
            (special, 3),
            (near[0], 1),
            (near[1], 1),
            (near[2], 1),
            (moderate, 3),
            (random, 1),
            (denormal, 1),
        ]);
        let bits = (bits ^ u128::from(self.percent(40)) << (width - 1)) & all;
        let payload = self.pick(&[0, all >> 1]);
        if eval::to_f64(ty, bits).is_nan() {
            bits | eval::from_f64(ty, f64::NAN) | payload
        } else {
            bits
        }
    }
}
