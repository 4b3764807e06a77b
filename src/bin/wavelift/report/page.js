"use strict";
// Lines are counted from 1, and 0 means no line. Users' text enters the page only as text nodes.

const ROW_HEIGHT = 18;
const LONGEST_ROW = 2000;
const FILES = { vgprs: "VGPRs", agprs: "AGPRs", sgprs: "SGPRs" };
const SPILLS = [
  null,
  { style: "spill", words: "spill to scratch" },
  { style: "reload", words: "reload from scratch" },
  { style: "spill", words: "spill to a lane" },
  { style: "reload", words: "reload from a lane" },
];
const MARGIN = { left: 34, right: 6, top: 8, bottom: 22 };

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const panes = {};
let shown; // The function on show, with what `show` has worked out about it.

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);

/** A listing that builds only the rows in view, so that any length is quick. */
class Pane {
  constructor(name, buildRow) {
    Object.assign(this, { name, buildRow, node: byId(name), lines: [], linked: new Set() });
    this.spacer = element("div", "");
    this.rows = element("div", "rows");
    this.node.append(this.spacer, this.rows);
    this.node.addEventListener("scroll", () => this.draw());
    this.node.addEventListener("click", (event) => {
      const row = event.target.closest(".row");
      // A drag that selects text is no click.
      if (row && getSelection().isCollapsed) choose(name, Number(row.dataset.line));
    });
    this.node.addEventListener("keydown", (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      choose(name, (this.chosen || [...this.linked][0] || 0) + step);
    });
  }

  load(lines) {
    Object.assign(this, { lines, linked: new Set(), chosen: 0 });
    this.spacer.style.height = `${lines.length * ROW_HEIGHT}px`;
    this.node.style.setProperty("--gutter", `${String(lines.length).length + 1}ch`);
    this.node.scrollTop = 0;
    this.draw();
  }

  mark(linked, chosen) {
    Object.assign(this, { linked, chosen });
    const top = ((chosen || [...linked][0]) - 1) * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.node;
    if (top < scrollTop || top + ROW_HEIGHT > scrollTop + clientHeight) {
      this.node.scrollTop = top - clientHeight / 3;
    }
    this.draw();
  }

  draw() {
    const skipped = Math.floor(this.node.scrollTop / ROW_HEIGHT);
    const visible = this.lines.slice(skipped, skipped + this.node.clientHeight / ROW_HEIGHT + 2);
    this.rows.style.top = `${skipped * ROW_HEIGHT}px`;
    this.rows.replaceChildren(
      ...visible.map((text, index) => {
        const line = skipped + index + 1;
        const row = this.buildRow(
          text.length > LONGEST_ROW ? `${text.slice(0, LONGEST_ROW)}…` : text,
          line,
        );
        row.dataset.line = line;
        row.classList.toggle("linked", this.linked.has(line));
        row.classList.toggle("chosen", this.chosen === line);
        return row;
      }),
    );
  }
}

function sourceRow(text, line) {
  const row = element("div", "row", text);
  row.classList.toggle("unused", !shown.usedLines.has(line));
  row.classList.toggle("diverges", shown.divergentLines.has(line));
  return row;
}

function irRow(text, line) {
  const parts = text.split(/(?<![%\w])(v\d+)\b/).map((part, index) => {
    const diverges = index % 2 === 1 && shown.ir.divergentValues[Number(part.slice(1))];
    return diverges ? element("span", "divergent", part) : part;
  });
  return element("div", shown.ir.diverges[line - 1] ? "row diverges" : "row", ...parts);
}

function assemblyRow(text, line) {
  const spill = SPILLS[shown.assembly.spill[line - 1]];
  return spill
    ? element("div", `row ${spill.style}`, `${text}  ; ${spill.words}`)
    : element("div", "row", text);
}

/** The lines whose entry in `column` is one of `wanted`. */
function linesFrom(column, wanted) {
  return new Set(column.flatMap((entry, index) => (wanted.has(entry) ? [index + 1] : [])));
}

