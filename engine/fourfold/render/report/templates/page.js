// Draws the charts and runs the controls. Every figure is looked up in the page's data, and none is computed here.
"use strict";
(() => {
  // As in chart_data.py.
  const FIXED_VIEW = "";
  const OVERALL_SERIES = -1;

  const byId = (id) => document.getElementById(id);
  const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];

  const pageData = JSON.parse(byId("data").textContent);
  const { specs, slider } = pageData;
  // What the reader has chosen. `stop` is the index of the slider's threshold.
  const state = {
    metric: document.querySelector(".picker input:checked")?.value,
    stop: slider?.start ?? 0,
    series: OVERALL_SERIES,
  };

  // Charts

  const charts = findAll(".chart").map((element) => ({
    ...pageData.charts[element.dataset.chart],
    element,
    queue: Promise.resolve(),
  }));

  function toRows(columns) {
    const fields = Object.keys(columns);
    const firstColumn = columns[fields[0]] ?? [];
    return firstColumn.map((_, index) => Object.fromEntries(fields.map((field) => [field, columns[field][index]])));
  }

  // The chart's size in pixels, and the parameters that depend on it.
  function computeLayout(chart, view) {
    const MIN_CELL_WIDTH = 46;
    const { labels, columnLabels = [], labelWidth = 0 } = view.parameters;
    const isHeatMap = chart.kind === "heat";
    const labelLimit = Math.min(labelWidth, chart.width * (isHeatMap ? 0.3 : 0.45));
    // A heat map's cells stay wide enough for their figures, and it scrolls where they do not fit.
    const width = Math.max(chart.width, labelLimit + MIN_CELL_WIDTH * columnLabels.length);
    const height = specs[chart.kind].height ?? labels.length * (isHeatMap ? 30 : 24);
    const columnWidth = (width - labelLimit - 12) / (columnLabels.length || 1) - 4;
    return { width, height, labelLimit, columnWidth, cellFontSize: columnWidth < 48 ? 10.5 : 12 };
  }

  async function drawChart(chart) {
    const view = chart.views[FIXED_VIEW] ?? chart.views[state.metric];
    chart.element.parentElement.hidden = !view;
    chart.embedded?.finalize();
    chart.embedded = undefined;
    if (!view) return;

    chart.width = chart.element.clientWidth;
    const { width, height, ...layout } = computeLayout(chart, view);
    const parameters = { ...view.parameters, ...layout, stop: state.stop, series: state.series };
    // Cloned, since Vega changes the objects that it is given.
    const spec = structuredClone({
      ...specs[chart.kind],
      width,
      height,
      params: Object.entries(parameters).map(([name, value]) => ({ name, value })),
      datasets: { ...specs[chart.kind].datasets, rows: toRows(view.columns) },
    });
    const tooltip = { disableDefaultStyle: true, theme: "custom" };
    chart.embedded = await vegaEmbed(chart.element, spec, { actions: false, renderer: "svg", tooltip });
  }

  // A chart's updates run one at a time, so that the last one asked for is the one that stays.
  function enqueue(chart, update) {
    chart.queue = chart.queue.then(update).catch(console.error);
    return chart.queue;
  }

  // The body's data-drawn tells a test, or a tool that takes screenshots, when no drawing is under way.
  let pendingDrawings = 0;
  async function drawCharts(chosen) {
    pendingDrawings += 1;
    document.body.dataset.drawn = "false";
    await Promise.all(chosen.map((chart) => enqueue(chart, () => drawChart(chart))));
    pendingDrawings -= 1;
    document.body.dataset.drawn = String(pendingDrawings === 0);
  }

  let resizeTimer;
  addEventListener("resize", () => {
    clearTimeout(resizeTimer);
    resizeTimer = setTimeout(() => drawCharts(charts.filter((chart) => chart.width !== chart.element.clientWidth)), 150);
  });

  // The table of slices

  function setUpSliceTable(table) {
    const pageSize = Number(table.dataset.pageSize);
    const headers = findAll("thead th", table);
    const rows = [...table.tBodies[0].rows];
    const names = new Map(rows.map((row) => [row, row.cells[0].textContent.toLowerCase()]));
    let rowLimit = pageSize;
    let metricColumn;
    let orderText = "";

    const readValue = (cell) => (cell.dataset.value === undefined ? null : Number(cell.dataset.value));
    const isCertain = (cell) => readValue(cell) !== null && !cell.classList.contains("uncertain");
    const isConclusive = (cell) => isCertain(cell) || cell.classList.contains("behind");

    // A stable sort. Undefined figures come last, whichever way the rest run.
    function sortRows(getValue, isAscending) {
      const values = new Map(rows.map((row) => [row, getValue(row)]));
      rows.sort((first, second) => {
        const a = values.get(first);
        const b = values.get(second);
        if (a === null || b === null) return Number(a === null) - Number(b === null);
        return isAscending ? a - b : b - a;
      });
      table.tBodies[0].append(...rows);
    }

    function filterRows() {
      const words = byId("filter").value.toLowerCase().split(/\s+/);
      const grouping = byId("grouping")?.value;
      const hidesUncertain = byId("hide-uncertain").checked;
      return rows.filter(
        (row) =>
          words.every((word) => names.get(row).includes(word)) &&
          (!grouping || row.dataset.grouping === grouping) &&
          (!hidesUncertain || isCertain(row.cells[metricColumn])),
      );
    }

    function describeCount(shown, matching) {
      if (!matching) return "No slice matches.";
      const noun = matching === 1 ? "slice" : "slices";
      return `${shown.toLocaleString("en")} of ${matching.toLocaleString("en")} ${noun}${orderText}.`;
    }

    function showRows() {
      const matching = filterRows();
      const shown = new Set(matching.slice(0, rowLimit));
      for (const row of rows) row.hidden = !shown.has(row);
      byId("shown").textContent = describeCount(shown.size, matching.length);
      byId("more").hidden = shown.size === matching.length;
    }

    function clearSortArrows() {
      for (const header of headers) header.ariaSort = null;
    }

    function sortByColumn(column) {
      const isAscending = headers[column].ariaSort !== "ascending";
      clearSortArrows();
      headers[column].ariaSort = isAscending ? "ascending" : "descending";
      sortRows((row) => readValue(row.cells[column]), isAscending);
      orderText = "";
    }

    function sortWeakestFirst() {
      clearSortArrows();
      sortRows((row) => readValue(row.cells[metricColumn]), headers[metricColumn].dataset.best !== "low");
      sortRows((row) => (isConclusive(row.cells[metricColumn]) ? 0 : 1), true);
      orderText = ", the weakest first and those too small to tell last";
    }

    function chooseMetric(metric, { keepOrder = false } = {}) {
      metricColumn = headers.findIndex((header) => header.dataset.metric === metric);
      for (const cell of findAll(".chosen", table)) cell.classList.remove("chosen");
      for (const row of table.rows) row.cells[metricColumn].classList.add("chosen");
      if (!keepOrder) sortWeakestFirst();
      showRows();
    }

    for (const [column, header] of headers.entries()) {
      header.addEventListener("click", () => {
        sortByColumn(column);
        showRows();
      });
    }
    for (const control of findAll("#filter, #grouping, #hide-uncertain")) {
      control.addEventListener("input", () => {
        rowLimit = pageSize;
        showRows();
      });
    }
    byId("more").addEventListener("click", () => {
      rowLimit *= 4;
      showRows();
    });

    chooseMetric(state.metric, { keepOrder: "sorted" in table.dataset });
    return { chooseMetric };
  }

  const sliceTable = byId("slice-table") ? setUpSliceTable(byId("slice-table")) : undefined;

  // The metric pickers

  const metricInputs = findAll(".picker input");

  function pickMetric(metric) {
    state.metric = metric;
    for (const input of metricInputs) input.checked = input.value === metric;
    for (const element of findAll("[data-only-for]")) element.hidden = element.dataset.onlyFor !== metric;
    sliceTable?.chooseMetric(metric);
    drawCharts(charts.filter((chart) => !chart.views[FIXED_VIEW]));
  }

  for (const input of metricInputs) input.addEventListener("change", () => pickMetric(input.value));

  // The threshold slider

  const curveCharts = charts.filter((chart) => chart.kind === "roc" || chart.kind === "precision_recall");

  function showThreshold() {
    state.stop = byId("threshold").valueAsNumber;
    state.series = Number(byId("series")?.value ?? OVERALL_SERIES);
    const threshold = slider.thresholds[state.stop];
    byId("threshold-value").textContent = threshold;
    byId("threshold").ariaValueText = threshold;
    const readouts = slider.readouts[state.series];
    for (const element of findAll("[data-readout]")) element.textContent = readouts[element.dataset.readout][state.stop];
    for (const chart of curveCharts) {
      enqueue(chart, () => chart.embedded?.view.signal("stop", state.stop).signal("series", state.series).runAsync());
    }
  }

  for (const control of findAll("#threshold, #series")) control.addEventListener("input", showThreshold);

  drawCharts(charts);
})();
