// The sections of a report. Each is a title and its contents, or false if the input has nothing for it.
const { report } = data;

/** @param {number} count @param {string} noun @returns {string|false} */
const meanOver = (count, noun) => count > 1 && `the mean over ${counted(count, noun)}`;
const overRuns = meanOver(report.run_count, "run");
const overRanks = meanOver(report.rank_count, "rank");
const processCount = report.processes.some(({ rank }) => rank !== null) + sumOf(report.processes, ({ rank, count }) => (rank === null ? count : 0));
const overThreads = `the sum over threads${processCount > 1 ? " and processes" : ""}`;

/** @param {string} start @param {...(string|false)} ways How the numbers have been combined. @returns {HTMLElement} */
function caption(start, ...ways) {
  const known = ways.filter(Boolean);
  return element("p", "caption", `${start}${known.length ? `, as ${known.join(", and ")}` : ""}.`);
}

/** @param {string} title @param {...(Node|false)} contents @returns {HTMLElement|false} A part of a section, unless its last content is missing. */
const titled = (title, ...contents) => contents.at(-1) && element("div", "", element("h3", "", title), ...contents.filter(Boolean));

/** @param {...(Node|false)} parts @returns {HTMLElement|false} They are side by side where there is room. */
const beside = (...parts) => parts.some(Boolean) && element("div", "beside", ...parts.filter(Boolean));

