//! The web page of a report. Its script draws it from the data that this file lays out.

use serde_json::{Value, json};
use wavelift::report::{Function, Limit};

pub fn render(title: &str, source: &str, functions: &[Function]) -> String {
    let data = json!({
        "title": title,
        "source": source.trim_start_matches('\u{feff}').lines().collect::<Vec<_>>(),
        "functions": functions.iter().map(describe).collect::<Value>(),
    });
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        script = include_str!("page.js"),
        // With no `<` in it, no text can end the element that holds it.
        data = data.to_string().replace('<', "\\u003c"),
    )
}

/// One field of each line. Columns make a smaller page than rows would.
fn column<'a, Line, Cell: Into<Value>>(lines: &'a [Line], cell: fn(&'a Line) -> Cell) -> Value {
    lines.iter().map(cell).collect()
}

fn describe(function: &Function) -> Value {
    let Function { name, target, ir, assembly, statistics, limits, .. } = function;
    let limit = |limit: &Limit| {
        let Limit { name, used, waves, enough, .. } = *limit;
        json!({ "name": name, "used": used, "waves": waves, "enough": enough })
    };
    let kernel = statistics.as_ref().map(|statistics| {
        json!({
            "waves": statistics.occupancy,
            "most": target.max_waves(),
            "limits": limits.iter().map(limit).collect::<Value>(),
            "instructions": statistics.instructions,
            "codeBytes": statistics.code_bytes,
            "scratchBytes": statistics.scratch_bytes,
        })
    });
    json!({
        "name": name,
        "target": target.to_string(),
        "lanes": target.wave_size(),
        "kernel": kernel,
        "ir": {
            "text": column(&ir.lines, |line| line.text.as_str()),
            "source": column(&ir.lines, |line| line.input_line),
            "origin": column(&ir.lines, |line| line.origin.as_deref()),
            "diverges": column(&ir.lines, |line| u8::from(line.diverges)),
            "divergentValues": column(&ir.divergent, |&diverges| u8::from(diverges)),
            "divergentBranches": ir.lines.iter().filter(|it| it.is_branch && it.diverges).count(),
        },
        "assembly": {
            "text": column(assembly, |line| line.text.replace('\t', "  ")),
            "ir": column(assembly, |line| line.ir_line),
            "spill": column(assembly, |line| line.spill.map_or(0, |spill| spill as u8 + 1)),
            "sgprs": column(assembly, |line| line.live.sgprs),
            "vgprs": column(assembly, |line| line.live.vgprs),
            "agprs": column(assembly, |line| line.live.agprs),
        },
    })
}
