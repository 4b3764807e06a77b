//! Coalescing: virtual registers joined into *webs*, each of which gets one run of registers.

use super::file::{File, Starts};
use super::liveness::Liveness;
use super::segments::NONE;
use crate::Target;
use crate::isa::Operand;
use crate::machine::code::Code;
use crate::target::Features;

/// A virtual register's place in a wider or equal one, or in itself at a root.
#[derive(Clone, Copy)]
struct Member {
    parent: u32,
    offset: u8,
    dwords: u8,
    starts: Starts,
}

/// A stretch over which one dword of a web is live.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: u32,
    pub end: u32,
    pub dword: u32,
}

#[derive(Clone, Copy)]
pub struct Web {
    pub file: File,
    pub dwords: u8,
    pub starts: Starts,
    /// Its hull: from the first start to the last end of any dword.
    pub start: u32,
    pub end: u32,
    /// The first and one past the last of its entries in [`Webs::spans`].
    spans: (u32, u32),
}

#[derive(Default)]
pub struct Webs {
    pub webs: Vec<Web>,
    spans: Vec<Span>,
    members: Vec<Member>,
    /// For each virtual register, its web and its offset there. One that is never live has none.
    homes: Vec<(u32, u8)>,
}

impl Webs {
    pub fn build(&mut self, code: &Code, liveness: &mut Liveness, target: &Target) {
        let even_vectors = target.has(Features::ALIGNED_VGPRS);
        self.members.clear();
        self.members.extend((0..).zip(&code.registers).map(|(parent, register)| {
            let starts = match (File::of(register.kind), register.dwords) {
                (_, 1) => Starts::ANY,
                (Some(File::Scalar), 2) => Starts::EVEN,
                (Some(File::Scalar), _) => Starts::FOURTH,
                _ if even_vectors => Starts::EVEN,
                _ => Starts::ANY,
            };
            Member { parent, offset: 0, dwords: register.dwords, starts }
        }));
        for amount in &liveness.wishes.shift_amounts {
            let starts = &mut self.members[amount.value as usize].starts;
            *starts = starts.with_part(Starts::NOT_LAST_OF_EIGHT, amount.first);
        }
        self.coalesce(code, liveness);
        self.collect(code, liveness);
    }

    /// The web of a virtual operand, and the operand's first dword in it.
    #[inline]
    pub fn locate(&self, operand: Operand) -> Option<(usize, u32)> {
        let (web, offset) = self.homes[operand.value as usize];
        (web != NONE).then_some((web as usize, u32::from(offset) + u32::from(operand.first)))
    }

    #[inline]
    pub fn spans(&self, web: usize) -> &[Span] {
        let (first, end) = self.webs[web].spans;
        &self.spans[first as usize..end as usize]
    }

    /// Whether a dword of a web is live at a point.
    pub fn is_live(&self, web: usize, dword: u32, point: u32) -> bool {
        let spans = self.spans(web);
        let next = spans.partition_point(|span| (span.dword, span.end) <= (dword, point));
        spans.get(next).is_some_and(|span| span.dword == dword && span.start <= point)
    }

    fn coalesce(&mut self, code: &Code, liveness: &mut Liveness) {
        for index in 0..liveness.wishes.matrices.len() {
            let (result, addend, point) = liveness.wishes.matrices[index];
            if !self.join(liveness, result, addend) {
                // The result takes its registers early, which keeps it clear of the addend.
                let (root, offset) = self.find(result.value);
                let first = liveness.first_cell(root) + usize::from(offset + result.first);
                for cell in first..first + usize::from(result.dwords) {
                    liveness.segments.fill(cell, point, point + 1);
                }
            }
        }
        let moves = &mut liveness.wishes.moves;
        moves.retain(|entry| {
            let [to, from, ..] = code.insts[entry.inst as usize].operands;
            to.kind == from.kind
        });
        if moves.iter().any(|entry| entry.loop_depth != 0) {
            moves.sort_unstable_by_key(|entry| {
                u64::from(!entry.loop_depth) << 32 | u64::from(entry.inst)
            });
        }
        for index in 0..moves.len() {
            let [to, from, ..] = code.insts[liveness.wishes.moves[index].inst as usize].operands;
            self.join(liveness, to, from);
        }
        for index in 0..liveness.wishes.accumulators.len() {
            let (result, addend) = liveness.wishes.accumulators[index];
            // A sum that starts in a dword of a tuple would keep the whole tuple waiting.
            let roots = [result, addend].map(|operand| self.find(operand.value).0 as usize);
            if self.members[roots[0]].dwords >= self.members[roots[1]].dwords {
                self.join(liveness, result, addend);
            }
        }
    }