/** @param {string} text @returns {Array<string|Node>} Names are between backticks. */
const sentence = (text) => visible(text).split(/`([^`]*)`/).map((part, place) => (place % 2 ? element("code", "", element("bdi", "", part)) : part));

const asRatio = (fraction) => asShare(fraction === null ? null : 100 * fraction);
const asPath = (path) => path.join(" \u203a ");
const words = (title, value) => ({ title, value });
const seconds = (title, value, full) => ({ title, value, full, format: asTime });
const bytes = (title, value, full) => ({ title, value, full, format: asBytes });
const number = (title, value, full) => ({ title, value, full, format: asNumber });
const share = (title, value, all) => all > 0 && { title, value, full: all, format: (own) => asShare((100 * own) / all) };
const ratio = (title, value, full) => ({ title, value, full, format: asRatio });
const rankField = (title, value) => ({ title, value, format: String });
const regionField = words("In the region", ({ region }) => asPath(region));

/** The efficiencies of the POP Centre of Excellence: each one's title, and what it is. */
const EFFICIENCIES = {
  load_balance: ["Load balance", "The mean useful time over the greatest"],
  communication_efficiency: ["Communication efficiency", "The greatest useful time over the elapsed time"],
  parallel_efficiency: ["Parallel efficiency", "Their product: the share of all ranks' time that was useful"],
};

/** @param {(row: object) => object} holder What has a row's efficiencies. @returns {Field[]} */
const efficiencyFields = (holder) => Object.entries(EFFICIENCIES).map(([key, [title]]) => ratio(title, (row) => holder(row)[key]));

/** @param {string} title @param {string} nouns @param {Array<{name: string, time: number}>} list @param {number} all @returns {HTMLElement|false} */
const namedTimes = (title, nouns, list, all) =>
  listing({ nouns, rows: list, first: 5, fields: [words(title, ({ name }) => name), seconds("Time", ({ time }) => time), share("Share", ({ time }) => time, all)] });

function findingsSection() {
  const list = element("ol", "findings", ...report.findings.map(({ text }) => element("li", "", ...sentence(text))));
  return report.findings.length > 0 && ["Findings", list];
}

function timeSection() {
  const { time, activity, waits } = report;
  const fields = [
    { ...words("Call", ({ call, part }) => call ?? PARTS[part]), cell: ({ call, part }) => [element("span", `swatch ${part}`), briefly(call ?? PARTS[part])] },
    words("Part", ({ part }) => PARTS[part]),
    words("From", (wait) => wait.function),
    regionField,
    seconds("Time", (wait) => wait.time, mostOf(waits, (wait) => wait.time)),
  ];
  return (
    (time || waits.length > 0) && [
      "Time",
      time && (time.compute === null ? caption("Where the time went", overThreads, overRanks, overRuns) : caption("Where the elapsed time went", overRanks, overRuns)),
      ...(time ? partsBar(time, report.whole_time) : []),
      activity.length > 1 && activity.at(-1).until > 0 && titled(overRuns ? "Over the first run" : "Over the run", ...activityChart(activity)),
      titled("Where it waited", caption("The time in MPI, in I/O or blocked", overThreads, overRanks, overRuns), listing({ nouns: "places", rows: waits, first: 5, fields })),
    ]
  );
}

/**
 * The greatest regions are shown with those around them, which can have less where ranks differ.
 * @param {Array<{depth: number}>} regions Each before those inside it. @param {(region: object) => ?number} size
 * @returns {(count: number) => object[]}
 */
function greatestRegions(regions, size) {
  const path = [];
  for (const region of regions) [region.outer, path[region.depth]] = [path[region.depth - 1], region];
  const ranked = regions.toSorted((one, other) => size(other) - size(one));
  return (count) => {
    const chosen = new Set();
    for (const great of ranked) for (let region = chosen.size < count && great; region && !chosen.has(region); region = region.outer) chosen.add(region);
    return regions.filter((region) => chosen.has(region));
  };
}

const indentedField = {
  ...words("Region", ({ name }) => name),
  cell: ({ name, depth }) => [styled(element("div", "", ...(depth > 12 ? [element("span", "faint", `${depth + 1} `)] : []), briefly(name)), { paddingLeft: `${Math.min(depth, 12)}em` })],
};

function regionsSection() {
  const { regions, region_time: times } = report;
  if (!regions.length) return false;
  const fields = [
    indentedField,
    seconds("Total", ({ total }) => total),
    share("Share", ({ total }) => total, times && Math.max(times.inside + times.outside, report.elapsed)),
    seconds("Own", (region) => region.self),
    overRanks && seconds("Slowest rank", (region) => region.greatest_total),
    number("Calls", ({ calls }) => calls),
    ...efficiencyFields((region) => region),
    { ...rankField("Most useful time on rank", ({ slowest }) => slowest), cell: ({ slowest, slowest_host: host }) => [Object.assign(element("span", "", `${slowest ?? ""}`), { title: host ?? "" })] },
  ];
  return [
    "Regions",
    times && caption(`Time ${times.sampled ? "from samples" : "by the clock"}`, overThreads, overRanks, overRuns),
    listing({ nouns: "regions", rows: regions, first: 15, fields, pick: greatestRegions(regions, ({ total }) => total) }),
    times?.outside > 0 && caption(`Outside all regions: ${asTime(times.outside)}`),
  ];
}

function functionsSection() {
  const { functions, samples } = report;
  if (!functions.length) return false;
  const fields = [
    words("Function", ({ name }) => name),
    words("Main caller", ({ callers }) => callers[0]?.name),
    words("Hottest line", ({ lines }) => lines[0]?.name.replace(/^.*\//, "")),
    seconds("Own", (one) => one.self),
    share("Own share", (one) => one.self, samples?.total),
    seconds("Total", ({ total }) => total),
  ];
  const details = ({ name, total, self, callers, lines, symbols }) => [
    beside(namedTimes("Called by", "callers", callers, total), namedTimes("Source line", "lines", lines, self)),
    symbols.some((symbol) => symbol.name !== name) && namedTimes("Full name", "names", symbols, self),
    Object.assign(element("button", "link", "Find it in the call tree"), { onclick: () => findInTree(name), hidden: names.length < 2 }),
  ];
  const what = `${samples?.cpu_time ? "CPU time" : "Time, running or waiting,"} from ${samples?.frequency ? `${asNumber(samples.frequency)} samples a second` : "samples"}`;
  return ["Functions", caption(what, overThreads, overRanks, overRuns), listing({ nouns: "functions", rows: functions, fields, details })];
}

function kernelsSection() {
  const fields = [words("Kernel", ({ name }) => name), seconds("Time", ({ time }) => time), share("Share", ({ time }) => time, sumOf(report.kernels, ({ time }) => time))];
  return report.kernels.length > 0 && ["GPU", caption("The time of the work on GPUs", overRanks, overRuns), listing({ nouns: "kernels", rows: report.kernels, fields })];
}

function metricsSection() {
  const amount = (title, key) => ({
    ...number(title, (metric) => metric[key]),
    cell: ({ unit, [key]: value }) => [value === null ? "" : unit === "sec" ? asTime(value) : /^bytes?$/i.test(unit) && value >= 0 ? asBytes(value) : `${asNumber(value)} ${visible(unit ?? "").slice(0, 12)}`],
  });
  const fields = [
    words("Metric", ({ name }) => name),
    words("Meaning", ({ meaning }) => meaning),
    words("Most in", (metric) => asPath(metric.greatest_in) || "(no region)"),
    amount("There", "greatest"),
    amount("Whole run", "value"),
  ];
  return report.metrics.length > 0 && ["Other metrics", listing({ nouns: "metrics", rows: report.metrics, fields })];
}

function processesSection() {
  const { processes } = report;
  const timed = processes.filter(({ start, elapsed }) => start !== null && elapsed > 0);
  const end = mostOf(timed, ({ start, elapsed }) => start + elapsed);
  const count = sumOf(processes, (process) => process.count);
  const fields = [
    { ...words("Command", ({ command }) => command), cell: ({ command }) => [briefly(command.length > LONGEST_NAME ? withoutFolder(command) : command)] },
    processes.some(({ host }) => host && host !== processes[0].host) && words("Host", ({ host }) => host),
    rankField("Rank", ({ rank }) => rank),
    count > processes.length && number("Processes", (process) => process.count),
    seconds("Start", ({ start }) => start),
    seconds("Elapsed", ({ elapsed }) => elapsed),
    seconds("CPU time", ({ cpu }) => cpu, mostOf(processes, ({ cpu }) => cpu)),
    bytes("Peak memory", ({ memory }) => memory),
  ];
  const isCut = processes.some(({ command }) => command.length > LONGEST_NAME);
  const identity = ({ pid, host, count }) => [caption(count > 1 ? `${asNumber(count)} short processes` : `Process${pid === null ? "" : ` ${pid}`}${host ? ` on ${visible(host)}` : ""}`)];
  return (
    processes.length > 0 && [
      "Processes",
      caption(`${count === 1 ? "One process" : `${asNumber(count)} processes`}${overRuns ? " of the first run" : ""}. Each has its own CPU time, without its children's, and its greatest resident memory`),
      ...(timed.length > 1 && timed.some(({ rank }) => rank === null) ? processChart(timed, end) : []),
      listing({ nouns: "processes", rows: processes, fields, details: isCut ? identity : null }),
    ]
  );
}

