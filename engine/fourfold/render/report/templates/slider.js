// The threshold: a slider, and a box to type one in.

function setUpSlider({ thresholds, cells, stops, formulas }) {
  const [range, box, remark] = ["threshold", "threshold-value", "threshold-remark"].map(byId);
  const curveCharts = charts.filter((chart) => chart.kind === "roc" || chart.kind === "precision_recall");
  const findNearest = (values, wanted) =>
    values.reduce((best, value, index) => (Math.abs(value - wanted) < Math.abs(values[best] - wanted) ? index : best), 0);

  // The index of the known threshold that stands for a typed one, and whether it flags just the same rows.
  function findThreshold(wanted, own) {
    const above = thresholds.findIndex((threshold) => threshold >= wanted);
    const countFlagged = (index) => own.tp[index] + own.fp[index];
    if (above < 0) return { index: thresholds.length - 1, isExact: countFlagged(thresholds.length - 1) === 0 };
    const flagsAll = own.tn[above] + own.fn[above] === 0;
    const isExact = thresholds[above] === wanted || (above ? countFlagged(above - 1) === countFlagged(above) : flagsAll);
    return { index: isExact ? above : findNearest(thresholds, wanted), isExact };
  }

  let threshold = stops[range.valueAsNumber];

  function showThreshold() {
    const own = cells[byId("series")?.value ?? OVERALL_SERIES];
    const { index, isExact } = findThreshold(threshold, own);
    const readCell = (name) => own[name][index];
    state.cursor = Object.fromEntries(Object.entries(formulas).map(([name, formula]) => [name, runFormula(formula, readCell)[0]]));
    for (const element of findAll("[data-readout]")) {
      const name = element.dataset.readout;
      element.textContent = name in own ? formatCount(readCell(name)) : formatNumber(state.cursor[name]);
    }
    range.ariaValueText = String(threshold);
    remark.textContent = isExact ? "" : `Scores are binned here, so these are the figures at ${thresholds[index]}, the nearest exact threshold.`;
    for (const chart of curveCharts) {
      const { cursorX, cursorY } = locateCursor(chart);
      enqueue(chart, () => chart.embedded?.view.signal("cursorX", cursorX).signal("cursorY", cursorY).runAsync());
    }
  }

  range.addEventListener("input", () => {
    threshold = stops[range.valueAsNumber];
    box.value = threshold;
    showThreshold();
  });
  box.addEventListener("input", () => {
    const typed = Number(box.value.replace(",", ".").replace("−", "-"));
    box.ariaInvalid = !box.value.trim() || !Number.isFinite(typed);
    if (box.ariaInvalid === "true") {
      remark.textContent = `Type a number. These are the figures at ${thresholds[findThreshold(threshold, cells[OVERALL_SERIES]).index]}.`;
      return;
    }
    threshold = typed;
    range.value = findNearest(stops, typed);
    showThreshold();
  });
  byId("series")?.addEventListener("input", showThreshold);
  showThreshold();
}
