// Lays the report out. The data is that of `vrampool report --json`, with a
// timeline in each row.
const report = JSON.parse(document.getElementById("data").textContent);

const KINDS = {
  out_of_memory: "Out of memory", killed: "Killed", leak: "Leak", fragmentation: "Fragmented",
  framework_cache: "Cache waste", refusals: "Refusals", page_moves: "Page moves", slow_frees: "Slow frees",
  spill: "Spilled", waits: "Waits", room_to_spare: "Room to spare", not_judged: "Not judged",
};
const STATES = { exited: "exited", killed: "killed", running: "still running", unknown: "log stops" };

const card = (title, ...children) => html("section", { class: "card" }, html("h3", {}, title), ...children);
const remark = (text) => html("p", { class: "soft" }, text);
const problemsOf = (row) => row.findings.filter((finding) => finding.level === "problem");
const SLEEP_STATES = { asleep: "asleep", waiting: "waiting for room" };
const stateOf = (row) => (row.signal === 15 ? "stopped by SIGTERM"
  : (row.state === "running" && SLEEP_STATES[row.sleep?.state]) || STATES[row.state]);
const lastMoment = (row) => (row.state === "exited" ? "at exit" : "when last seen");
const hasTensors = (row) => row.peak_tensor_bytes !== null;
const peakOf = (row) => row.peak_tensor_bytes ?? row.peak_live_bytes;
const sum = (list, field) => list.reduce((total, each) => total + (each[field] ?? 0), 0);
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
  return kinds.size ? html("span", { class: "bad" }, [...kinds].join(", ")) : stateOf(row);
}

function ranksTable(choose) {
  const node = table(
    ["Rank", "<Host", "Pid", "GPU", report.rows.some(hasTensors) ? "Peak tensors" : "Peak live", "<of cap",
      "Peak held", "Cap", "Index", "Stranded", "<State"],
    report.rows.map((row) => [
      row.rank ?? "–", row.host, row.pid, row.device, size(peakOf(row)),
      bar(peakOf(row), row.cap_bytes), size(row.peak_held_bytes), size(row.cap_bytes),
      percent(row.worst_fragmentation_percent), size(row.worst_stranded_bytes), verdict(row),
    ]));
  [...node.tBodies[0].rows].forEach((line, i) => {
    line.tabIndex = 0;
    line.addEventListener("click", () => choose(i));
    line.addEventListener("keydown", (event) => event.key === "Enter" && choose(i));
  });
  return html("section", { class: "card ranks" }, node);
}

const tile = (label, value, note) =>
  html("div", { class: "card" }, remark(label), html("b", {}, value), remark(note));

function hostTiles(row) {
  const { sleep } = row;
  const ofRun = (seconds) => `${Math.min(100, Math.round((100 * seconds) / Math.max(row.elapsed_seconds, 0.001)))}% of the run`;
  const all = [
    row.peak_spilled_bytes > 0 && tile("Peak spilled", size(row.peak_spilled_bytes), `${size(row.spilled_bytes)} ${lastMoment(row)}`),
    sleep?.sleeps > 0 && tile("Asleep", duration(sleep.asleep_seconds), `${ofRun(sleep.asleep_seconds)}, in ${plural(sleep.sleeps, "sleep", "sleeps")}`),
    sleep?.sleeps > 0 && tile("Waited for room", duration(sleep.waited_seconds), ofRun(sleep.waited_seconds)),
  ].filter(Boolean);
  return all.length > 0 && html("div", { class: "tiles" }, all);
}