/** @param {string} title @param {object[]} holders @param {number} all @returns {HTMLElement|false} */
function holdersPart(title, holders, all) {
  const stackFields = (holder) => [
    { ...words("Called by", ({ callers }) => callers.join(" \u2190 ")), cell: ({ callers }) => (callers.length ? callers.flatMap((name, place) => [place ? " \u2190 " : "", briefly(name)]) : ["(no caller)"]) },
    words("Through", ({ call, source }) => call ?? source),
    regionField,
    bytes("Bytes", (stack) => stack.bytes, holder.bytes),
  ];
  const details = (holder) => [listing({ nouns: "call stacks", rows: holder.stacks, first: 5, fields: stackFields(holder) })];
  const fields = [words("Function", (holder) => holder.function), bytes("Bytes", (holder) => holder.bytes), share("Share", (holder) => holder.bytes, all)];
  return titled(`${title}: ${asBytes(all)}`, listing({ nouns: "functions", rows: holders, fields, details }) || caption("Nothing"));
}

function memorySection() {
  const { memory } = report;
  if (!memory) return false;
  const end = Math.max(mostOf(memory.levels, ({ until }) => until), report.activity.at(-1)?.until ?? 0);
  const hasChart = end > 0 && memory.levels.some((level) => level.bytes > 0);
  const greatest = data.facts.find(([name]) => name === "heap.process")?.[1];
  const last = memory.end === "exit" ? "Never freed" : `Held at the end${memory.end ? ` (${visible(memory.end)})` : ""}`;
  return [
    "Memory",
    caption(`The heap and the program's mappings. It allocated ${asBytes(memory.allocated_bytes)} in ${counted(memory.allocations, "block")}`, overRanks, overRuns),
    greatest && element("p", "caption", "The chart and the peak are of the process that held the most: ", element("code", "", briefly(greatest))),
    hasChart && titled(`Over the ${overRuns ? "first " : ""}run${overRanks ? ", on the rank that had the most" : ""}`, ...memoryChart(memory.levels, end)),
    beside(holdersPart("At the peak", memory.peak, memory.peak_bytes), holdersPart(last, memory.unfreed, memory.unfreed_bytes)),
  ];
}

