// Drawing: a chart's view, joined to the specification of its kind.

// What the reader has chosen. A comparison has only the metrics that were named, so it keeps the last of those.
const state = {
  metric: metrics.get(pageData.leadMetric),
  comparedMetric: document.querySelector(".picker.named input:checked")?.value,
  cursor: {},
};

const charts = findAll(".chart").map((element) => ({
  ...pageData.charts[element.dataset.chart],
  element,
  queue: Promise.resolve(),
}));

function getView(chart) {
  if (chart.recipe) return VIEW_MAKERS[chart.kind](chart.recipe, state.metric);
  const view = chart.views[FIXED_VIEW] ?? chart.views[state.comparedMetric];
  return view && unpackView(view);
}

// The chart's size in pixels, and the parameters that depend on it.
function computeLayout(chart, view) {
  const MIN_CELL_WIDTH = 46;
  const spec = pageData.specs[chart.kind];
  const { labels = [], columnLabels = [], labelWidth = 0 } = view.parameters;
  const isHeatMap = chart.kind === "heat";
  const labelLimit = Math.min(labelWidth, chart.width * (isHeatMap ? 0.3 : 0.45));
  // A heat map's cells stay wide enough for their figures, and it scrolls where they do not fit.
  const width = Math.max(chart.width, labelLimit + MIN_CELL_WIDTH * columnLabels.length);
  const columnWidth = (width - labelLimit - 12) / (columnLabels.length || 1) - 4;
  const font = `12.5px ${spec.config.font}`;
  return {
    width,
    height: spec.height ?? labels.length * (isHeatMap ? 30 : 24),
    labelLimit,
    columnWidth,
    cellFontSize: columnWidth < 48 ? 10.5 : 12,
    labels: fitLabels(labels, labelLimit - 2, font),
    columnLabels: fitLabels(columnLabels, columnWidth - 2, font),
  };
}

// Where the slider's threshold is on a curve.
function locateCursor(chart) {
  const [x, y] = chart.kind === "roc" ? ["fpr", "recall"] : ["recall", "precision"];
  return { cursorX: state.cursor[x] ?? null, cursorY: state.cursor[y] ?? null };
}

async function drawChart(chart) {
  const view = getView(chart);
  const figure = chart.element.parentElement;
  figure.hidden = !view;
  chart.embedded?.finalize();
  chart.embedded = undefined;
  if (!view) return chart.element.replaceChildren();
  if (view.title) figure.querySelector("figcaption bdi").textContent = view.title;

  chart.width = chart.element.clientWidth;
  const { width, height, ...layout } = computeLayout(chart, view);
  const parameters = { ...view.parameters, ...layout, ...locateCursor(chart) };
  const design = pageData.specs[chart.kind];
  // Cloned, since Vega changes the objects that it is given.
  const spec = structuredClone({
    ...design,
    width,
    height,
    params: Object.entries(parameters).map(([name, value]) => ({ name, value })),
    datasets: { ...design.datasets, rows: view.rows },
  });
  const tooltip = { disableDefaultStyle: true, theme: "custom" };
  chart.embedded = await vegaEmbed(chart.element, spec, { actions: false, renderer: "svg", tooltip });
  chart.element.ariaLabel = figure.querySelector("figcaption").textContent;
  chart.element.classList.toggle("has-slices", Boolean(timeAxis) && view.rows.some((row) => "slice" in row));
  chart.embedded.view.addEventListener("click", (_, item) => {
    const slice = item?.datum?.slice;
    if (slice !== undefined) chart.element.dispatchEvent(new CustomEvent("choose-slice", { bubbles: true, detail: slice }));
  });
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