/** Marks a line, with those that it came from and those that it became. */
function choose(name, line) {
  if (!(line >= 1 && line <= panes[name]?.lines.length)) return;
  const { ir, assembly } = shown;
  const linked = {
    ir: new Set([name === "assembly" ? assembly.ir[line - 1] : line].filter(Boolean)),
  };
  if (name === "source") linked.ir = linesFrom(ir.source, new Set([line]));
  linked.source = new Set([...linked.ir].map((at) => ir.source[at - 1]).filter(Boolean));
  linked.assembly = linesFrom(assembly.ir, linked.ir);
  for (const pane of Object.values(panes))
    pane.mark(linked[pane.name], pane.name === name ? line : 0);
  const origin = ir.origin[[...linked.ir][0] - 1];
  byId("origin").textContent =
    `${count(linked.assembly.size, "line")}${origin ? ` from ${origin}` : ""}`;
  shown.cursor = name === "assembly" ? line : [...linked.assembly][0];
  history.replaceState(null, "", `#function=${byId("function").value}&${name}=${line}`);
  drawPlot();
}

function describeLine(line) {
  const live = shown.files.map((file) => `${shown.assembly[file][line - 1]} ${FILES[file]}`);
  return line ? `Line ${line}: ${live.join(", ")}` : "Click the plot to go to a line.";
}

function plotWidth() {
  return Math.max(1, Math.floor(byId("plot").clientWidth - MARGIN.left - MARGIN.right));
}

function lineUnder(event) {
  const share =
    (event.clientX - byId("plot").getBoundingClientRect().left - MARGIN.left) / plotWidth();
  const lines = shown.assembly.text.length;
  return Math.min(lines, Math.max(1, Math.ceil(share * lines)));
}

function drawPlot() {
  const { assembly, files } = shown;
  const [lines, width] = [assembly.text.length, plotWidth()];
  const floor = byId("plot").clientHeight - MARGIN.bottom;
  const peak = Math.max(1, ...files.map((file) => greatest(assembly[file])));
  const tick = 2 ** Math.max(0, Math.ceil(Math.log2(peak / 4)));
  const top = Math.ceil(peak / tick) * tick;
  const x = (index) => MARGIN.left + Math.round((index / lines) * width);
  const y = (registers) => floor - (registers / top) * (floor - MARGIN.top);
  const shapes = [];
  for (let level = 0; level <= top; level += tick) {
    shapes.push(shape("path", { class: "rule", d: `M${MARGIN.left} ${y(level)}h${width}` }));
    shapes.push(
      shape("text", { x: MARGIN.left - 5, y: y(level) + 4, "text-anchor": "end" }, level),
    );
  }
  for (const file of files) {
    // Where lines share a pixel, it shows their peak.
    const peaks = new Map();
    assembly[file].forEach((live, index) =>
      peaks.set(x(index), Math.max(live, peaks.get(x(index)) ?? 0)),
    );
    const steps = [...peaks].map(([at, live], index) =>
      index ? `H${at}V${y(live)}` : `M${at} ${y(live)}`,
    );
    shapes.push(shape("path", { class: file, d: `${steps.join("")}H${x(lines)}` }));
  }
  ["spill", "reload"].forEach((style, row) => {
    const places = assembly.spill.flatMap((kind, index) =>
      SPILLS[kind]?.style === style ? [x(index + 0.5)] : [],
    );
    const marks = [...new Set(places)].map((at) => `M${at} ${floor + 3 + 10 * row}v8`);
    if (marks.length) shapes.push(shape("path", { class: style, d: marks.join("") }));
  });
  if (shown.cursor)
    shapes.push(shape("path", { class: "cursor", d: `M${x(shown.cursor - 0.5)} 0V${floor}` }));
  byId("plot").replaceChildren(...shapes);
  byId("reading").textContent = describeLine(shown.cursor);
}

