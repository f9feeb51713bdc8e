// Fills in the page, and shows the view that the address has.

/** @returns {string} Such as "12 regions, 80 functions, 3.20 s". */
function summary() {
  const count = (kind) => kinds.filter((its, frame) => frame && its === kind && (kind === "region" || namesakes[frame] === frame)).length;
  const parts = ["region", "function", "kernel"].filter(count).map((kind) => counted(count(kind), kind));
  if (!parts.length) parts.push("There are no regions");
  if (whole.total !== null && names.length > 1) {
    const amount = base ? `${asAmount(whole.base) || "nothing"} \u2192 ${asAmount(whole.total)} (${asChange(whole)})` : asAmount(whole.total);
    parts.push(data.isTime ? amount : `${data.metric} ${amount}`);
  }
  if (spread && asAmount(spread.least[0]) !== asAmount(spread.greatest[0]) && spread.least[0] !== null) parts.push(`from ${asExtreme(whole, "least")} to ${asExtreme(whole, "greatest")}`);
  return parts.join(", ");
}

/** @returns {Array<string|Node>} */
function colourKey() {
  if (base) return [element("span", "worse", "more"), ", ", element("span", "better", "less"), ", grey is not significant"];
  return Object.keys(HUES).filter((kind) => showsKinds && kinds.includes(kind, 1)).map((kind) => element("span", `${kind} signed`, element("span", "name", kind)));
}

function showTrail() {
  const trail = zoomTrail();
  const room = byId("trail").clientWidth;
  // The whole, and as many of the last ones as have room to be read.
  const shown = trail.slice(Math.max(1, trail.length - Math.max(1, Math.floor(room / 130))));
  const step = (group, text) => Object.assign(element("button", "", text), { title: group.name.slice(0, 2000), onclick: () => go({ zoom: group }) });
  const before = trail.at(-shown.length - 1);
  const hadFocus = byId("trail").contains(document.activeElement);
  byId("trail").replaceChildren(step(whole, "All"), ...(before === whole ? [] : [step(before, ELLIPSIS)]), ...shown.map((group) => step(group, zoomName(group, (room - 90) / shown.length - 22))));
  byId("trail").lastChild.ariaCurrent = "location";
  if (hadFocus) byId("trail").lastChild.focus();
}

/** Below the table, the selected row's whole name, and where it is. */
function showSelection() {
  const group = table.selected;
  const path = group?.frames.length === 1 && group.relation !== CALLER ? pathOf(parents[group.frames[0]]) : [];
  const steps = [...(path.length > 4 ? [ELLIPSIS] : []), ...path.slice(-4).map((frame) => shortName(names[frame], 220))];
  byId("selection").hidden = !group;
  byId("full-name").textContent = group?.name ?? "";
  byId("where").textContent = group?.relation === CALLER ? `calls ${shortName(group.parent.name, 400)}` : steps.length ? `in ${steps.join(" \u203a ")}` : group && callersOf(group);
  byId("copy").textContent = "Copy name";
  flame.outline();
}

/** Shows a view from its top. @param {string} address */
function show(address) {
  const before = { ...view };
  Object.assign(view, viewOf(address));
  if (view.zoom !== before.zoom) rows.chosen.delete(view.zoom);
  rows.update(["search", "isFlat", "onlyCameOrWent"].every((part) => view[part] === before[part]));
  if (byId("search").value !== view.search) byId("search").value = view.search;
  byId("is-flat").checked = view.isFlat;
  byId("only-came-or-went").checked = view.onlyCameOrWent;
  byId("found").textContent = rows.isFiltered ? `${asNumber(rows.hits.size)} found${view.zoom === whole ? "" : " in this zoom"}` : "";
  byId("remarks").replaceChildren(...view.remarks.map((remark) => element("p", "warning", remark)));
  byId("tip").hidden = true;
  byId("flames").scrollTop = 0;
  byId("paper").replaceChildren();
  showTrail();
  flame.draw();
  table.showFromTop();
  if (matchMedia("print").matches) fillPaper();
}

function fillIn() {
  document.title = byId("title").textContent = data.title;
  byId("summary").textContent = summary();
  byId("notes").append(...data.notes.filter(Boolean).map((note) => element("div", "", note)));
  byId("warnings").append(...data.warnings.map((warning) => element("p", "warning", warning)));
  byId("legend").append(...(flamesObstacle ? [] : colourKey()));
  byId("flames").hidden = Boolean(flamesObstacle);
  Object.assign(byId("no-flames"), { hidden: !flamesObstacle, textContent: flamesObstacle });
  byId("selection").classList.toggle("long", sortedNames.some((name) => name.length > 80));

  const count = (side, other) => side.filter((value, frame) => frame && value !== null && other[frame] === null).length;
  byId("only-came-or-went").parentNode.hidden = !base;
  if (base) byId("only-came-or-went").after(` Only what came (${asNumber(count(data.total, base.total))}) or went (${asNumber(count(base.total, data.total))})`);

  const [headings = [], ...facts] = data.facts;
  byId("metadata").hidden = !facts.length;
  byId("metadata").firstChild.textContent = `${base ? "Metadata that differs" : "Metadata"} (${facts.length})`;
  byId("metadata").lastChild.append(element("tr", "", ...headings.map((text) => element("th", "", text))));
  for (const cells of facts) byId("metadata").lastChild.append(element("tr", "", ...cells.map((text) => element("td", "", text))));
}

fillIn();
table.start();
listen();
show(location.hash);