    /// The root of a register, and its offset there.
    #[inline]
    fn find(&mut self, mut register: u32) -> (u32, u8) {
        let mut offset = 0;
        loop {
            let Member { parent, offset: step, .. } = self.members[register as usize];
            if parent == register {
                return (register, offset);
            }
            let above = self.members[parent as usize];
            let member = &mut self.members[register as usize];
            (member.parent, member.offset) = (above.parent, step + above.offset);
            offset += member.offset;
            register = member.parent;
        }
    }

    /// Tries to put two operands in the same registers.
    fn join(&mut self, liveness: &mut Liveness, a: Operand, b: Operand) -> bool {
        let [mut narrow, mut wide] = [a, b].map(|operand| {
            let (root, offset) = self.find(operand.value);
            (root, offset + operand.first)
        });
        if narrow.0 == wide.0 {
            return narrow.1 == wide.1;
        }
        if self.members[narrow.0 as usize].dwords > self.members[wide.0 as usize].dwords {
            std::mem::swap(&mut narrow, &mut wide);
        }
        let (part, whole) = (self.members[narrow.0 as usize], self.members[wide.0 as usize]);
        let Some(offset) = wide.1.checked_sub(narrow.1) else { return false };
        let starts = whole.starts.with_part(part.starts, offset);
        if offset > whole.dwords - part.dwords || starts.0 == 0 {
            return false;
        }
        let into = liveness.first_cell(wide.0) + usize::from(offset);
        let from = liveness.first_cell(narrow.0);
        let dwords = 0..usize::from(part.dwords);
        if dwords.clone().any(|dword| liveness.segments.interfere(into + dword, from + dword)) {
            return false;
        }
        dwords.for_each(|dword| liveness.segments.merge(into + dword, from + dword));
        self.members[wide.0 as usize].starts = starts;
        self.members[narrow.0 as usize] = Member { parent: wide.0, offset, ..part };
        true
    }

    fn collect(&mut self, code: &Code, liveness: &Liveness) {
        self.webs.clear();
        self.spans.clear();
        self.homes.clear();
        for (register, member) in (0..).zip(&self.members) {
            let first_span = self.spans.len();
            let (mut start, mut end) = (NONE, 0);
            for dword in 0..if member.parent == register { u32::from(member.dwords) } else { 0 } {
                let mut last_end = NONE;
                for segment in
                    liveness.segments.iter(liveness.first_cell(register) + dword as usize)
                {
                    match self.spans.last_mut() {
                        Some(last) if last_end == segment.start => last.end = segment.end,
                        _ => {
                            self.spans.push(Span { start: segment.start, end: segment.end, dword })
                        }
                    }
                    last_end = segment.end;
                    (start, end) = (start.min(segment.start), end.max(segment.end));
                }
            }
            match File::of(code.registers[register as usize].kind) {
                Some(file) if start < end => {
                    self.homes.push((self.webs.len() as u32, 0));
                    let Member { dwords, starts, .. } = *member;
                    let spans = (first_span as u32, self.spans.len() as u32);
                    self.webs.push(Web { file, dwords, starts, start, end, spans });
                }
                _ => self.homes.push((NONE, 0)),
            }
        }
        for register in 0..self.members.len() {
            if self.members[register].parent != register as u32 {
                let (root, offset) = self.find(register as u32);
                self.homes[register] = (self.homes[root as usize].0, offset);
            }
        }
    }
}
