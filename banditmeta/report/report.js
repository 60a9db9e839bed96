"use strict";
const { charts, methods } = JSON.parse(document.getElementById("data").textContent);
const looks = new Map(methods.map(([name, label, style]) => [name, { label, ...style }]));
const hidden = new Set();
const dark = matchMedia("screen and (prefers-color-scheme: dark)");
const paper = matchMedia("print");
let isPrinting = false;
// A chart with more panels shows one, and a list of the others.
const MOST_PANELS = 6;
const DASHES = { "-": "solid", "--": "dash", ":": "dot", "-.": "dashdot" };

// Plotly reads tags and entities in any text, and %{...} in a template.
const inert = (text) => String(text).replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
// A longer name would push the values off a phone's screen.
const shortLabel = (name) => inert(looks.get(name).label.replace(/^(.{23}).{2,}/u, "$1…"));
const wrapped = (text, width) => text.replace(new RegExp(`(?=.{${width + 1}})(.{1,${width}}) `, "g"), "$1<br>");
const rounded = (value) => String(Number(value?.toPrecision(4)));

function element(parent, tag, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

function colour(name, opacity = 1) {
  const parts = [1, 3, 5].map((at) => parseInt(looks.get(name).color.slice(at, at + 2), 16));
  const lift = dark.matches ? (Math.max(...parts) < 100 ? 0.85 : 0.3) : 0;
  return `rgba(${parts.map((part) => Math.round(part + lift * (255 - part)))},${opacity})`;
}

// A piece of a method's line, and its name.
function sample(parent, name) {
  parent.replaceChildren();
  const borderTopStyle = { "-": "solid", ":": "dotted" }[looks.get(name).linestyle] ?? "dashed";
  Object.assign(element(parent, "i").style, { borderTopStyle, color: colour(name) });
  element(parent, "span", looks.get(name).label);
  return parent;
}

function described([, y, low, high], at) {
  return rounded(y[at]) + (low[at] === null ? "" : ` (${rounded(low[at])} to ${rounded(high[at])})`);
}

function curveTraces(chart, name, series) {
  const [values, y, low, high] = series;
  const x = values.map((value) => (typeof value === "string" ? inert(value) : value));
  const band = {
    x: [...x, ...[...x].reverse()], y: [...high, ...[...low].reverse()],
    mode: "none", fill: "toself", fillcolor: colour(name, Math.min(0.15, 0.7 / (looks.size - hidden.size))), hoverinfo: "skip",
  };
  const line = {
    x, y, name: shortLabel(name), mode: chart.kind === "points" || x.length === 1 ? "lines+markers" : "lines",
    line: { color: colour(name), dash: DASHES[looks.get(name).linestyle], width: 2 },
    text: y.map((_, at) => described(series, at)), hovertemplate: "%{text}",
  };
  return low[0] === null ? [line] : [band, line];
}

function rowTraces(row, name, series) {
  const [, y, low, high, dots] = series;
  const bars = low.map((start, at) => ({
    x: [start, high[at]], y: [row, row], mode: "lines", line: { color: colour(name), width: at ? 9 : 2 }, hoverinfo: "skip",
  }));
  const tick = { symbol: "line-ns", size: 6, line: { color: colour(name), width: 1.5 } };
  if (dots.length) bars.push({ x: dots, y: dots.map(() => row + 0.33), mode: "markers", marker: tick, hoverinfo: "skip" });
  const marker = { color: low.length > 1 ? cssValue("--page") : colour(name), size: 8, line: { color: cssValue("--text"), width: 1 } };
  const text = [described(series, 0)];
  return [...bars, { x: y, y: [row], name: shortLabel(name), mode: "markers", marker, text, hovertemplate: "%{text}<extra></extra>" }];
}

function valueTrace(values, beside, name, series) {
  const [x, y, low, high] = series;
  const reach = (ends) => ends.map((end, at) => Math.abs((end ?? y[at]) - y[at]));
  return {
    x: y, y: x.map((value) => values.indexOf(value) + beside), mode: "markers", marker: { color: colour(name), size: 8 },
    error_x: { array: reach(high), arrayminus: reach(low), color: colour(name), width: 0 },
    text: y.map((_, at) => `${shortLabel(name)}: ${described(series, at)}`), hovertemplate: "%{text}<extra></extra>",
  };
}

// One scale for all panels of a chart. It includes 0, and fits the methods that are picked.
function sharedRange(chart) {
  if (chart.y_range && !hidden.size && chart.shown === chart.panels) return [...chart.y_range];
  let [low, high] = [0, 0];
  for (const [name, [, ...values]] of chart.shown.flatMap(([, panel]) => panel)) {
    for (const value of hidden.has(name) ? [] : values.flat()) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  const margin = 0.04 * (high - low) || 1;
  return [low - margin, high + margin];
}

async function drawPanel(chart, panel, plot) {
  const rows = [...new Set(chart.shown.flatMap(([, own]) => own.map(([name]) => name)))].filter((name) => !hidden.has(name));
  const shown = panel.filter(([name]) => !hidden.has(name));
  const axis = (label) => ({
    title: { text: wrapped(inert(label), plot.clientWidth < 400 ? 20 : 34), standoff: 8 }, automargin: true, gridcolor: cssValue("--line"), zerolinecolor: cssValue("--soft"),
  });
  const layout = {
    xaxis: axis(chart.x_label), yaxis: axis(chart.y_label), showlegend: false, margin: { l: 10, r: 12, t: 22, b: 10 },
    font: { color: cssValue("--text"), size: 12, family: "system-ui, sans-serif" },
    paper_bgcolor: cssValue("--page"), plot_bgcolor: cssValue("--page"), hoverlabel: { namelength: -1 },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  let traces;
  if (chart.kind === "rows") {
    traces = shown.flatMap(([name, series]) => rowTraces(rows.indexOf(name), name, series));
    const ticktext = rows.map(shortLabel);
    Object.assign(layout.yaxis, { tickvals: [...rows.keys()], ticktext, range: [rows.length - 0.5, -0.5], showgrid: false, zeroline: false });
    Object.assign(layout, { height: 90 + 24 * rows.length, hovermode: "y unified", hoverdistance: -1 });
    layout.xaxis.range = sharedRange(chart);
  } else if (chart.kind === "values") {
    const values = [...new Set(panel.flatMap(([, [x]]) => x))];
    traces = shown.map(([name, series], at) => valueTrace(values, 0.6 * ((at + 0.5) / shown.length - 0.5), name, series));
    Object.assign(layout.yaxis, { tickvals: [...values.keys()], ticktext: values.map(inert), range: [values.length - 0.5, -0.5], showgrid: false, zeroline: false });
    Object.assign(layout, { height: 100 + (16 + 8 * shown.length) * values.length, hovermode: "closest" });
    layout.xaxis.range = sharedRange(chart);
  } else {
    traces = shown.reverse().flatMap(([name, series]) => curveTraces(chart, name, series));
    const values = panel[0][1][0];
    layout.xaxis.type = typeof values[0] === "string" ? "category" : chart.log_x ? "log" : "linear";
    if (chart.file.startsWith("sweep") && layout.xaxis.type !== "category" && values.length <= 8) layout.xaxis.tickvals = values;
    const height = Math.max(chart.shown.length > 1 ? 300 : 380, 70 + 20 * shown.length);  // The label has a line for each.
    Object.assign(layout, { height, hovermode: "x unified", hoverdistance: -1 });
    layout.yaxis.range = sharedRange(chart);
  }
  for (const [name, range] of Object.entries(plot.zoom)) layout[name].range = [...range];
  plot.reading.textContent = "";
  layout.width = isPrinting ? 620 : plot.clientWidth;
  plot.legend.replaceChildren();
  if (chart.kind !== "rows") shown.forEach(([name]) => sample(element(plot.legend, "span"), name));
  const isNew = !plot.data;
  await Plotly.react(plot, traces, layout, plot.config);
  if (isNew) plot.on("plotly_relayout", (change) => keepZoom(plot, change)).on("plotly_doubleclick", () => resetZoom(plot));
}

// One tap may count as a double click, and a needless drawing would take its label away.
function resetZoom(plot) {
  if (!Object.keys(plot.zoom).length) return;
  plot.zoom = {};
  draw();
}

// A reader's zoom outlasts any later drawing, for print or with other methods.
function keepZoom(plot, change) {
  for (const name of ["xaxis", "yaxis"].filter((own) => `${own}.range[0]` in change || `${own}.range[1]` in change)) {
    plot.zoom[name] = [...plot.layout[name].range];
  }
}

// The arrow keys move the hover label, by one point or, with Shift, by a twentieth of them.
function moveHover(event, chart, plot) {
  const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
  const lines = plot.data.flatMap((trace, curveNumber) => (trace.text ? [{ curveNumber, count: trace.text.length }] : []));
  if (!step || !lines.length) return;
  event.preventDefault();
  const places = chart.kind === "rows" ? lines.length : Math.max(...lines.map(({ count }) => count));
  const stride = event.shiftKey ? Math.ceil(places / 20) : 1;
  const at = plot.place = Math.max(0, Math.min((plot.place ?? -1) + step * stride, places - 1));
  const points = chart.kind === "rows" ? [{ ...lines[at], pointNumber: 0 }]
    : lines.filter(({ count }) => at < count).map((line) => ({ ...line, pointNumber: at }));
  const values = points.map(({ curveNumber }) => plot.data[curveNumber]).map((trace) => [trace.name, trace.text[chart.kind === "rows" ? 0 : at]].filter(Boolean).join(": "));
  const x = chart.kind === "curves" || chart.kind === "points" ? plot.data[points[0].curveNumber].x[at] : null;
  const where = x === null ? [] : [`${inert(chart.x_label)} ${x}`];
  plot.reading.textContent = new DOMParser().parseFromString([...where, ...values].join("; "), "text/html").body.textContent;
  plot.reading.scrollIntoView({ block: "nearest" });
  Plotly.Fx.hover(plot, x === null ? points : { xval: plot._fullLayout.xaxis.d2c(x) }, x === null ? undefined : "xy");
}

function addPlot(chart, parent) {
  const plot = Object.assign(element(parent, "div"), { tabIndex: 0, role: "group", zoom: {} });
  plot.legend = Object.assign(element(parent, "p"), { className: "legend-for-print" });
  plot.reading = Object.assign(element(parent, "p"), { className: "reading", ariaLive: "polite" });
  plot.ariaLabel = `${chart.title}. The arrow keys read its values.`;
  plot.onkeydown = (event) => moveHover(event, chart, plot);
  // Made once: with a new one Plotly builds the chart anew, and Firefox then never ends a print.
  const reset = { name: "Reset the zoom", icon: Plotly.Icons.home, click: () => resetZoom(plot) };
  plot.config = { displaylogo: false, modeBarButtons: [["zoom2d", reset]], doubleClick: false };
  plot.onblur = () => Plotly.Fx.unhover(plot);
  return plot;
}

// The lists of all charts follow each other, where they have the same setting.
function choose(title) {
  for (const chart of charts.filter(({ list }) => list)) {
    const at = chart.panels.findIndex(([own]) => own === title);
    if (at >= 0) [chart.shown, chart.list.selectedIndex, chart.plots[0].zoom] = [[chart.panels[at]], at, {}];
  }
  draw();
}

for (const chart of charts) {
  const isListed = chart.panels.length > MOST_PANELS && chart.kind !== "values";
  chart.shown = isListed ? chart.panels.slice(0, 1) : chart.panels;
  chart.plots = chart.shown.map(([title]) => {
    const box = element(document.getElementById(`chart-${chart.file}`), "div");
    if (isListed) {
      chart.list = Object.assign(element(box, "select"), { ariaLabel: "Setting" });
      for (const [own] of chart.panels) element(chart.list, "option", own);
      chart.list.onchange = () => choose(chart.panels[chart.list.selectedIndex][0]);
    } else if (title) element(box, "h3", title);
    return addPlot(chart, box);
  });
}

// A method's name and its value stay in view side by side, so each needs the other's width.
function pin() {
  const table = document.getElementById("summary");
  for (const part of ["name", "value"]) table.style.setProperty(`--${part}`, `${table.querySelector(`.${part}`).offsetWidth}px`);
}

async function draw() {
  document.body.dataset.drawn = "";
  for (const [name, button] of buttons) sample(button, name).setAttribute("aria-pressed", !hidden.has(name));
  await Promise.all(charts.flatMap((chart) => chart.plots.map((plot, at) => drawPanel(chart, chart.shown[at][1], plot))));
  document.body.dataset.drawn = "yes";
}

const picker = document.getElementById("picker");
const buttons = new Map([...looks.keys()].map((name) => {
  const button = element(picker, "button");
  button.onclick = () => { hidden.delete(name) || hidden.add(name); draw(); };
  return [name, button];
}));
for (const [text, count] of looks.size > 4 ? [["Best four", 4], ["All", looks.size]] : []) {
  element(picker, "button", text).onclick = () => {
    [...looks.keys()].forEach((name, place) => (place < count ? hidden.delete(name) : hidden.add(name)));
    draw();
  };
}
dark.addEventListener("change", draw);
// Charts take the paper's width before it is laid out, and the screen's again afterwards.
const closed = new Set();
function drawFor(printing) {
  isPrinting = printing;
  if (printing) document.querySelectorAll("details:not([open])").forEach((details) => closed.add(details));
  closed.forEach((details) => (details.open = printing));
  if (!printing) closed.clear();
  draw();
}
paper.addEventListener("change", () => drawFor(paper.matches));
addEventListener("beforeprint", () => drawFor(true));
addEventListener("afterprint", () => drawFor(false));
addEventListener("resize", () => { pin(); draw(); });
pin();
draw();
