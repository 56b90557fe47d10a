// The page itself: its metric pickers, the panel that shows a chosen slice over time, and the first drawing.

const sliceTable = byId("slice-table") ? setUpSliceTable(byId("slice-table")) : undefined;
if (pageData.slider) setUpSlider(pageData.slider);

// A chosen slice over time

const panel = byId("history");
const historyChart = charts.find((chart) => panel?.contains(chart.element));
let chosenSlice;
let opener;

function describeHistory() {
  const canDraw = chosenSlice !== undefined && hasHistory(chosenSlice, state.metric);
  historyChart.recipe = { lines: canDraw ? [chosenSlice] : [], beside: ALL_ROWS };
  if (chosenSlice === undefined) return;
  for (const element of findAll(".slice-name", panel)) element.textContent = sliceNames[chosenSlice];
  byId("history-pooled").textContent = describeFigure(readPooled(chosenSlice, state.metric), state.metric);
  byId("history-legend").hidden = !canDraw || state.metric.dependsOnSize;
  byId("history-left-out").hidden = canDraw;
}

function showHistory(slice, source) {
  chosenSlice = slice;
  opener = source;
  panel.hidden = false;
  describeHistory();
  panel.focus({ preventScroll: true });
  drawCharts([historyChart]);
}

function closeHistory() {
  chosenSlice = undefined;
  panel.hidden = true;
  describeHistory();
  opener?.focus({ preventScroll: true });
}

if (panel) {
  document.addEventListener("choose-slice", (event) => showHistory(event.detail));
  document.addEventListener("click", (event) => {
    const source = event.target.closest("[data-slice]");
    if (!source || !getSelection().isCollapsed) return;
    event.preventDefault();
    if (metrics.has(source.dataset.about) && source.dataset.about !== state.metric.name) pickMetric(source.dataset.about);
    showHistory(Number(source.dataset.slice), source.querySelector("button") ?? source);
  });
  document.addEventListener("keydown", (event) => event.key === "Escape" && !panel.hidden && closeHistory());
  byId("close-history").addEventListener("click", closeHistory);
}

// The metric pickers

function showPickedMetric() {
  const { metric, comparedMetric } = state;
  for (const input of findAll(".picker input")) {
    input.checked = input.value === (input.closest(".named") ? comparedMetric : metric.name);
  }
  for (const select of findAll("select.metrics")) {
    select.value = metric.name;
    select.classList.toggle("picked", select.selectedIndex >= 0);
    if (select.selectedIndex < 0) select.value = "";
  }
  for (const element of findAll("[data-only-for]")) element.hidden = element.dataset.onlyFor !== comparedMetric;
  for (const element of findAll("[data-has-direction]")) element.hidden = element.dataset.hasDirection !== String(Boolean(metric.best));
}

function pickMetric(name) {
  state.metric = metrics.get(name);
  if (findAll(".picker.named input").some((input) => input.value === name)) state.comparedMetric = name;
  showPickedMetric();
  sliceTable?.chooseMetric(state.metric);
  if (panel) describeHistory();
  drawCharts(charts.filter((chart) => !chart.views[FIXED_VIEW] && !chart.recipe?.metric));
}

for (const control of findAll(".picker input, select.metrics")) {
  control.addEventListener("change", () => pickMetric(control.value));
}

showPickedMetric();
drawCharts(charts);
