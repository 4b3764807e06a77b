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
mod simplify;
mod slots;
mod spaces;

use cranelift_entity::PrimaryMap;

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
        let around = Surroundings { globals, target };
        self.facts.reset(0);
        self.graph.compute(func);
        self.lift_memory(func, true);
        if self.legalizer.before(func, target) {
            self.graph.compute(func);
            self.lift_memory(func, false);
        }
        self.flow.run(func, &mut self.graph, &self.facts);
        if self.rotator.run(func, &self.graph) {
            self.graph.compute(func);
        }
        if !self.graph.loops.is_empty() || !func.stack_slots.is_empty() {
            self.simplify(func, around, Stage::Early)?;
            self.unroll(func, around)?;
        }
        if !func.stack_slots.is_empty() {
            self.lift_memory(func, false);
            self.promoter.run(func, &self.graph, true);
        }
        self.simplify(func, around, Stage::Final)?;
        self.annotator.run(func, &self.graph.loops, &self.facts);
        let is_shader = func.attributes.kind == FunctionKind::Shader;
        if !is_shader && self.merger.run(func, &self.graph.cfg, &self.facts, target) {
            self.sweeper.run(func, &self.graph.cfg);
        }
        self.legalizer.after(func);
        if !self.graph.loops.is_empty() {
            self.graph.compute(func);
            self.hoister.run(func, &self.graph, &self.facts, &self.sweeper);
        }
        Ok(())
    }

    /// Unrolls nests from the inside out.
    fn unroll(&mut self, func: &mut Function, around: Surroundings<'_>) -> Result<()> {
        self.unroller.start(func);
        for _ in 0..MOST_UNROLLED_LEVELS {
            let unrolled = self.unroller.run(func, &self.graph, &self.facts);
            if unrolled.any {
                self.graph.compute(func);
            }
            if unrolled.exposed_outer || unrolled.any && !func.stack_slots.is_empty() {
                self.simplify(func, around, Stage::Early)?;
            }
            if !unrolled.exposed_outer {
                break;
            }
        }
        Ok(())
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
        if self.flow.run(func, &mut self.graph, &self.facts) {
            self.sweeper.run(func, &self.graph.cfg);
        }
        Ok(())
    }

    /// What is known of the values of the function that [`Self::run`] last took.
    pub fn facts(&self) -> &Facts {
        &self.facts
    }
}
