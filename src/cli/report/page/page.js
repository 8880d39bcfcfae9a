// Lays the report out. The data is that of `vrampool report --json`, with a
// timeline in each row.
const report = JSON.parse(document.getElementById("data").textContent);

const KINDS = {
  out_of_memory: "Out of memory", killed: "Killed", leak: "Leak", fragmentation: "Fragmented",
  framework_cache: "Cache waste", refusals: "Refusals", slow_frees: "Slow frees",
  room_to_spare: "Room to spare", not_judged: "Not judged",
};
const STATES = { exited: "exited", killed: "killed", running: "still running", unknown: "log stops" };

const card = (title, ...children) => html("section", { class: "card" }, html("h3", {}, title), ...children);
const remark = (text) => html("p", { class: "soft" }, text);
const problemsOf = (row) => row.findings.filter((finding) => finding.level === "problem");
const plural = (number, one, many) => `${count(number)} ${number === 1 ? one : many}`;
const processName = (row) =>
  `${row.rank === null ? "" : `Rank ${row.rank}, `}pid ${row.pid} on ${row.host ?? "?"}`;

// A heading that starts with "<" aligns its column to the left.
function table(headings, rows) {
  const align = (i) => ({ class: headings[i].startsWith("<") ? "left" : "" });
  return html("table", {},
    html("thead", {}, html("tr", {}, headings.map((text, i) => html("th", align(i), text.replace("<", ""))))),
    html("tbody", {}, rows.map((cells) => html("tr", {}, cells.map((cell, i) => html("td", align(i), cell))))));
}

function bar(part, whole) {
  const share = whole ? Math.min(100, (100 * part) / whole) : 0;
  return html("div", { class: "bar", title: percent(share) }, html("div", { style: `width: ${share}%` }));
}

function verdict(row) {
  const kinds = new Set(problemsOf(row).map((finding) => KINDS[finding.kind].toLowerCase()));
  return kinds.size ? html("span", { class: "bad" }, [...kinds].join(", ")) : STATES[row.state];
}

function ranksTable(choose) {
  const node = table(
    ["Rank", "<Host", "Pid", "GPU", "Peak live", "<of cap", "Peak held", "Cap", "Index", "Stranded", "<State"],
    report.rows.map((row) => [
      row.rank ?? "–", row.host, row.pid, row.device, size(row.peak_live_bytes),
      bar(row.peak_live_bytes, row.cap_bytes), size(row.peak_held_bytes), size(row.cap_bytes),
      percent(row.worst_fragmentation_percent), size(row.worst_stranded_bytes), verdict(row),
    ]));
  [...node.tBodies[0].rows].forEach((line, i) => {
    line.tabIndex = 0;
    line.addEventListener("click", () => choose(i));
    line.addEventListener("keydown", (event) => event.key === "Enter" && choose(i));
  });
  return html("section", { class: "card ranks" }, node);
}

function tiles(row) {
  const tile = (label, value, note) =>
    html("div", { class: "card" }, remark(label), html("b", {}, value), remark(note));
  const leak = row.leaks === null ? "not judged" : row.leaks ? "yes" : "none";
  return html("div", { class: "tiles" },
    tile("Peak live", size(row.peak_live_bytes),
      `${size(row.live_bytes)} ${row.state === "exited" ? "at exit" : "when last seen"}`),
    tile("Peak held", size(row.peak_held_bytes), `cap ${size(row.cap_bytes)}`),
    tile("Fragmentation index", percent(row.worst_fragmentation_percent), `${size(row.worst_stranded_bytes)} stranded`),
    tile("Refusals", count(row.refusals), `${count(row.allocations)} served`),
    tile("Leak", leak, `from ${plural(row.samples, "sample", "samples")}`));
}

const findingCard = (finding) => html("div", { class: `card finding ${finding.level}` },
  html("p", {}, html("b", {}, `${KINDS[finding.kind]}: `), `${finding.text}.`),
  remark(`What to do: ${finding.advice}.`));

