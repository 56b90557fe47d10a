// The figures of any slice, for any metric: computed from its cells by the metric's steps, or else looked up.

const byId = (id) => document.getElementById(id);
const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];

const pageData = JSON.parse(byId("data").textContent);
const { FIXED_VIEW, OVERALL_SERIES, HEAT_SHADES, MIN_AXIS_SPAN, AXIS_MARGIN, FEW_ROWS, WIDE_INTERVAL } = pageData.constants;
const { names: sliceNames, pooled, histories, time: timeAxis } = pageData.slices;
const metrics = new Map(Object.entries(pageData.slices.metrics).map(([name, metric]) => [name, { name, ...metric }]));
// The number of the slice that holds all rows.
const ALL_ROWS = 0;

// The operations of formula_steps.py. As in SQL, null stands for undefined, and most pass it on.

const passingNull = (compute) => (...operands) => (operands.includes(null) ? null : compute(...operands));
const skippingNull = (choose) => (...operands) => {
  const defined = operands.filter((operand) => operand !== null);
  return defined.length ? choose(...defined) : null;
};

const OPERATIONS = {
  add: passingNull((a, b) => a + b),
  subtract: passingNull((a, b) => a - b),
  multiply: passingNull((a, b) => a * b),
  divide: passingNull((a, b) => (b === 0 ? null : a / b)),
  negate: passingNull((a) => -a),
  squared: passingNull((a) => a * a),
  sqrt: passingNull(Math.sqrt),
  abs: passingNull(Math.abs),
  ln: passingNull(Math.log),
  exp: passingNull(Math.exp),
  pow: passingNull(Math.pow),
  eq: passingNull((a, b) => a === b),
  ne: passingNull((a, b) => a !== b),
  lt: passingNull((a, b) => a < b),
  le: passingNull((a, b) => a <= b),
  gt: passingNull((a, b) => a > b),
  ge: passingNull((a, b) => a >= b),
  is_null: (a) => a === null,
  is_not_null: (a) => a !== null,
  not: passingNull((a) => !a),
  and: (a, b) => (a === false || b === false ? false : a && b),
  or: (a, b) => (a === true || b === true ? true : a === null ? null : b),
  least: skippingNull(Math.min),
  greatest: skippingNull(Math.max),
  coalesce: skippingNull((first) => first),
  // Conditions and values in turn, and last the default.
  case: (...operands) => {
    for (let index = 0; index + 1 < operands.length; index += 2) if (operands[index]) return operands[index + 1];
    return operands.at(-1);
  },
};

function runFormula({ steps, results }, readCell) {
  const values = [];
  for (const [operation, ...operands] of steps) {
    if (operation === "cell") values.push(readCell(operands[0]));
    else if (operation === "number") values.push(operands[0]);
    else values.push(OPERATIONS[operation](...operands.map((step) => values[step])));
  }
  return results.map((step) => (Number.isFinite(values[step]) ? values[step] : null));
}

const hasMetric = (columns, metric) => Boolean(metric.formula) || metric.name in columns;

// A metric in one row of some columns, with its interval and the number of rows behind it.
function readFigure(columns, index, metric) {
  const read = (name) => columns[name]?.[index] ?? null;
  const [value, low, high] = metric.formula
    ? runFormula(metric.formula, read)
    : ["", "_low", "_high"].map((end) => read(metric.name + end));
  const rows = metric.sizeColumns.reduce((sum, name) => sum + read(name), 0);
  const scale = metric.range.includes(null) ? 2 * Math.abs(value) : metric.range[1] - metric.range[0];
  const isWide = low !== null && high !== null && high - low > WIDE_INTERVAL * scale;
  return { value, low, high, rows, uncertain: value !== null && (rows < FEW_ROWS || isWide) };
}

const readPooled = (slice, metric) => readFigure(pooled, slice, metric);

// The figure that slices are held against. A total has none, since a slice's is only a part of it.
const readReference = (metric) => (metric.dependsOnSize ? null : readPooled(ALL_ROWS, metric).value);

// The better end of a figure's interval. Ranked by it, a small slice is not weakest by bad luck.
const getBestCase = (figure, metric) => (metric.best === "low" ? figure.low : figure.high);

// Numbers are written as formatting.py writes them.

// Python rounds a tie to the even digit, and JavaScript away from zero. Only a multiple of a power of two is a tie.
function toFixed(value, decimals) {
  const scaled = Math.abs(value) * 10 ** decimals;
  const isTie = Number.isInteger(value * 2 ** (decimals + 1)) && scaled % 1 === 0.5;
  const roundsDown = isTie && Math.floor(scaled) % 2 === 0;
  return (roundsDown ? Math.trunc(value * 10 ** decimals) / 10 ** decimals : value).toFixed(decimals);
}

const withCommas = (digits) => digits.replace(/\B(?=(\d{3})+(?!\d))/g, ",");

function formatNumber(value, minDecimals = 3) {
  if (value === null) return "undefined";
  const size = Math.abs(value);
  const sign = value < 0 ? "−" : "";
  if (size >= 1000 || (size >= 10 && Number.isInteger(size))) return sign + withCommas(toFixed(size, 0));
  if (size > 0 && size < 0.01) minDecimals = Math.max(minDecimals, 4);
  for (let decimals = minDecimals; decimals <= Math.max(minDecimals, 6); decimals += 1) {
    const text = toFixed(size, decimals);
    if (size === 0 || size >= 1 || (Number(text) > 0 && Number(text) < 1)) return sign + text;
  }
  return sign + (size < 0.01 ? size.toExponential(1).replace(/-(\d+)$/, (_, digits) => `−${digits.padStart(2, "0")}`) : Number(size.toPrecision(9)));
}

function formatCount(value) {
  if (Number.isInteger(value)) return withCommas(String(value));
  return value >= 100 ? withCommas(toFixed(value, 1)) : String(Number(value.toPrecision(3)));
}

function formatInterval({ low, high }) {
  if (low === null || high === null) return "";
  const tellsApart = (decimals) => formatNumber(low, decimals) !== formatNumber(high, decimals);
  const decimals = [3, 4, 5, 6, 7, 8, 9, 10, 11].find(tellsApart) ?? 3;
  return `${formatNumber(low, decimals)} to ${formatNumber(high, decimals)}`;
}

function describeFigure(figure, metric) {
  if (figure.value === null) return `${metric.label} undefined (${metric.whyUndefined}), n = ${formatCount(figure.rows)}`;
  const interval = formatInterval(figure);
  return `${metric.label} ${formatNumber(figure.value)}${interval && ` (${interval})`}, n = ${formatCount(figure.rows)}`;
}