function tiles(row) {
  const frameworks = row.details?.frameworks ?? [];
  const caches = frameworks.filter((each) => each.has_cache && each.peak_live_bytes !== null);
  const isUnseen = caches.some((each) => each.peak_stranded_bytes === null);
  const isPaged = caches.some((each) => each.paged);
  const leak = row.leaks === null ? "not judged" : row.leaks ? "yes" : "none";
  const limit = row.cap_bytes < row.total_bytes ? "cap" : "card";
  return html("div", { class: "tiles" },
    hasTensors(row)
      ? tile("Peak tensors", size(row.peak_tensor_bytes), `${size(sum(frameworks, "live_bytes"))} ${lastMoment(row)}`)
      : tile("Peak live", size(row.peak_live_bytes), `${size(row.live_bytes)} ${lastMoment(row)}`),
    caches.length > 0
      ? tile("With the cache", size(sum(caches, "peak_held_bytes")),
        isPaged ? "paged, so any tensor can use it" : isUnseen ? "its inside is unseen"
          : `up to ${size(sum(caches, "peak_stranded_bytes"))} stranded`)
      : tile("Fragmentation index", percent(row.worst_fragmentation_percent), `${size(row.worst_stranded_bytes)} stranded`),
    tile("Held on the card", size(row.peak_held_bytes), `of a ${limit} of ${size(row.cap_bytes)}`),
    tile("Refusals", count(row.refusals), ranOut(row) ? "the last was an error" : row.refusals ? "none known to be an error" : "all were served"),
    tile("Leak", leak, row.findings.find((each) => each.line)?.line ?? `from ${plural(row.samples, "sample", "samples")}`));
}

const ranOut = (row) => row.findings.some((finding) => finding.kind === "out_of_memory");

