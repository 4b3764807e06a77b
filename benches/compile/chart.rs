//! A bar chart of compile times.

use std::fmt::Write;

const LEFT: f64 = 90.0;
/// The width of a factor of ten.
const DECADE: f64 = 110.0;
const ROW: usize = 38;
const TOP: usize = 40;
const SERIES: [(&str, &str); 2] = [("wavelift", "#1b7f79"), ("LLVM at O2", "#b0b0b0")];

/// Draws each kernel's microseconds with wavelift and with LLVM, on a logarithmic scale.
pub fn draw(rows: &[(&str, [f64; 2])]) -> Result<String, std::fmt::Error> {
    let bottom = TOP + ROW * rows.len();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='{}' font-family='sans-serif' \
         font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n\
         <text x='{LEFT}' y='20'>From LLVM IR text to a code object (logarithmic scale)</text>\n",
        bottom + 24
    );
    for (step, label) in (0..).zip(["1 µs", "10 µs", "100 µs", "1 ms", "10 ms", "100 ms"]) {
        let x = LEFT + DECADE * f64::from(step);
        writeln!(svg, "<path d='M{x} {TOP}V{bottom}' stroke='#ddd'/>")?;
        writeln!(svg, "<text x='{x}' y='{}' text-anchor='middle'>{label}</text>", bottom + 16)?;
    }
    for (x, (name, colour)) in [500, 600].into_iter().zip(SERIES) {
        writeln!(svg, "<rect x='{x}' y='10' width='12' height='12' fill='{colour}'/>")?;
        writeln!(svg, "<text x='{}' y='20'>{name}</text>", x + 16)?;
    }
    for (index, (name, times)) in rows.iter().enumerate() {
        let y = TOP + ROW * index + 4;
        writeln!(svg, "<text x='{}' y='{}' text-anchor='end'>{name}</text>", LEFT - 8.0, y + 18)?;
        for ((y, time), (_, colour)) in [y, y + 15].into_iter().zip(times).zip(SERIES) {
            let width = DECADE * time.log10();
            writeln!(
                svg,
                "<rect x='{LEFT}' y='{y}' width='{width:.0}' height='14' fill='{colour}'/>"
            )?;
        }
        let (x, gain) = (LEFT + DECADE * times[0].log10() + 4.0, times[1] / times[0]);
        writeln!(svg, "<text x='{x:.0}' y='{}'>{gain:.0} times faster</text>", y + 11)?;
    }
    Ok(svg + "</svg>\n")
}
