//! The expected output that is kept in a filetest, under each function.

use std::collections::BTreeMap;

use super::directives::{Configuration, Section};
use crate::ir::Module;

const MARK: &str = ";|";

/// A listing, and the configurations that give it.
struct Listing {
    configurations: Vec<String>,
    text: String,
}

/// By the line that they follow.
#[derive(Default)]
pub(super) struct Listings(BTreeMap<usize, Vec<Listing>>);

impl Listings {
    /// Adds each function's text.
    pub fn add_module(
        &mut self,
        section: &Section,
        configuration: Option<&Configuration>,
        module: &Module,
    ) {
        for (function, func) in module.functions.iter().filter(|entry| entry.1.block_count() > 0) {
            self.add(section, configuration, func.location, &module.display(function).to_string());
        }
    }

    /// Adds a listing under the function that starts on a line. One from a library has none.
    pub fn add(
        &mut self,
        section: &Section,
        configuration: Option<&Configuration>,
        start: u32,
        text: &str,
    ) {
        let mut lines = section.text.lines().enumerate().skip(start as usize);
        let end = lines.find(|(_, line)| line.starts_with('}'));
        let Some((end, _)) = end.filter(|_| start >= section.first_line && !text.is_empty()) else {
            return;
        };
        let (listings, name) =
            (self.0.entry(end).or_default(), configuration.map(|c| c.name.clone()));
        match listings
            .iter_mut()
            .find(|known| known.text == text && !known.configurations.is_empty())
        {
            Some(known) => known.configurations.extend(name),
            None => {
                listings.push(Listing { configurations: Vec::from_iter(name), text: text.into() })
            }
        }
    }

    /// The file with these listings in place of its own.
    pub fn insert_into(&self, file: &str) -> String {
        let mut lines = Vec::new();
        for (number, line) in file.lines().enumerate().filter(|(_, line)| !line.starts_with(MARK)) {
            lines.push(line.to_owned());
            let listings = self.0.get(&number).map_or(&[][..], Vec::as_slice);
            for Listing { configurations, text } in listings {
                if listings.len() > 1 && !configurations.is_empty() {
                    lines.push(format!("{MARK} == {}", configurations.join(", ")));
                }
                lines.extend(
                    text.lines().map(|line| format!("{MARK} {line}").trim_end().to_owned()),
                );
            }
        }
        lines.join("\n") + "\n"
    }
}
