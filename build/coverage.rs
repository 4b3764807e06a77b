//! Numbers the ISLE rules, and makes the generated code report each one that fires.

use std::fmt::Write;
use std::path::Path;

/// A rule: where it starts, and its text.
struct Rule {
    file: String,
    line: usize,
    text: String,
}

/// Adds the forms of a set that start with some text.
fn read_forms(set: &str, opening: &str, rules: &mut Vec<Rule>) {
    for path in crate::rules::isle_files(set) {
        let file = path.to_string_lossy().replace('\\', "/");
        let source = std::fs::read_to_string(path).unwrap();
        let lines: Vec<_> = source.lines().collect();
        for (index, _) in lines.iter().enumerate().filter(|(_, line)| line.starts_with(opening)) {
            let more = lines[index + 1..].iter().take_while(|line| line.starts_with(' ')).count();
            let text = lines[index..=index + more].join("\n");
            rules.push(Rule { file: file.clone(), line: index + 1, text });
        }
    }
}

/// The rule that a comment in the generated code marks the end of.
fn marked_rule(comment: &str, rules: &[Rule]) -> Option<usize> {
    let (file, line) = comment.trim().strip_prefix("// Rule at ")?.rsplit_once(" line ")?;
    let (file, line) = (file.replace('\\', "/"), line.trim_end_matches('.').parse().ok()?);
    // ISLE counts lines from 0.
    rules.iter().rposition(|rule| rule.file == file && rule.line - 1 <= line)
}

/// Rewrites the code of each set of rules, and writes the tables of rules and extractors.
pub fn instrument(out: &Path) {
    let (mut rules, mut extractors) = (Vec::new(), Vec::new());
    for set in ["simplify", "legalize", "lower", "atomics"] {
        read_forms(set, "(rule", &mut rules);
        read_forms(set, "(extractor", &mut extractors);
        let path = out.join(format!("{set}.rs"));
        let mut code = String::new();
        for line in std::fs::read_to_string(&path).unwrap_or_default().lines() {
            writeln!(code, "{line}").unwrap();
            if let Some(rule) = marked_rule(line, &rules) {
                writeln!(code, "crate::coverage::fire({rule});").unwrap();
            }
        }
        std::fs::write(path, code).unwrap();
    }
    let row = |Rule { file, line, text }: &Rule| {
        format!("Rule {{ file: {file:?}, line: {line}, text: {text:?} }},\n")
    };
    for (name, forms) in [("rule_table.rs", rules), ("extractor_table.rs", extractors)] {
        let rows: String = forms.iter().map(row).collect();
        std::fs::write(out.join(name), format!("[{rows}]")).unwrap();
    }
}
