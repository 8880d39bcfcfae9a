// Elements, numbers and SVG charts. Text only ever becomes a text node, since
// names and command lines come from outside.
"use strict";

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== null && child !== false));
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function size(bytes, isShort = false) {
  if (bytes === null) return "?";
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1023.95; unit++) bytes /= 1024;
  const text = bytes.toFixed(unit === 0 ? 0 : unit < 3 ? 1 : 2);
  return `${isShort ? Number(text) : text} ${units[unit]}`;
}

const percent = (value) => (value === null ? "?" : `${value.toFixed(1)}%`);
const count = (value) => value.toLocaleString("en");
const timeUnit = (seconds) =>
  seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "min"] : [3600, "h"];

function duration(seconds) {
  const [length, name] = timeUnit(seconds);
  return `${(seconds / length).toFixed(1)} ${name}`;
}

function legend(...entries) {
  return html("div", { class: "legend" }, entries.filter(Boolean).map(([colour, sign, label]) =>
    html("span", {}, html("i", { style: `color: var(--${colour})` }, sign), label)));
}

const CHART = { width: 1050, left: 68, right: 14, top: 20, bottom: 22 };

// Axes for values from 0 to `most`, with a grid line at each multiple of `step`.
function frame(label, height, seconds, most, step, format) {
  const { width, left, right, top, bottom } = CHART;
  const x = (at) => left + ((width - left - right) * at) / seconds;
  const y = (value) => height - bottom - ((height - top - bottom) * value) / most;
  const root = svg("svg", {
    class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label,
  });

  for (let value = 0; value <= most; value += step) {
    root.append(
      svg("line", { class: "grid", x1: left, x2: width - right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)));
  }
  const [length, unit] = timeUnit(seconds);
  const decade = 10 ** Math.floor(Math.log10(seconds / length / 8));
  const tick = [1, 2, 5, 10].map((n) => n * decade).find((n) => n * 10 >= seconds / length);
  for (let i = 0; i * tick * length <= seconds * 0.99; i++) {
    root.append(svg("text", { x: x(i * tick * length), y: height - 4, "text-anchor": "middle" },
      `${Number((i * tick).toPrecision(6))} ${unit}`));
  }

  const trace = (points, field) =>
    points.map((point) => `${x(point.at).toFixed(1)},${y(point[field]).toFixed(1)}`).join(" ");
  return {
    root, x, y,
    line: (points, field) =>
      root.append(svg("polyline", { class: `series ${field}`, points: trace(points, field) })),
    band: (points, field, kind, under) => root.append(svg("polygon", {
      class: `series ${kind}`, points: `${trace(points, field)} ${trace([...points].reverse(), under)}`,
    })),
    area: (points, field) => root.append(svg("polygon", {
      class: `series ${field}`,
      points: `${x(points[0].at)},${y(0)} ${trace(points, field)} ${x(points.at(-1).at)},${y(0)}`,
    })),
  };
}

function addMarks(chart, kind, marks, shape, describe) {
  for (const [at, bytes] of marks) {
    chart.root.append(svg("path", { class: `mark ${kind}`, d: `M${chart.x(at)} 14 ${shape}` },
      svg("title", {}, `${duration(at)}: ${describe(size(bytes))}`)));
  }
}

// Shows the figures of the point nearest to the pointer, on all the charts.
function followPointer(charts, points, readout, describe) {
  const cursors = charts.map((chart) => chart.root.appendChild(svg("line", {
    class: "cursor", x1: -9, x2: -9, y1: CHART.top, y2: chart.y(0),
  })));
  for (const chart of charts) {
    chart.root.addEventListener("pointermove", (event) => {
      const box = chart.root.getBoundingClientRect();
      const wanted = ((event.clientX - box.left) * CHART.width) / box.width;
      const distance = (point) => Math.abs(chart.x(point.at) - wanted);
      const point = points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
      for (const cursor of cursors) fill(cursor, { x1: chart.x(point.at), x2: chart.x(point.at) }, []);
      readout.textContent = `${duration(point.at)}: ${describe(point)}`;
    });
  }
}

