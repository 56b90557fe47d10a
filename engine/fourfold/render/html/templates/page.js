// Draws the charts and works the controls. Every figure is looked up; none is worked out here.
"use strict";
(() => {
  const { specifications, figures, slider } = JSON.parse(document.getElementById("data").textContent);
  const byId = (id) => document.getElementById(id);
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const state = { metric: document.querySelector("[data-picks]:checked")?.value, step: slider?.start ?? 0, series: -1 };

  // Charts

  const charts = all(".chart").map((element) => ({ element, ...figures[element.dataset.figure], queue: Promise.resolve() }));
  const isCurve = (chart) => chart.kind === "roc" || chart.kind === "precision_recall";

  function rowsOf(columns) {
    const names = Object.keys(columns);
    return (columns[names[0]] ?? []).map((_, at) => Object.fromEntries(names.map((name) => [name, columns[name][at]])));
  }

  async function redraw(chart) {
    const view = chart.views[""] ?? chart.views[state.metric];
    chart.element.parentElement.hidden = !view;
    chart.drawn?.finalize();
    chart.drawn = undefined;
    if (!view) return;
    chart.width = chart.element.clientWidth;
    // A heat map's cells stay wide enough for their figures, and it scrolls where they do not fit.
    const { labels, columns = [], labelWidth = 0 } = view.parameters;
    const across = columns.length;
    const labelRoom = Math.min(labelWidth, chart.width * (across ? 0.3 : 0.45));
    const width = Math.max(chart.width, labelRoom + 46 * across);
    const height = specifications[chart.kind].height ?? labels.length * (across ? 30 : 24);
    const columnRoom = (width - labelRoom - 12) / (across || 1) - 4;
    const layout = { labelRoom, columnRoom, cellFont: columnRoom < 48 ? 10.5 : 12, step: state.step, series: state.series };
    const params = Object.entries({ ...view.parameters, ...layout }).map(([name, value]) => ({ name, value }));
    const datasets = { ...specifications[chart.kind].datasets, rows: rowsOf(view.columns) };
    const specification = structuredClone({ ...specifications[chart.kind], width, height, params, datasets });
    const tooltip = { disableDefaultStyle: true, theme: "custom" };
    chart.drawn = await vegaEmbed(chart.element, specification, { actions: false, renderer: "svg", tooltip });
  }

  // One drawing at a time for each chart, so that the last one asked for is the one that stays.
  const draw = (chart) => (chart.queue = chart.queue.then(() => redraw(chart)).catch(console.error));

  let pending = 0;
  async function drawAll(chosen) {
    pending += 1;
    document.body.dataset.drawn = "false";
    await Promise.all(chosen.map(draw));
    pending -= 1;
    document.body.dataset.drawn = String(pending === 0);
  }

  let resizing;
  addEventListener("resize", () => {
    clearTimeout(resizing);
    resizing = setTimeout(() => drawAll(charts.filter((chart) => chart.width !== chart.element.clientWidth)), 150);
  });

  // The table of slices

  function sliceTable(table) {
    const PAGE = 15;
    const heads = all("thead th", table);
    const rows = [...table.tBodies[0].rows].map((row) => ({ row, words: row.cells[0].textContent.toLowerCase() }));
    const number = (text) => (text === undefined ? null : Number(text));
    const isFirm = (cell) => cell.dataset.value !== undefined && !cell.classList.contains("faint");
    let room = PAGE;
    let chosen;
    let order = "";

    // Undefined figures come last whichever way the rest run.
    function sort(read, sign) {
      const values = new Map(rows.map((item) => [item, read(item.row)]));
      rows.sort((first, second) => {
        const [a, b] = [values.get(first), values.get(second)];
        return (a === null) - (b === null) || sign * (a - b);
      });
      table.tBodies[0].append(...rows.map((item) => item.row));
    }

    function show() {
      const wanted = byId("filter").value.toLowerCase().split(/\s+/);
      const grouping = byId("grouping")?.value;
      let found = 0;
      for (const { row, words } of rows) {
        const fits =
          wanted.every((word) => words.includes(word)) &&
          (!grouping || row.dataset.grouping === grouping) &&
          (!byId("firm").checked || isFirm(row.cells[chosen]));
        row.hidden = !fits || ++found > room;
      }
      const [shown, of] = [Math.min(found, room), found].map((count) => count.toLocaleString("en"));
      byId("shown").textContent = found ? `${shown} of ${of} ${found > 1 ? "slices" : "slice"}${order}.` : "No slice matches.";
      byId("more").hidden = found <= room;
    }

    for (const [column, head] of heads.entries()) {
      head.addEventListener("click", () => {
        const rising = head.ariaSort !== "ascending";
        for (const other of heads) other.ariaSort = other === head ? (rising ? "ascending" : "descending") : null;
        sort((row) => number(row.cells[column].dataset.value), rising ? 1 : -1);
        order = "";
        show();
      });
    }
    for (const control of all("#filter, #grouping, #firm")) {
      control.addEventListener("input", () => {
        room = PAGE;
        show();
      });
    }
    byId("more").addEventListener("click", () => {
      room *= 4;
      show();
    });

    return (metric, keepsOrder) => {
      chosen = heads.findIndex((head) => head.dataset.metric === metric);
      for (const cell of all(".chosen", table)) cell.classList.remove("chosen");
      for (const row of table.rows) row.cells[chosen].classList.add("chosen");
      if (!keepsOrder) {
        for (const head of heads) head.ariaSort = null;
        sort((row) => number(row.cells[chosen].dataset.value), heads[chosen].dataset.best === "low" ? -1 : 1);
        sort((row) => Number(!isFirm(row.cells[chosen]) && !row.cells[chosen].classList.contains("behind")), 1);
        order = ", the weakest first and those too small to tell last";
      }
      show();
    };
  }

  const chooseColumn = byId("slices") ? sliceTable(byId("slices")) : undefined;
  chooseColumn?.(state.metric, "ordered" in byId("slices").dataset);

  // Choosing a metric

  for (const input of all("[data-picks]")) {
    input.addEventListener("change", () => {
      state.metric = input.value;
      for (const other of all("[data-picks]")) other.checked = other.value === state.metric;
      for (const element of all("[data-for]")) element.hidden = element.dataset.for !== state.metric;
      chooseColumn?.(state.metric, false);
      drawAll(charts.filter((chart) => !chart.views[""]));
    });
  }

  // The threshold

  function slide() {
    state.step = byId("threshold").valueAsNumber;
    state.series = Number(byId("series")?.value ?? -1);
    byId("cut").textContent = byId("threshold").ariaValueText = slider.thresholds[state.step];
    for (const cell of all("[data-reads]")) cell.textContent = slider.steps[state.series][cell.dataset.reads][state.step];
    for (const chart of charts.filter(isCurve)) {
      chart.queue = chart.queue.then(() => chart.drawn?.view.signal("step", state.step).signal("series", state.series).runAsync());
    }
  }

  for (const control of all("#threshold, #series")) control.addEventListener("input", slide);

  drawAll(charts);
})();