// Settings and lines stand out, since they are what one copies or looks up.
const marked = (text) => text.split(/([A-Z][A-Z_]+=[^\s,;]+|[^\s(]+\.py:\d+)/)
  .map((part, i) => (i % 2 ? html("code", {}, part) : part));

const statement = (finding) => html("p", {}, html("b", {}, `${KINDS[finding.kind]}: `), marked(`${finding.text}.`));

// Advice is worded to follow "try", so some of it lacks a verb.
const withVerb = (advice) => advice.replace(/^(?=[A-Z_]+=)/, "set ").replace(/^(?=an? |\d)/, "use ");

function whatToDo(advice) {
  const at = advice.lastIndexOf("; cost: ");
  return html("p", { class: "todo" }, html("strong", {}, "What to do: "), marked(`${at < 0 ? advice : advice.slice(0, at)}.`),
    at >= 0 && html("span", { class: "soft" }, ` Cost: ${advice.slice(at + 8)}.`));
}

// Findings that have one cure share a card.
function findingCards(findings) {
  const groups = new Map();
  for (const finding of findings) {
    const key = /^(page_cache|leave_arena|expand_segments)$/.test(finding.cure) ? finding.cure : finding.advice;
    groups.set(key, [...(groups.get(key) ?? []), finding]);
  }
  return [...groups.values()].map((group) =>
    html("div", { class: `card finding ${group[0].level}` }, group.map(statement), whatToDo(withVerb(group[0].advice))));
}

function outcome(row) {
  const problems = problemsOf(row);
  if (problems.length > 0) return findingCards(problems);
  const room = row.findings.find((finding) => finding.kind === "room_to_spare");
  const share = Math.round((100 * peakOf(row)) / Math.max(row.cap_bytes, 1));
  return html("div", { class: "card finding healthy" },
    html("p", {}, html("b", {}, "No problem found: "),
      `${hasTensors(row) ? "tensors" : "live memory"} peaked at ${size(peakOf(row))}, ` +
      `${share}% of what the job may use${row.leaks === false ? ", and nothing leaked" : ""}.`,
      row.findings.some((finding) => finding.kind === "waits") && ` But it waited ${duration(row.sleep.waited_seconds)} for room.`),
    whatToDo(room ? `nothing is needed. You could set ${room.advice}`
      : row.findings.length > 0 ? "nothing is needed, but see the remarks below" : "nothing"));
}

function overTime(row) {
  if (!row.timeline) return [remark("Only the worst processes have charts. Report on this one's log alone to see its own.")];
  if (row.timeline.points.length < 2) return [remark("There are no samples to draw. Run the job with POOL_LOG_INTERVAL_MS=1000.")];
  return timeCharts(row);
}

function sleepCard({ sleep, sleeping_bytes: bytes, ...row }) {
  if (!sleep || !(bytes || sleep.staying.length || sleep.failed_sleeps || sleep.failed_wakes)) return false;
  const line = (...parts) => html("p", {}, ...parts);
  return card("Sleep",
    bytes > 0 && line(`${size(bytes)} was asleep on the host ${lastMoment(row)}.`),
    sleep.staying.map((each) => line(`The last sleep left ${size(each.bytes)} on the card, ${each.text.replace(/^of /, "as ")}. `, each.advice)),
    sleep.failed_sleeps > 0 && line(`${plural(sleep.failed_sleeps, "attempt", "attempts")} to sleep met an obstacle, which the log names.`),
    sleep.failed_wakes > 0 && line(`${plural(sleep.failed_wakes, "wake", "wakes")} failed, and the log says why.`));
}

function portions(row, key, heading, list) {
  return table([`<${heading}`, "Peak", "<", row.state === "exited" ? "At exit" : "Last", "Allocations"],
    list.map((part) => [part[key], size(part.peak_live_bytes), bar(part.peak_live_bytes, row.peak_live_bytes),
      size(part.live_bytes), count(part.allocations)]));
}

function mapCard(row) {
  const { details } = row;
  const error = ranOut(row) && details.last_refusal?.map ? details.last_refusal : null;
  const caches = details.frameworks.filter((each) => each.has_cache);
  const isSeen = caches.some((each) => each.peak_stranded_bytes !== null);
  const [cells, bytes, starts] = error ? [error.map, error.map_bytes, error.map_segments]
    : [details.peak_map, details.peak_map_bytes, details.peak_map_segments];
  const title = `${isSeen ? "The cache" : "The pool"} ${error ? "at the error" : "near its peak"}`;
  if (caches.length > 0 && !isSeen) return card(title, remark(`vrampool cannot see inside the cache of ${caches[0].name}.`));
  if (!cells) return card(title, remark("The pool held no memory of its own."));
  return card(title, poolMap(cells, starts),
    legend(["live", "■", isSeen ? "tensors" : "live"], ["free", "■", "free"],
      starts.length > 0 && ["ink", "❙", "start of a segment"], ["soft", "", `${size(bytes)} in address order`]));
}

function linesCard(title, lines, describe = (line) => size(line.live_bytes)) {
  if (!lines?.length) return false;
  const most = Math.max(1, ...lines.map((line) => line.live_bytes));
  const entry = (line, kind, value) => html("div", { class: `line ${kind}`, title: line.path ?? "" },
    html("span", {}, html("code", {}, line.line ?? "?"), html("span", { class: "soft" }, ` ${line.function ?? ""}`)),
    bar(line.live_bytes, most), html("span", {}, value));
  return card(title, lines.flatMap((line) => [entry(line, "own", describe(line)),
    ...line.inside.map((inner) => entry(inner, "inside", size(inner.live_bytes)))]));
}

function lineCards(row) {
  const lines = row.details.python_lines;
  const atError = ranOut(row) ? row.details.last_refusal?.python_lines : null;
  return [
    linesCard("Python lines that keep growing", lines?.growing.length ? lines.growing : atError?.growing,
      (line) => `${size(line.from_bytes ?? 0)} → ${size(line.to_bytes ?? 0)}`),
    linesCard("Python lines at the error", atError?.now),
    linesCard("Python lines at the peak", lines?.at_peak),
  ];
}

function detailCards(row) {
  const details = row.details;
  const couldNameLines = !details.python_lines && details.frameworks.some((each) => each.name === "pytorch");
  return [
    html("div", { class: "pair" },
      lineCards(row), mapCard(row),
      card("Libraries that hold it", portions(row, "library", "Library", details.holders),
        couldNameLines && remark(marked("Run the job with POOL_STACKS=1 to see its Python lines here."))),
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
      ` · ${stateOf(row)} after ${duration(row.elapsed_seconds)} · started ${row.started}`),
    outcome(row), tiles(row), hostTiles(row), card("Memory over time", overTime(row)), sleepCard(row),
    findingCards(row.findings.filter((each) => each.level === "remark" && each.kind !== "room_to_spare")),
    row.details && detailCards(row));
}

function comparison() {
  const measures = [
    ["Peak tensors", "peak_tensor_bytes", size], ["Peak live", "peak_live_bytes", size], ["Peak held", "peak_held_bytes", size],
    ["Stranded", "worst_stranded_bytes", size], ["Fragmentation index", "worst_fragmentation_percent", percent],
    ["Refusals", "refusals", count],
  ].filter(([, field]) => report.baseline[field] !== null && report.highest[field] !== null);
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