// Samples can miss the peak, which the job counts exactly.
function markPeak(chart, [at, bytes], name) {
  const x = chart.x(at), y = chart.y(bytes), isLeft = x < CHART.width / 2;
  chart.root.append(
    svg("line", { class: "peak", x1: CHART.left, x2: CHART.width - CHART.right, y1: y, y2: y }),
    svg("circle", { class: "mark peak", cx: x, cy: y, r: 4 }, svg("title", {}, `reached by ${duration(at)}`)),
    svg("text", { class: "peak", x: x + (isLeft ? 8 : -8), y: y - 6, "text-anchor": isLeft ? "start" : "end" },
      `peak: ${size(bytes)} ${name}`));
}

// Samples give only the time waited so far. Between two of them, a wait is drawn
// where it joins its neighbour's, or else in the middle.
function markWaits(chart, points) {
  const waits = points.map((point, i) => {
    const from = points[i - 1] ?? { at: 0, waited: 0 };
    return { from: from.at, to: point.at, seconds: Math.min(point.waited - from.waited, point.at - from.at) };
  });
  waits.forEach(({ from, to, seconds }, i) => {
    if (seconds <= 0) return;
    const start = waits[i - 1]?.seconds > 0 ? from : waits[i + 1]?.seconds > 0 ? to - seconds : (from + to - seconds) / 2;
    chart.root.append(svg("rect", {
      class: "mark wait", x: chart.x(start), y: chart.y(0) - 6, height: 6,
      width: Math.max(1, chart.x(start + seconds) - chart.x(start) + 0.5),
    }, svg("title", {}, `${duration(to)}: ${duration(points[i].waited)} waited for room so far`)));
  });
}

function timeCharts(row) {
  const points = row.timeline.points.map(
    ([at, live, held, tensors, index, cache, withSpilled = held, withAsleep = held, waited = 0]) =>
      ({ at, live, held, tensors, index, cache, withSpilled, withAsleep, waited }));
  const hasSpilled = points.some((point) => point.withSpilled > point.held);
  const hasSlept = points.some((point) => point.withAsleep > point.withSpilled);
  const seconds = Math.max(row.elapsed_seconds, points.at(-1).at, 0.001);
  const hasTensors = row.peak_tensor_bytes !== null;
  const highest = Math.max(1024, row.timeline.peak[1], row.peak_held_bytes,
    ...points.flatMap((point) => [point.live, point.withAsleep, point.tensors]));
  // A cap far above the data would flatten it.
  const showsCap = row.cap_bytes <= highest * 3;
  const most = Math.max(highest, showsCap ? row.cap_bytes : 0) * 1.02;

  const memory = frame("Memory over time", 250, seconds, most,
    2 ** Math.ceil(Math.log2(most / 6)), (bytes) => size(bytes, true));
  memory.area(points, "held");
  if (hasSpilled) memory.band(points, "withSpilled", "spilled", "held");
  if (hasSlept) memory.band(points, "withAsleep", "asleep", "withSpilled");
  memory.line(points, hasTensors ? "tensors" : "live");
  // To the pool, a framework's cache is live. It is all that is held, unless there is a floor or a pool.
  const showsCache = hasTensors && points.some((point) => point.withAsleep - point.live > highest / 50 && point.live > point.tensors);
  if (showsCache) memory.line(points, "live");
  if (showsCap) memory.line([0, seconds].map((at) => ({ at, cap: row.cap_bytes })), "cap");
  markPeak(memory, row.timeline.peak, hasTensors ? "of tensors" : "live");
  addMarks(memory, "defrag", row.timeline.defrags, "l-5 -5 l5 -5 l5 5 z",
    (bytes) => `defragmented, and gave back ${bytes}`);
  addMarks(memory, "refusal", row.timeline.refusals, "l-6 -11 h12 z", (bytes) => `refused ${bytes}`);
  addMarks(memory, "sleep", row.timeline.sleeps, "h-4 v-8 h8 v8 z", (bytes) => `went to sleep, and moved ${bytes} to the host`);
  addMarks(memory, "wake", row.timeline.wakes, "h-5 l5 -9 l5 9 z", (bytes) => `woke, and moved ${bytes} back`);
  markWaits(memory, points);

  const index = frame("Fragmentation index over time", 100, seconds, 100, 50, (value) => `${value}%`);
  const hasCache = points.some((point) => point.cache > 0);
  if (hasCache) index.line(points, "cache");
  index.line(points, "index");

  const key = legend(
    hasTensors ? ["tensors", "━", "tensors"] : ["live", "━", "live"], showsCache && ["live", "━", "with the cache"],
    ["held", "■", hasTensors && !showsCache ? "held, with the cache" : "held"],
    hasSpilled && ["spilled", "■", "spilled"], hasSlept && ["asleep", "■", "asleep"],
    ["bad", "╍", `${row.cap_bytes < row.total_bytes ? "cap" : "card"}, ${size(row.cap_bytes)}${showsCap ? "" : " (above the chart)"}`],
    row.timeline.defrags.length > 0 && ["index", "◆", "defragmentation"],
    row.timeline.refusals.length > 0 && ["bad", "▼", "refusal"],
    row.timeline.sleeps.length > 0 && ["soft", "▪", "sleep"], row.timeline.wakes.length > 0 && ["tensors", "▲", "wake"],
    points.at(-1).waited > 0 && ["bad", "▬", "waiting for room"]);
  const onHost = (bytes, name) => (bytes > 0 ? `${size(bytes)} ${name}, ` : "");
  followPointer([memory, index], points, key.appendChild(html("span", { class: "readout" })), (point) =>
    `${hasTensors ? `${size(point.tensors)} of tensors` : `${size(point.live)} live`}, ` +
    `${size(point.held)} held, ${onHost(point.withSpilled - point.held, "spilled")}` +
    `${onHost(point.withAsleep - point.withSpilled, "asleep")}index ${percent(Math.max(point.index, point.cache))}`);
  return [key, memory.root, html("h3", {}, "Fragmentation index"),
    legend(["index", "━", "pool"], hasCache && ["tensors", "━", "framework's cache"]), index.root];
}