function showLegend() {
  const { assembly, files } = shown;
  const entries = files.map((file) =>
    element("span", file, `━ ${FILES[file]}, at most ${greatest(assembly[file])}`),
  );
  for (const style of ["spill", "reload"]) {
    const total = assembly.spill.filter((kind) => SPILLS[kind]?.style === style).length;
    if (total) entries.push(element("span", style, `┃ ${count(total, style)}`));
  }
  byId("legend").replaceChildren(...entries);
}

function showKernel() {
  const { kernel } = shown;
  if (!kernel) {
    byId("verdict").textContent =
      "This function's registers count towards each kernel that calls it.";
    byId("figures").textContent = "";
    return byId("limits").replaceChildren();
  }
  const binding = kernel.limits.filter(
    (limit) => limit.enough !== null && limit.waves === kernel.waves,
  );
  const names = binding.map((limit) => `${limit.used} ${limit.name}`).join(" and ");
  const cures = binding.map((limit) => `${limit.enough} ${limit.name}`).join(" and ");
  byId("verdict").textContent =
    `${kernel.waves} of ${kernel.most} waves on a SIMD` +
    (names
      ? `, limited by its ${names}. More would fit with at most ${cures}.`
      : ": nothing limits it.");
  byId("limits").replaceChildren(
    ...kernel.limits.flatMap((limit) => [
      element("span", binding.includes(limit) ? "binding" : "", `${limit.used} ${limit.name}`),
      Object.assign(element("meter", ""), { max: kernel.most, value: limit.waves }),
      element("span", "quiet", count(limit.waves, "wave")),
    ]),
  );
  const { instructions, codeBytes, scratchBytes } = kernel;
  const figures = [count(instructions, "instruction"), `${count(codeBytes, "byte")} of code`];
  byId("figures").textContent = [
    ...figures,
    `${count(scratchBytes, "byte")} of scratch for each lane`,
  ].join(" · ");
}

function show(index) {
  const { ir, assembly, target, lanes } = data.functions[index];
  shown = {
    ...data.functions[index],
    files: Object.keys(FILES).filter((file) => file !== "agprs" || assembly.agprs.some(Boolean)),
    usedLines: new Set(ir.source),
    divergentLines: new Set(ir.source.filter((_, at) => ir.diverges[at])),
  };
  byId("function").value = index;
  byId("target").textContent = `${target}, waves of ${lanes}`;
  byId("origin").textContent = "";
  const values = ir.divergentValues;
  byId("divergence").textContent =
    `${values.filter(Boolean).length.toLocaleString("en")} of ${count(values.length, "value")} and ` +
    `${ir.divergentBranches} of the branches diverge`;
  showKernel();
  showLegend();
  panes.source.load(data.source);
  panes.ir.load(ir.text);
  panes.assembly.load(assembly.text);
  panes.source.node.scrollTop = ((ir.source.find(Boolean) ?? 1) - 4) * ROW_HEIGHT;
  panes.source.draw();
  drawPlot();
}

/** Follows an address that ends in, say, `#function=0&source=12`. */
function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const index = Number(wanted.get("function"));
  show(data.functions[index] ? index : 0);
  for (const name of Object.keys(panes)) choose(name, Math.floor(wanted.get(name)));
}

document.title = `${data.title} on ${data.functions[0].target}`;
byId("title").textContent = data.title;
byId("function").append(...data.functions.map((it, index) => new Option(it.name, index)));
panes.source = new Pane("source", sourceRow);
panes.ir = new Pane("ir", irRow);
panes.assembly = new Pane("assembly", assemblyRow);
byId("function").addEventListener("change", (event) => show(Number(event.target.value)));
byId("plot").addEventListener("click", (event) => choose("assembly", lineUnder(event)));
byId("plot").addEventListener("mousemove", (event) => {
  byId("reading").textContent = describeLine(lineUnder(event));
});
addEventListener("hashchange", followAddress);
addEventListener("resize", () => {
  Object.values(panes).forEach((pane) => pane.draw());
  drawPlot();
});
followAddress();
