//! Which ISLE rules have fired. Only builds with debug assertions or the `coverage` feature count;
//! in others, nothing of this is left in the compiler.

use std::cell::RefCell;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

/// Whether this build records the rules that fire.
pub const ENABLED: bool = cfg!(any(debug_assertions, feature = "coverage"));

/// A rule of simplification, legalisation or lowering.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    pub file: &'static str,
    pub line: u32,
    pub text: &'static str,
}

const COUNT: usize = include!(concat!(env!("OUT_DIR"), "/rule_table.rs")).len();

/// Every rule. The other functions name a rule by its position here.
pub static RULES: [Rule; COUNT] = include!(concat!(env!("OUT_DIR"), "/rule_table.rs"));

/// The extractors that are defined in ISLE, as shorthands for patterns.
pub static EXTRACTORS: &[Rule] = &include!(concat!(env!("OUT_DIR"), "/extractor_table.rs"));

static FIRED: [AtomicBool; COUNT] = [const { AtomicBool::new(false) }; COUNT];

thread_local! {
    static RECENT: RefCell<[bool; COUNT]> = const { RefCell::new([false; COUNT]) };
}

impl Rule {
    /// The names that it mentions.
    pub fn words(&self) -> impl Iterator<Item = &'static str> {
        self.text.split(['(', ')', ' ', '\n'])
    }

    /// Whether it mentions the name, or that is its file, its folder or the end of its place.
    pub fn is_named(&self, name: &str) -> bool {
        self.words().any(|word| word == name)
            || std::path::Path::new(self.file).starts_with(name)
            || name.contains(':') && self.to_string().ends_with(name)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[inline]
pub(crate) fn fire(rule: usize) {
    if ENABLED {
        FIRED[rule].store(true, Ordering::Relaxed);
        RECENT.with_borrow_mut(|recent| recent[rule] = true);
    }
}

/// The rules that have not fired in this process.
pub fn unfired() -> impl Iterator<Item = usize> {
    (0..COUNT).filter(|&rule| !FIRED[rule].load(Ordering::Relaxed))
}

/// The rules that have fired on this thread since it last asked.
pub fn take_recent() -> Vec<usize> {
    let recent = RECENT.replace([false; COUNT]);
    (0..COUNT).filter(|&rule| recent[rule]).collect()
}