// Each digit is a cell of the pool, from 0 for all free to 9 for all live.
function poolMap(cells, segmentStarts) {
  const columns = 32, side = 16;
  const rows = Math.ceil(cells.length / columns);
  return svg("svg", { viewBox: `0 0 ${columns * side} ${rows * side}`, role: "img", "aria-label": "Map of the pool" },
    [...cells].flatMap((digit, i) => {
      const x = (i % columns) * side, y = Math.floor(i / columns) * side;
      const height = side - 2, width = (height * (Number(digit) || 0)) / 9;
      return [svg("rect", { class: "cell-live", x, y, width, height }),
        svg("rect", { class: "cell-free", x: x + width, y, width: height - width, height }),
        segmentStarts.includes(i) && svg("rect", { class: "cell-start", x, y: y - 1, width: 2.5, height: side })];
    }));
}

function histogram(sizes) {
  const width = 512, height = 132, base = height - 18, margin = 18;
  const power = (bucket) => Math.round(Math.log2(Math.max(bucket.up_to_bytes, 1)));
  const least = Math.min(...sizes.map(power));
  const slots = Math.max(...sizes.map(power)) - least + 1;
  const slot = Math.min((width - 2 * margin) / slots, 64);
  const most = Math.max(1, ...sizes.map((bucket) => bucket.allocations));
  const middle = (i) => margin + (i + 0.5) * slot;
  const root = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Allocations by size" },
    svg("line", { class: "grid", x1: 0, x2: width, y1: base, y2: base }));

  for (const bucket of sizes) {
    const x = middle(power(bucket) - least);
    const tall = Math.max(1, ((base - 16) * bucket.allocations) / most);
    const label = bucket.allocations.toLocaleString("en", { notation: "compact" });
    root.append(svg("rect", { class: "column", x: x - slot / 2 + 1, y: base - tall, width: slot - 2, height: tall },
      svg("title", {}, `${count(bucket.allocations)} of up to ${size(bucket.up_to_bytes, true)}`)));
    if (slot >= label.length * 7.5) root.append(svg("text", { x, y: base - tall - 4, "text-anchor": "middle" }, label));
  }
  for (let i = 0; i < slots; i += Math.ceil(60 / slot)) {
    root.append(svg("text", { x: middle(i), y: height - 3, "text-anchor": "middle" }, size(2 ** (least + i), true)));
  }
  return root;
}