/** @param {?number} size @returns {?string} The requests that this power of two stands for. */
function asSize(size) {
  const power = clamp(Math.floor(Math.log2(size) / 10), 0, 4);
  return size === null ? null : `${size < 2 ? "" : "up to "}${size / 1024 ** power} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {object[]} files @returns {HTMLElement|false} A histogram of the reads and the writes. */
function sizesChart(files) {
  const bySize = new Map();
  for (const { operation, size, calls, bytes, time } of files.flatMap(({ requests }) => requests)) {
    if (size === null || operation === "metadata") continue;
    const row = bySize.get(size) ?? bySize.set(size, { size, read: null, write: null, bytes: 0, time: 0 }).get(size);
    Object.assign(row, { [operation]: row[operation] + calls, bytes: row.bytes + bytes, time: row.time + time });
  }
  const sizes = [...bySize.values()].sort((one, other) => one.size - other.size);
  const most = mostOf(sizes, ({ read, write }) => Math.max(read, write));
  const fields = [
    words("Size", ({ size }) => asSize(size)),
    number("Reads", ({ read }) => read, most),
    number("Writes", ({ write }) => write, most),
    bytes("Bytes", (row) => row.bytes, mostOf(sizes, (row) => row.bytes)),
    seconds("Time", ({ time }) => time, mostOf(sizes, ({ time }) => time)),
  ];
  const made = listing({ nouns: "sizes", rows: sizes, first: Infinity, pick: () => sizes, fields });
  if (made) made.className = "listing histogram";
  return made;
}

function filesSection() {
  const { files } = report;
  if (!files) return false;
  const fields = [
    words("File", ({ path }) => path),
    number("Reads", ({ reads }) => reads),
    bytes("Read", (file) => file.bytes_read),
    number("Writes", ({ writes }) => writes),
    bytes("Written", (file) => file.bytes_written),
    number("Other calls", (file) => file.other_calls),
    seconds("Time", ({ time }) => time, mostOf(files, ({ time }) => time)),
  ];
  const kindOf = ({ operation, size, interface: way }) => [operation, operation !== "metadata" && asSize(size), way === "stdio" && "buffered by stdio"].filter(Boolean).join(", ");
  const requestFields = [
    words("Request", kindOf),
    words("From", (request) => request.function),
    regionField,
    number("Calls", ({ calls }) => calls),
    bytes("Bytes", (request) => (request.operation === "metadata" ? null : request.bytes)),
    seconds("Time", ({ time }) => time),
  ];
  const details = ({ requests }) => [listing({ nouns: "kinds of request", rows: requests, fields: requestFields })];
  return [
    "Files",
    files.length ? caption("The calls for each file", overRanks ? "the sum over all ranks" : overThreads, overRuns) : caption("No file was read or written"),
    listing({ nouns: "files", rows: files, fields, details }),
    titled("Sizes of requests", sizesChart(files)),
  ];
}

function notesSection() {
  return report.notes.length > 0 && ["Notes", ...report.notes.map((note) => element("p", "caption", ...sentence(note)))];
}
