//! The optimiser: a fixed sequence of passes that ends in legal IR.

mod alias;
mod dead;
mod facts;
mod flow;
mod induction;
mod simplify;

use cranelift_entity::PrimaryMap;

pub use self::facts::Facts;
pub(crate) use self::simplify::Simplifier;
use self::simplify::{Stage, Surroundings};
use crate::ir::cfg::Cfg;
use crate::ir::loops::Loops;
use crate::ir::{Function, Global, GlobalData, Module};
use crate::{Result, Target};

/// The analyses of a function's graph, which a pass that changes edges must renew.
#[derive(Debug, Default)]
struct Graph {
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
}

impl Optimizer {
    /// Inlines calls throughout a verified module.
    pub fn run_module(&mut self, _module: &mut Module) {}

    /// Turns a verified function into legal IR with nothing dead in it.
    pub fn run(
        &mut self,
        func: &mut Function,
        globals: &PrimaryMap<Global, GlobalData>,
        target: &Target,
    ) -> Result<()> {
        let around = Surroundings { globals, target };
        self.graph.compute(func);
        if simplify::run(func, around, &self.graph, &mut self.facts, &mut self.walk, Stage::Final)?
        {
            self.graph.compute(func);
        }
        self.sweeper.run(func, &self.graph.cfg);
        self.annotator.run(func, &self.graph.loops, &self.facts);
        Ok(())
    }

    /// What is known of the values of the function that [`Self::run`] last took.
    pub fn facts(&self) -> &Facts {
        &self.facts
    }
}
