// A view is what a chart draws for one metric: its points and its parameters. These make one from a chart's recipe.

// The deepest shade of a heat map stands for at least this shortfall, or the overall figure if that is less,
// so that noise does not look like a fault.
const MIN_DEEPEST_SHORTFALL = 0.15;

const listRecipes = (kind) => pageData.charts.filter((chart) => chart.kind === kind && chart.recipe).map((chart) => chart.recipe);
const listExtents = (points) => points.flatMap((point) => [point.value, point.low, point.high]);

// The ends of an axis that shows the values with a margin, and stays within the metric's range.
function chooseDomain(values, metric) {
  const [lowerBound, upperBound] = [metric.range[0] ?? -Infinity, metric.range[1] ?? Infinity];
  let defined = values.filter((value) => value !== null);
  if (!defined.length) defined = [Math.max(lowerBound, -1), Math.min(upperBound, 1)];
  const [low, high] = [Math.min(...defined), Math.max(...defined)];
  // A rate as small as a false positive rate gets a shorter axis, or else it would look flat if it doubled.
  const minSpan = Math.min(MIN_AXIS_SPAN, Math.max(Math.abs(low), Math.abs(high)) || MIN_AXIS_SPAN);
  const margin = Math.max(AXIS_MARGIN * (high - low), (minSpan - (high - low)) / 2);
  return [Math.max(low - margin, lowerBound), Math.min(high + margin, upperBound)];
}

// A comparison that puts the weakest first, and the undefined last.
function compareWeakness(metric, getValue) {
  return (first, second) => {
    const [a, b] = [getValue(first), getValue(second)];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return metric.best === "low" ? b - a : a - b;
  };
}

// Over time

const hasHistory = (slice, metric) => slice in histories && hasMetric(histories[slice], metric);

// A point for every time on the axis. One with no rows has no value, and so breaks the line.
function makeLine(slice, series, metric, { isNamed }) {
  const { times, labels, provisionalFrom } = timeAxis;
  const points = times.map((time) => ({ time, series, value: null, low: null, high: null }));
  const columns = histories[slice] ?? { period: [] };
  for (const [index, position] of columns.period.entries()) {
    const figure = readFigure(columns, index, metric);
    const isProvisional = metric.needsLabel && provisionalFrom !== null && times[position] >= provisionalFrom;
    const label = `${labels[position]}${isNamed ? ` · ${sliceNames[slice]}` : ""}${isProvisional ? " (provisional)" : ""}`;
    const tooltip = `${label}: ${describeFigure(figure, metric)}`;
    Object.assign(points[position], figure, { uncertain: figure.uncertain || isProvisional, tooltip });
  }
  return points;
}

// `recipe.lines` are slices. With `recipe.beside`, that slice's line is drawn in grey, with no band.
function makeTrendView(recipe, pickedMetric) {
  if (recipe.except?.includes(pickedMetric.name) || !recipe.lines.length) return null;
  const metric = metrics.get(recipe.metric) ?? pickedMetric;
  const hasReference = recipe.beside !== undefined && !metric.dependsOnSize;
  const isNamed = hasReference || recipe.lines[0] !== ALL_ROWS;
  const own = recipe.lines.flatMap((slice, series) => makeLine(slice, series, metric, { isNamed }));
  const reference = hasReference ? makeLine(recipe.beside, OVERALL_SERIES, metric, { isNamed }) : [];
  const rows = [...reference.map((point) => ({ ...point, low: null, high: null })), ...own];
  // One tiny period's interval would flatten all the others.
  const certain = own.filter((point) => point.value !== null && !point.uncertain);
  const domain = chooseDomain([...listExtents(certain.length ? certain : own), ...rows.map((row) => row.value)], metric);
  const provisionalFrom = metric.needsLabel ? timeAxis.provisionalFrom : null;
  return { rows, title: metric.heading, parameters: { ...timeAxis.parameters, domain, provisionalFrom, limits: [], turnedAt: null } };
}

// Dot plots

// The largest and the weakest in turn, up to the limit, and then in order of weakness.
function chooseDots(recipe, metric) {
  const dots = recipe.slices.map((slice, index) => ({ slice, label: recipe.labels[index], ...readPooled(slice, metric) }));
  const largest = dots.toSorted((a, b) => b.rows - a.rows);
  const weakest = metric.best ? dots.toSorted(compareWeakness(metric, (dot) => getBestCase(dot, metric) ?? dot.value)) : largest;
  const kept = new Set([...new Set(largest.flatMap((dot, index) => [dot, weakest[index]]))].slice(0, recipe.limit));
  return dots.filter((dot) => kept.has(dot)).sort(compareWeakness(metric, (dot) => dot.value));
}

function makeDotView(recipe, metric) {
  const dots = chooseDots(recipe, metric);
  const reference = readReference(metric);
  // All keys share a scale, so that the same gap is equally long in each plot.
  const allDots = listRecipes("dots").flatMap((each) => chooseDots(each, metric));
  const domain = chooseDomain([reference, ...listExtents(allDots)], metric);
  const rows = dots.map((dot, row) => ({
    ...dot,
    row,
    text: dot.value === null ? `undefined: ${metric.whyUndefined}` : formatNumber(dot.value),
    tooltip: `${dot.label}: ${describeFigure(dot, metric)}`,
  }));
  return { rows, parameters: { domain, reference, labels: dots.map((dot) => dot.label), labelWidth: recipe.labelWidth } };
}

// Heat maps

function makeHeatView(recipe, metric) {
  const reference = readReference(metric);
  const getShortfall = ({ value }) => {
    if (value === null || reference === null) return null;
    return metric.best === "high" ? reference - value : value - reference;
  };
  // All maps share their shades. Uncertain cells do not set them, since they hold the extremes.
  const allCells = listRecipes("heat").flatMap((each) => each.slices.map((slice) => readPooled(slice, metric)));
  const leastDeepest = Math.min(MIN_DEEPEST_SHORTFALL, Math.abs(reference) || MIN_DEEPEST_SHORTFALL);
  const deepest = Math.max(leastDeepest, ...allCells.filter((cell) => !cell.uncertain).map(getShortfall));
  const lastShade = HEAT_SHADES - 1;

  const rows = recipe.slices.map((slice, index) => {
    const figure = readPooled(slice, metric);
    const shortfall = getShortfall(figure);
    return {
      slice,
      row: recipe.rows[index],
      column: recipe.columns[index],
      shade: shortfall === null ? null : Math.min(Math.max(Math.round((shortfall / deepest) * lastShade), 0), lastShade),
      text: figure.value === null ? "n/a" : formatNumber(figure.value) + (figure.uncertain ? "?" : ""),
      uncertain: figure.uncertain || figure.value === null,
      tooltip: `${sliceNames[slice]}: ${describeFigure(figure, metric)}`,
    };
  });
  const { labels, columnLabels, labelWidth } = recipe;
  return { rows, parameters: { labels, columnLabels, labelWidth } };
}

const VIEW_MAKERS = { trend: makeTrendView, dots: makeDotView, heat: makeHeatView };

// A view that chart_data.py made, which keeps its points as a list for each field.
function unpackView({ columns, parameters }) {
  const fields = Object.keys(columns);
  const rows = (columns[fields[0]] ?? []).map((_, index) => Object.fromEntries(fields.map((field) => [field, columns[field][index]])));
  return { rows, parameters };
}