function overTime(row) {
  if (!row.timeline) return [remark("Only the worst processes have charts. Report on this one's log alone to see its own.")];
  if (row.timeline.points.length < 2) return [remark("There are no samples to draw. Run the job with POOL_LOG_INTERVAL_MS=1000.")];
  return timeCharts(row);
}

function portions(row, key, heading, list) {
  return table([`<${heading}`, "Peak", "<", row.state === "exited" ? "At exit" : "Last", "Allocations"],
    list.map((part) => [part[key], size(part.peak_live_bytes), bar(part.peak_live_bytes, row.peak_live_bytes),
      size(part.live_bytes), count(part.allocations)]));
}

function mapCard(details) {
  if (!details.peak_map) return card("The pool near its peak", remark("The pool held no memory of its own."));
  return card("The pool near its peak", poolMap(details.peak_map),
    legend(["live", "■", "live"], ["free", "■", "free"],
      ["soft", "", `${size(details.peak_map_bytes)} in address order`]));
}

function detailCards(row) {
  const details = row.details;
  return [
    html("div", { class: "pair" },
      card("Who holds it", portions(row, "library", "Library", details.holders)),
      mapCard(details),
      card("How it was asked for", portions(row, "route", "Route", details.routes),
        remark(`${count(row.pool_hits)} pool hits; frees waited ${duration(details.free_wait_seconds)}.`)),
      details.sizes.length > 0 && card("Allocations by size, up to", histogram(details.sizes))),
    details.frameworks.length > 0 && card("Frameworks", table(
      ["<Framework", "<Allocator", "Peak tensors", "Peak held", "Stranded", "Index at peak"],
      details.frameworks.map((each) => [each.name, each.allocator, size(each.peak_live_bytes),
        size(each.peak_held_bytes), size(each.peak_stranded_bytes), percent(each.fragmentation_at_peak_percent)]))),
  ];
}

function rowView(row) {
  return html("div", {},
    html("h2", {}, `${processName(row)}, device ${row.device}`),
    html("p", { class: "soft" }, html("code", {}, row.command ?? row.program ?? ""),
      ` · ${STATES[row.state]} after ${duration(row.elapsed_seconds)} · started ${row.started}`),
    tiles(row), row.findings.map(findingCard), card("Memory over time", overTime(row)),
    row.details && detailCards(row));
}

function comparison() {
  const measures = [
    ["Peak live", "peak_live_bytes", size], ["Peak held", "peak_held_bytes", size],
    ["Stranded", "worst_stranded_bytes", size], ["Fragmentation index", "worst_fragmentation_percent", percent],
    ["Refusals", "refusals", count],
  ];
  return card("Against the baseline", table(["<Highest of any process", "Baseline", "This run", "Change"],
    measures.map(([label, field, format]) => {
      const before = report.baseline[field], now = report.highest[field];
      const change = now === before ? "same" : `${now > before ? "+" : "−"}${format(Math.abs(now - before))}`;
      return [label, format(before), format(now), change];
    })));
}

function show() {
  const chosen = html("div");
  const ranks = report.rows.length > 1 && ranksTable(choose);
  const troubled = report.rows.filter((row) => problemsOf(row).length > 0).length;

  function choose(index) {
    chosen.replaceChildren(rowView(report.rows[index]));
    if (!ranks) return;
    ranks.querySelector("[aria-current]")?.removeAttribute("aria-current");
    ranks.querySelector("tbody").rows[index].setAttribute("aria-current", "true");
  }

  fill(document.querySelector("main"), {}, [
    html("h1", {}, "GPU memory report"),
    remark(`vrampool ${report.version}` + (ranks
      ? ` · ${count(troubled)} of ${count(report.rows.length)} rows have a problem · worst first · choose one to see it`
      : "")),
    report.thresholds.filter((each) => each.message).map((each) =>
      html("p", { class: "card finding problem" }, html("b", {}, `--${each.flag} ${each.outcome}: `), each.message)),
    ranks,
    report.without_figures.map((each) => remark(`${processName(each)} left no figures.`)),
    report.baseline && comparison(), chosen,
  ]);
  if (report.rows.length > 0) choose(0);
}

show();
