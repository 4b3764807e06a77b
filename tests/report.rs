//! Opens reports in headless Chromium. Screenshots are left in Cargo's `tmp` folder.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

const BRANCHY: &str = "\
kernel %clip(data: ptr.global, limit: i32) workgroup(64, 1, 1) {
    id = workitem_id.x
    twice = imul limit, limit
    inside = icmp.ult id, twice
    brif inside, body, done
body:
    value = load.f32 data[id]
    root = floor value
    store root, data[id]
    jump done
done:
    return
}
";

/// A kernel that loads so many values before it stores any.
fn crowded(values: usize) -> String {
    let each = |line: fn(usize) -> String| (0..values).map(line).collect::<String>();
    let loads = each(|n| format!("    x{n} = load.f32 own offset={} volatile\n", 256 * n));
    let stores = each(|n| format!("    store x{n}, own offset={} volatile\n", 256 * n));
    format!(
        "kernel %crowded(data: ptr.global) workgroup(64, 1, 1) {{
    id = workitem_id.x
    wide = uextend.i64 id
    at = imul wide, 4
    own = ptr_add data, at
{loads}{stores}    return
}}"
    )
}

/// Writes the report of a file, opens it, and gives what the script returns there.
fn inspect(name: &str, source: &str, flags: &str, script: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let (input, page) = (folder.path().join(name), folder.path().join("report.html"));
    std::fs::write(&input, source).unwrap();
    let mut report = Command::new(env!("CARGO_BIN_EXE_wavelift"));
    report.arg("report").arg(input).arg("-o").arg(&page).args(flags.split_whitespace());
    assert!(report.status().unwrap().success());

    let probe = format!(
        "<script>
        const all = (selector) => [...document.querySelectorAll(selector)];
        const texts = (selector) => all(selector).map((node) => node.textContent.trim());
        const click = (pane, words) =>
            all(`#${{pane}} .row`).find((row) => row.textContent.includes(words)).click();
        let answer;
        try {{ answer = (() => {{ {script} }})(); }} catch (error) {{ answer = `${{error}}`; }}
        document.body.dataset.answer = encodeURIComponent(JSON.stringify(answer));
        </script></body>"
    );
    std::fs::write(&page, std::fs::read_to_string(&page).unwrap().replace("</body>", &probe))
        .unwrap();
    let picture: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
    let picture = Path::new(env!("CARGO_TARGET_TMPDIR")).join(picture + ".png");
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    let output = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update"])
        .args(["--window-size=1500,900", "--dump-dom"])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(format!("--screenshot={}", picture.display()))
        .arg(page)
        .output()
        .expect("chromium is on the path");
    let document = String::from_utf8(output.stdout).unwrap();
    let answer = document.split_once("<body data-answer=\"").expect("the probe has run").1;
    let mut parts = answer.split_once('"').unwrap().0.split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(part[2..].bytes());
    }
    serde_json::from_slice(&bytes).unwrap()
}

#[track_caller]
fn has(answer: &Value, key: &str, words: &str) {
    assert!(answer[key].to_string().contains(words), "no `{words}` in {key}: {answer:#}");
}

#[test]
fn lines_are_linked_and_divergence_is_marked() {
    let script = "
        click('source', 'floor');
        const [ir, assembly] = [texts('#ir .linked'), texts('#assembly .linked')];
        const key = new KeyboardEvent('keydown', { key: 'ArrowDown' });
        document.getElementById('source').dispatchEvent(key);
        const next = texts('#assembly .linked');
        click('assembly', 'global_load');
        return { ir, assembly, next, source: texts('#source .linked'), address: location.hash,
                 divergent: texts('#source .diverges'), heading: texts('#divergence'),
                 verdict: texts('#verdict'), marks: all('#plot .spill, #plot .reload').length };";
    let answer = inspect("clip.wlir", BRANCHY, "", script);
    has(&answer, "ir", "floor");
    has(&answer, "assembly", "v_floor_f32");
    has(&answer, "next", "global_store_b32");
    assert_eq!(answer["source"], json!(["value = load.f32 data[id]"]));
    has(&answer, "address", "assembly=");
    has(&answer, "divergent", "brif inside");
    assert!(!answer["divergent"].to_string().contains("imul limit"));
    has(&answer, "heading", "1 of the branches");
    has(&answer, "verdict", "16 of 16 waves");
    assert_eq!(answer["marks"], 0);
}

#[test]
fn pressure_and_what_limits_occupancy_are_shown() {
    let script = "return { legend: texts('#legend span'), verdict: texts('#verdict') };";
    let answer = inspect("crowded.wlir", &crowded(70), "-t gfx900", script);
    has(&answer, "legend", "VGPRs, at most 7");
    has(&answer, "verdict", "3 of 10 waves on a SIMD, limited by its 7");
    has(&answer, "verdict", "at most 64 VGPRs");
}

#[test]
fn a_large_kernel_shows_its_spills_with_few_elements() {
    let script = "
        const plot = document.getElementById('plot'), box = plot.getBoundingClientRect();
        plot.dispatchEvent(new MouseEvent('click', { clientX: box.left + 0.9 * box.width }));
        return { elements: all('*').length, marks: all('#plot .spill, #plot .reload').length,
                 rows: texts('#assembly .reload'),
                 line: +all('#assembly .chosen')[0].dataset.line };";
    let answer = inspect("large.wlir", &crowded(5000), "--max-vgprs 64", script);
    assert!(answer["elements"].as_u64().is_some_and(|count| count < 1000), "{answer}");
    assert!(answer["line"].as_u64().unwrap() > 15_000);
    assert_eq!(answer["marks"], 2);
    has(&answer, "rows", "scratch_load");
}

#[test]
fn text_stays_text() {
    let name = "</script><img src=x onerror=document.title=1><!--";
    let source = format!("; {name}\r\n{}", BRANCHY.replace("%clip", &format!("%\"{name}\"")));
    let script =
        "return [all('img').length, texts('h1')[0], texts('option')[0], texts('.row')[0]];";
    let answer = inspect("<b>&amp;.wlir", &source, "", script);
    assert_eq!(answer, json!([0, "<b>&amp;.wlir", name, format!("; {name}")]));
}
