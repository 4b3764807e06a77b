//! The optimiser: a fixed sequence of passes that ends in legal IR.

mod alias;
mod cost;
mod dead;
mod edit;
mod facts;
mod flow;
mod inline;
mod loops;
mod merge;
mod narrow;
mod overlap;
mod pairs;
mod simplify;
mod slots;
mod spaces;

use cranelift_entity::PrimaryMap;

#[cfg(feature = "cli")]
pub(crate) use self::dead::Sweeper;
pub use self::facts::Facts;
pub(crate) use self::simplify::Simplifier;
use self::simplify::{Stage, Surroundings};
use crate::ir::cfg::Cfg;
use crate::ir::loops::Loops;
use crate::ir::{Function, FunctionKind, Global, GlobalData, Module};
use crate::legalize::Legalizer;
use crate::{Result, Target};

/// The most levels of pointers to pointers that are followed through stack slots.
const MOST_PROMOTIONS: usize = 4;
const MOST_UNROLLED_LEVELS: usize = 4;

/// The analyses of a function's graph, which a pass that changes edges must renew.
#[derive(Debug, Default)]
pub(crate) struct Graph {
    cfg: Cfg,
    loops: Loops,
}

impl Graph {
    fn compute(&mut self, func: &Function) {
        self.cfg.compute(func);
        self.loops.compute(&self.cfg);
    }
}

/// The registers that loads in flight may fill: two thirds of those that cost no waves, or 40.
fn load_dwords(target: &Target) -> u32 {
    (target.vgprs_for_waves(target.max_waves()) * 2 / 3).max(40)
}

/// The passes, with memory that is kept from one function to the next.
#[derive(Default)]
pub struct Optimizer {
    graph: Graph,
    facts: Facts,
    walk: simplify::Scratch,
    sweeper: dead::Sweeper,
    annotator: alias::Annotator,
    inliner: inline::Inliner,
    promoter: slots::Promoter,
    spaces: spaces::SpaceInference,
    flow: flow::FlowSimplifier,
    rotator: loops::rotate::Rotator,
    unroller: loops::unroll::Unroller,
    hoister: loops::hoist::Hoister,
    merger: merge::Merger,
    pairer: pairs::Pairer,
    legalizer: Legalizer,
}

impl Optimizer {
    /// Inlines calls throughout a verified module.
    pub fn run_module(&mut self, module: &mut Module) {
        self.inliner.run(module);
    }

    /// Turns a verified function into legal IR with nothing dead in it.
    pub fn run(
        &mut self,
        func: &mut Function,
        globals: &PrimaryMap<Global, GlobalData>,
        target: &Target,
    ) -> Result<()> {
        self.facts.reset(0);
        self.graph.compute(func);
        self.lift_memory(func, true);
        if self.legalizer.before(func, target) {
            self.graph.compute(func);
            self.lift_memory(func, false);
        }
        self.flow.run(func, &mut self.graph, &self.facts, None);
        self.unroller.start(func);
        let mut first_copy = func.value_count();
        if !self.graph.loops.is_empty() {
            let first_new = func.block_count();
            if self.rotator.run(func, &self.graph) {
                self.flow.rejoin(func, &mut self.graph, first_new);
                self.sweeper.run(func, &self.graph.cfg);
            }
            first_copy = func.value_count();
            self.unroll(func);
        }
        let around = Surroundings { globals, target, first_copy };
        if !func.stack_slots.is_empty() {
            self.simplify(func, around, Stage::Early)?;
            if self.unroll(func) {
                self.simplify(func, around, Stage::Early)?;
            }
            self.lift_memory(func, false);
            self.promoter.run(func, &self.graph, true);
        }
        self.simplify(func, around, Stage::Final)?;
        // Some loops show how often they run only now.
        if self.unroll(func) {
            self.simplify(func, around, Stage::Final)?;
        }
        self.combine(func, target);
        let blocks = func.block_count();
        Legalizer::after(func, &mut self.graph.cfg, &mut self.graph.loops);
        if !self.graph.loops.is_empty() {
            if func.block_count() > blocks {
                self.graph.compute(func);
            }
            self.hoister.run(func, &self.graph, &self.facts, &self.sweeper);
        }
        Ok(())
    }

    /// Unrolls nests from the inside out. Returns whether there were any.
    fn unroll(&mut self, func: &mut Function) -> bool {
        for level in 0..MOST_UNROLLED_LEVELS {
            let first_new = func.block_count();
            if !self.unroller.run(func, &self.graph) {
                return level > 0;
            }
            self.flow.rejoin(func, &mut self.graph, first_new);
        }
        true
    }

    /// Gives accesses and arithmetic their best widths.
    fn combine(&mut self, func: &mut Function, target: &Target) {
        let Graph { cfg, loops } = &self.graph;
        self.annotator.run(func, loops, &self.facts);
        let is_shader = func.attributes.kind == FunctionKind::Shader;
        let mut untidy = !is_shader && self.merger.run(func, cfg, &self.facts, target);
        untidy |= narrow::run(func, &self.facts, &self.sweeper);
        untidy |= self.pairer.run(func, cfg, &self.facts, target);
        if untidy {
            self.sweeper.run(func, cfg);
        }
    }

    /// Turns stack slots into values, and generic pointers into others.
    fn lift_memory(&mut self, func: &mut Function, atomics: bool) {
        // A slot that has gone may have held the address of another.
        for _ in 0..MOST_PROMOTIONS {
            if !self.promoter.run(func, &self.graph, false) {
                break;
            }
            if !func.stack_slots.is_empty() {
                self.sweeper.run(func, &self.graph.cfg);
            }
        }
        self.spaces.run(func, &self.graph.cfg, atomics);
    }

    /// Simplifies the instructions and the graph, and removes what is dead.
    fn simplify(
        &mut self,
        func: &mut Function,
        around: Surroundings<'_>,
        stage: Stage,
    ) -> Result<()> {
        if simplify::run(func, around, &self.graph, &mut self.facts, &mut self.walk, stage)? {
            self.graph.compute(func);
        }
        self.sweeper.run(func, &self.graph.cfg);
        let load_dwords = (stage == Stage::Final).then(|| load_dwords(around.target));
        if self.flow.run(func, &mut self.graph, &self.facts, load_dwords) {
            self.sweeper.run(func, &self.graph.cfg);
        }
        Ok(())
    }

    /// What is known of the values of the function that [`Self::run`] last took.
    pub fn facts(&self) -> &Facts {
        &self.facts
    }
}
