// Puts a report's sections above the tree, which becomes the last of them.

const RUN_SECTIONS = [timeSection, ranksSection, regionsSection, functionsSection, kernelsSection, metricsSection, processesSection, memorySection, filesSection];
const SECTIONS = [findingsSection, ...(report.scaling ? SCALING_SECTIONS : RUN_SECTIONS), notesSection];

/** @param {HTMLElement} heading */
function turnTo(heading) {
  heading.scrollIntoView();
  heading.focus({ preventScroll: true });
}

/** @param {string} title @returns {HTMLElement} */
const sectionHeading = (title) => Object.assign(element("h2", "", title), { tabIndex: -1 });

const treeHeading = sectionHeading("Call tree");

/** @param {string} name */
function findInTree(name) {
  go({ zoom: whole, isFlat: true, search: name });
  treeHeading.scrollIntoView();
  table.box.focus({ preventScroll: true });
}

function fillInReport() {
  const cards = SECTIONS.map((section) => section()).filter(Boolean).map(([title, ...contents]) => element("article", "", sectionHeading(title), ...contents.filter(Boolean)));
  byId("tree").hidden = names.length < 2;
  if (report.activity.length && report.samples) byId("notes").append(element("div", "", "Unlike the CPU time of the functions above, it includes the time in which a thread waited."));
  if (!byId("tree").hidden) cards.push(element("div", "tree-heading", treeHeading, element("span", "faint", summary()), byId("notes")));
  byId("report").append(...cards);
  document.body.className = "report";

  const { elapsed, cpu, rank_count: ranks, run_count: runs, command } = report;
  const figures = [elapsed !== null && `${asTime(elapsed)} elapsed`, cpu !== null && `${asTime(cpu)} of CPU time${ranks > 1 ? " for each rank, on average" : ""}`, ranks > 1 && counted(ranks, "rank"), overRuns, report.scaling && sizesSummary()];
  byId("summary").textContent = figures.filter(Boolean).join(" \u00b7 ");
  if (command) byId("warnings").before(element("div", "command", element("code", "", briefly(command, 300))));
  byId("warnings").replaceChildren(...[...new Set([...report.warnings, ...data.warnings])].map((warning) => element("p", "warning", ...sentence(warning))));
  const link = ({ firstChild: heading }) => Object.assign(element("button", "", heading.textContent), { onclick: () => turnTo(heading) });
  if (cards.length > 2) byId("warnings").after(Object.assign(element("nav", "contents", ...cards.map(link)), { ariaLabel: "Sections" }));
  // An address is about the tree.
  if (location.hash.length > 1) treeHeading.scrollIntoView();
}

fillInReport();
