// The table of slices: its order, its filters, and a column for a picked metric that has none.

function setUpSliceTable(table) {
  const pageSize = Number(table.dataset.pageSize);
  const headerRow = table.tHead.rows[0];
  const rows = [...table.tBodies[0].rows];
  const readPairs = (row) => findAll(".pair", row).map((pair) => findAll("bdi", pair).map((part) => part.textContent));
  const parseFilter = createSliceFilter(new Map(rows.map((row) => [row, readPairs(row)])));
  let rowLimit = pageSize;
  let metricColumn;
  let orderText = "";

  const readValue = (cell) => (cell.dataset.value === undefined ? null : Number(cell.dataset.value));
  const isCertain = (cell) => readValue(cell) !== null && !cell.classList.contains("uncertain");

  // A stable sort. Undefined figures come last, whichever way the rest run.
  function sortRows(getValue, isAscending) {
    const values = new Map(rows.map((row) => [row, getValue(row)]));
    rows.sort(compareWeakness({ best: isAscending ? "high" : "low" }, (row) => values.get(row)));
    table.tBodies[0].append(...rows);
  }

  function filterRows() {
    const matchesText = parseFilter(byId("filter").value);
    const grouping = byId("grouping")?.value;
    const hidesUncertain = byId("hide-uncertain").checked;
    return rows.filter(
      (row) =>
        matchesText(row) &&
        (!grouping || row.dataset.grouping === grouping) &&
        (!hidesUncertain || isCertain(row.cells[metricColumn])),
    );
  }

  // It names the filters, since a printed page does not show the controls.
  function describeCount(shown, matching) {
    const text = byId("filter").value.trim();
    const filters = [
      text && `“${text}”`,
      byId("grouping")?.value && `by ${byId("grouping").selectedOptions[0].text}`,
      byId("hide-uncertain").checked && "not uncertain",
    ].filter(Boolean);
    const all = `${formatCount(rows.length)} ${rows.length === 1 ? "slice" : "slices"}`;
    if (!filters.length) return `${formatCount(shown)} of ${all}${orderText}.`;
    if (!matching) return `No slice matches ${filters.join(", ")}.`;
    const first = shown < matching ? ` These are the first ${formatCount(shown)}${orderText}.` : "";
    return `${formatCount(matching)} of ${all} ${matching === 1 ? "matches" : "match"} ${filters.join(", ")}.${first}`;
  }

  function showRows() {
    const matching = filterRows();
    const shown = new Set(matching.slice(0, rowLimit));
    for (const row of rows) row.hidden = !shown.has(row);
    byId("shown").textContent = describeCount(shown.size, matching.length);
    byId("more").hidden = shown.size === matching.length;
    return matching;
  }

  function clearSortArrows() {
    for (const header of headerRow.cells) header.ariaSort = null;
  }

  function sortByColumn(header) {
    const isAscending = header.ariaSort !== "ascending";
    clearSortArrows();
    header.ariaSort = isAscending ? "ascending" : "descending";
    sortRows((row) => readValue(row.cells[header.cellIndex]), isAscending);
    orderText = "";
  }

  function sortWeakestFirst(metric) {
    const reference = readReference(metric);
    // An uncertain figure still tells something, if all of its interval is worse than the reference.
    const isConclusive = (row) => {
      const bestCase = getBestCase(readPooled(Number(row.dataset.slice), metric), metric);
      const isBehind = bestCase !== null && reference !== null && (metric.best === "low" ? bestCase > reference : bestCase < reference);
      return isBehind || isCertain(row.cells[metricColumn]);
    };
    clearSortArrows();
    sortRows((row) => readValue(row.cells[metricColumn]), metric.best !== "low");
    sortRows((row) => (isConclusive(row) ? 0 : 1), true);
    orderText = `, the ${metric.best ? "weakest" : "lowest"} first and those too small to tell last`;
  }

  function createElement(tag, text, properties = {}) {
    return Object.assign(document.createElement(tag), { textContent: text }, properties);
  }

  // The same cells as the filter metric_cell of page.py makes.
  function addColumn(metric) {
    const header = headerRow.appendChild(createElement("th", "", { className: "number metric added" }));
    header.dataset.metric = metric.name;
    header.append(createElement("button", metric.heading, { type: "button" }));
    for (const row of rows) {
      const figure = readPooled(Number(row.dataset.slice), metric);
      const cell = row.appendChild(createElement("td", "", { className: `metric added${figure.uncertain ? " uncertain" : ""}` }));
      if (figure.value === null) {
        cell.append(createElement("i", "undefined", { className: "undefined", title: metric.whyUndefined }));
      } else {
        cell.dataset.value = figure.value;
        cell.append(createElement("span", formatNumber(figure.value)), createElement("small", formatInterval(figure)));
      }
    }
  }

  function chooseMetric(metric, { keepOrder = false } = {}) {
    const findColumn = () => [...headerRow.cells].findIndex((header) => header.dataset.metric === metric.name);
    for (const cell of findAll(".added", table)) cell.remove();
    if (findColumn() < 0) addColumn(metric);
    metricColumn = findColumn();
    for (const cell of findAll(".chosen", table)) cell.classList.remove("chosen");
    for (const row of table.rows) row.cells[metricColumn].classList.add("chosen");
    if (!keepOrder) sortWeakestFirst(metric);
    showRows();
  }

  headerRow.addEventListener("click", (event) => {
    const header = event.target.closest("th");
    if (!header) return;
    sortByColumn(header);
    showRows();
  });
  for (const control of findAll("#filter, #grouping, #hide-uncertain")) {
    control.addEventListener("input", () => {
      rowLimit = pageSize;
      showRows();
    });
  }
  byId("more").addEventListener("click", () => {
    const firstNew = rowLimit;
    rowLimit *= 4;
    const matching = showRows();
    // The button has gone, so the keyboard goes on from the first row that it added.
    if (byId("more").hidden) {
      const cell = matching[firstNew].cells[0];
      (cell.querySelector("button") ?? Object.assign(cell, { tabIndex: -1 })).focus();
    }
  });

  chooseMetric(state.metric, { keepOrder: "sorted" in table.dataset });
  return { chooseMetric };
}
