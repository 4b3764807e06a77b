//! The left-hand sides of ISLE rules, read from their text.
//!
//! Most rules belong to a helper term, and do not say which instructions lead to them. Such a rule
//! is put into a rule that calls the term, and so on until the pattern is one over instructions.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::choices::Choices;
use crate::coverage::{EXTRACTORS, RULES, Rule};
use crate::ir::Opcode;

/// How many callers are followed.
const DEPTH: u8 = 5;

/// A variable or a constant, and the depth of the rule that it is from.
pub(super) type Name = (&'static str, u8);

#[derive(Clone, Debug)]
pub(super) enum Pattern {
    Atom(Name),
    Term(&'static str, Vec<Pattern>),
}

/// A term of one set of rules.
type TermName = (&'static str, &'static str);

#[derive(Default)]
struct Index {
    /// Each rule's left-hand side.
    patterns: Vec<Pattern>,
    difficulties: Vec<usize>,
    /// The rules that call each term, and their arguments.
    calls: FxHashMap<TermName, Vec<(usize, Vec<Pattern>)>>,
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index::default();
    let shorthands: Vec<_> = EXTRACTORS.iter().map(|it| (set_of(it), forms(it))).collect();
    for (number, rule) in RULES.iter().enumerate() {
        let mut parts = forms(rule).into_iter().filter(|it| matches!(it, Pattern::Term(..)));
        let pattern = parts.next().unwrap_or(Pattern::Atom(("_", 0)));
        let own = shorthands.iter().filter(|(set, _)| *set == set_of(rule));
        index
            .patterns
            .push(pattern.expanded(&own.map(|(_, forms)| &forms[..]).collect::<Vec<_>>()));
        let instructions = index.patterns[number].parts().into_iter().filter_map(Pattern::opcode);
        let conditions = rule.words().filter(|&word| word == "if-let");
        index.difficulties.push(instructions.count() + conditions.count());
        let mut unvisited: Vec<_> = parts.collect();
        while let Some(part) = unvisited.pop() {
            if let Pattern::Term(name, arguments) = part {
                let callers = index.calls.entry((set_of(rule), name)).or_default();
                callers.push((number, arguments.clone()));
                unvisited.extend(arguments);
            }
        }
    }
    index
});

fn set_of(rule: &Rule) -> &'static str {
    rule.file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// What follows the keyword of a rule or an extractor.
fn forms(rule: &Rule) -> Vec<Pattern> {
    let code = rule.text.lines().filter_map(|line| line.split(';').next());
    let mut tokens = code.flat_map(str::split_whitespace).flat_map(|word| {
        let pieces = word.split_inclusive(['(', ')']);
        pieces.flat_map(|piece| piece.strip_suffix(')').map_or([piece, ""], |atom| [atom, ")"]))
    });
    read_list(&mut tokens.by_ref().filter(|token| !token.is_empty()).skip(2))
}

/// Reads up to a closing parenthesis. `x @ pattern` becomes `(and x pattern)`.
fn read_list(tokens: &mut dyn Iterator<Item = &'static str>) -> Vec<Pattern> {
    let mut items = Vec::new();
    while let Some(token) = tokens.next().filter(|&token| token != ")") {
        let mut item = Pattern::Atom((token, 0));
        if token == "(" {
            let mut inner = read_list(tokens);
            let name = if let Some(&Pattern::Atom((name, _))) = inner.first() { name } else { "" };
            inner.drain(..usize::from(!name.is_empty()));
            item = Pattern::Term(name, inner);
        }
        if items.pop_if(|last| matches!(last, Pattern::Atom(("@", _)))).is_some() {
            item = Pattern::Term("and", items.pop().into_iter().chain([item]).collect());
        }
        items.push(item);
    }
    items
}

impl Pattern {
    pub(super) fn arguments(&self) -> &[Self] {
        if let Self::Term(_, arguments) = self { arguments } else { &[] }
    }

    pub(super) fn opcode(&self) -> Option<Opcode> {
        if let Self::Term(name, _) = self { Opcode::from_name(name) } else { None }
    }

    pub(super) fn variable(&self) -> Option<Name> {
        let &Self::Atom(name @ (word, _)) = self else { return None };
        (word.starts_with(char::is_lowercase) && word.parse::<bool>().is_err()).then_some(name)
    }

    /// Itself and all that it holds.
    pub(super) fn parts(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.arguments().iter().flat_map(Self::parts)).collect()
    }

    fn map_atoms(&self, change: &impl Fn(Name) -> Self) -> Self {
        match self {
            Self::Atom(name) => change(*name),
            Self::Term(name, of) => {
                Self::Term(name, of.iter().map(|x| x.map_atoms(change)).collect())
            }
        }
    }

    /// With shorthands, each a signature and a body, written out.
    fn expanded(&self, shorthands: &[&[Self]]) -> Self {
        let Self::Term(name, arguments) = self else { return self.clone() };
        let is_it = |forms: &&&[Self]| matches!(forms[0], Self::Term(other, _) if other == *name);
        let Some([signature, body]) = shorthands.iter().find(is_it) else {
            return Self::Term(name, arguments.iter().map(|x| x.expanded(shorthands)).collect());
        };
        let argument = |atom: Name| {
            let mut pairs = signature.arguments().iter().zip(arguments);
            let given = pairs.find(|(parameter, _)| parameter.variable() == Some(atom));
            given.map_or(Self::Atom(atom), |(_, argument)| argument.clone())
        };
        body.map_atoms(&argument).expanded(shorthands)
    }
}

/// How much a rule asks for: its instructions and its conditions.
pub(super) fn difficulty(rule: usize) -> usize {
    INDEX.difficulties[rule]
}

/// A pattern over instructions that may lead to a rule.
pub(super) fn leading_to(rule: usize, choices: &mut Choices<'_, '_>) -> Pattern {
    let mut pattern = INDEX.patterns[rule].clone();
    for depth in 1..=DEPTH {
        let Pattern::Term(name, arguments) = &pattern else { break };
        // Where the instruction is known, its surroundings matter only to some rules.
        if arguments.first().is_some_and(|first| first.opcode().is_some()) && choices.percent(40) {
            break;
        }
        let Some(calls) = INDEX.calls.get(&(set_of(&RULES[rule]), name)) else { break };
        let (caller, given) = &calls[choices.between(0, calls.len() as u32 - 1) as usize];
        // What is asked of an argument is asked of the variable that it is computed from.
        let sources = given.iter().map(|x| x.parts().into_iter().find_map(Pattern::variable));
        let demands: Vec<_> = sources.zip(arguments).collect();
        pattern = INDEX.patterns[*caller].map_atoms(&|atom @ (word, _)| {
            let own = demands.iter().filter(|demand| demand.0 == Some(atom));
            let own = own.map(|demand| demand.1.clone());
            Pattern::Term("and", [Pattern::Atom((word, depth))].into_iter().chain(own).collect())
        });
    }
    pattern
}
