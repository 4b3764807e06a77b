//! Moves a loop's test from its top to its bottom, so that a trip takes one branch.
//!
//! The header keeps its instructions and loses its branch. Copies of it test before the loop and
//! at the latch, and a third gives its values to what follows the loop.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;

use super::cloner::Cloner;
use super::induction::{SimpleLoop, argument};
use crate::ir::cfg::Predecessor;
use crate::ir::{Function, Opcode, Value};
use crate::opt::Graph;
use crate::opt::cost::cost;
use crate::opt::edit::{
    Values, append_jump, branch_condition, copied, make_copy, make_jump, map_arguments,
    map_operands, split_edge, terminator,
};
use crate::opt::facts::{Bounds, is_tracked};

/// The most work in a header that is copied.
const MOST_COST: u32 = 12;

#[derive(Debug, Default)]
pub(crate) struct Rotator {
    /// Each loop to rotate, with the number of its header's edge that leaves it.
    chosen: Vec<(SimpleLoop, usize)>,
    is_chosen_header: Vec<bool>,
    /// What stands for a header's value after its loop.
    outside: Vec<PackedOption<Value>>,
    cloner: Cloner,
}

fn choose(func: &Function, graph: &Graph, shape: SimpleLoop) -> Option<(SimpleLoop, usize)> {
    (shape.latch.block != shape.header).then_some(())?;
    let exit = shape.only_exit(func, &graph.loops).filter(|exit| exit.block == shape.header)?;
    let mut body = func.insts(shape.header).filter(|&inst| func[inst].opcode != Opcode::Brif);
    let work = body
        .try_fold(0, |total, inst| func[inst].opcode.is_pure().then(|| total + cost(func, inst)))?;
    (work <= MOST_COST).then_some((shape, exit.edge as usize))
}

/// Whether the header's test passes on the first trip, as both of its operands are constants then.
fn is_surely_entered(func: &Function, shape: SimpleLoop, exit: usize) -> Option<()> {
    let test = branch_condition(func, shape.header).filter(|&x| func[x].opcode == Opcode::Icmp)?;
    let first = |index: usize| {
        let mut value = func.operands(test)[index];
        if func[value].opcode == Opcode::Param && func.block_of(value) == Some(shape.header) {
            value = argument(func, shape.entry, value);
        }
        value = copied(func, value).unwrap_or(value);
        let ty = Some(func[value].ty).filter(|&ty| is_tracked(ty))?;
        Some((Bounds::exactly(ty, func.constant(value)?), ty))
    };
    let ((x, ty), (y, _)) = (first(0)?, first(1)?);
    (x.compare(func[test].immediate(), y, ty)? == (exit == 1)).then_some(())
}

impl Rotator {
    /// Returns whether the graph has changed.
    pub fn run(&mut self, func: &mut Function, graph: &Graph) -> bool {
        self.chosen.clear();
        self.chosen.extend(SimpleLoop::all(graph).filter_map(|shape| choose(func, graph, shape)));
        if self.chosen.is_empty() {
            return false;
        }
        self.separate_outside_uses(func, graph);
        for (shape, _) in &mut self.chosen {
            for from in [&mut shape.entry, &mut shape.latch] {
                if func.edges(from.block).len() > 1 {
                    let block = split_edge(func, from.block, from.edge as usize);
                    *from = Predecessor { block, edge: 0 };
                }
            }
        }
        for index in 0..self.chosen.len() {
            let (shape, exit) = self.chosen[index];
            self.rotate(func, shape, exit);
        }
        true
    }

    fn separate_outside_uses(&mut self, func: &mut Function, Graph { cfg, loops }: &Graph) {
        self.is_chosen_header.clear();
        self.is_chosen_header.resize(func.block_count(), false);
        self.chosen
            .iter()
            .for_each(|(shape, _)| self.is_chosen_header[shape.header.index()] = true);
        self.outside.clear();
        self.outside.resize(func.value_count(), None.into());
        for &block in cfg.order() {
            let mut separate = |func: &mut Function, value: Value| {
                let home = func.block_of(value).filter(|home| self.is_chosen_header[home.index()]);
                if home
                    .and_then(|home| loops.innermost(home))
                    .is_none_or(|id| loops.contains(id, block))
                {
                    return value;
                }
                let entry = &mut self.outside[value.index()];
                let stand_in = entry
                    .expand()
                    .unwrap_or_else(|| func.make(Opcode::Undef, func[value].ty, 0, &[]));
                *entry = stand_in.into();
                stand_in
            };
            let mut next = func.first_inst(block);
            while let Some(inst) = next {
                next = func.next_inst(inst);
                map_operands(func, inst, &mut separate);
            }
            map_arguments(func, block, separate);
        }
    }

    fn rotate(&mut self, func: &mut Function, shape: SimpleLoop, exit: usize) {
        let header = shape.header;
        let (leaving, staying) = (func.edges(header)[exit], func.edges(header)[1 - exit]);
        let after = func.make_block();
        let untested = usize::from(is_surely_entered(func, shape, exit).is_some());
        self.cloner.clear();
        for &block in &[shape.entry.block, shape.latch.block][untested..] {
            let mut onward = func.edges(block)[0];
            let arguments: Values = func.arguments(&onward).into();
            func.remove(terminator(func, block));
            self.cloner.bind(func, header, &arguments);
            self.cloner.copy_body(func, header, block, |_| true);
            self.cloner.copy(func, terminator(func, header), block);
            if block == shape.entry.block {
                let preheader = func.make_block();
                append_jump(func, preheader, header, &arguments);
                onward = func.make_edge(preheader, &[]);
            }
            let mut edges = [onward; 2];
            edges[exit] = func.make_edge(after, &arguments);
            func.set_edges(block, &edges);
        }

        self.cloner.copy_params(func, header, after);
        self.cloner.copy_body(func, header, after, |_| true);
        let values: Values =
            func.params(header).iter().copied().chain(func.insts(header)).collect();
        for value in values {
            if let Some(stand_in) = self.outside[value.index()].expand() {
                make_copy(func, stand_in, self.cloner.get(value));
                func.append(after, stand_in);
            }
        }
        append_jump(func, after, leaving.target, &self.cloner.get_all(func.arguments(&leaving)));
        make_jump(func, header, staying);
    }
}
