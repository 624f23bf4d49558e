// One card for each rule, with its distribution and its slider, under a running estimate.

const BINS = 40, NOTCHES = 100, CHART_HEIGHT = 64, LARGEST = 1e15;

// Why the command would refuse this bound beside the others, or "" if it would not.
function objection(sample, bounds, index, value) {
  const rule = sample.rules[index], { ge, gt, le, lt } = rule.limits, isLow = rule.low !== null;
  const partner = sample.rules.findIndex((other) => other !== rule && other.step === rule.step
    && other.setting === rule.setting.replace(/^(min|max)/, isLow ? "max" : "min"));
  if (!(Math.abs(value) <= LARGEST)) return "It must be a number.";
  if (rule.whole_numbers && !Number.isInteger(value)) return "It must be a whole number.";
  if (value < ge || value <= gt) return `It must be ${value < ge ? `at least ${ge}` : `above ${gt}`}.`;
  if (value > le || value >= lt) return `It must be ${value > le ? `at most ${le}` : `below ${lt}`}.`;
  if (partner >= 0 && (isLow ? value > bounds[partner] : value < bounds[partner])) {
    return `It must be at ${isLow ? "most" : "least"} ${sample.rules[partner].setting}, which is ${bounds[partner]}.`;
  }
  return "";
}

// Positions run from 0 to 1. Counts with a long tail get a logarithmic axis.
function axisFor(rule, values) {
  const sorted = values.filter((value) => value !== null && Math.abs(value) < 1e300).sort((a, b) => a - b);
  const bound = boundOf(rule);
  const least = Math.min(sorted[0] ?? 0, bound), most = Math.max(sorted.at(-1) ?? 0, bound);
  const low = Math.min(least, 0), isShare = !rule.whole_numbers && low === 0 && most <= 1;
  let high = Math.max(sorted[Math.floor(sorted.length * 0.99)] ?? 0, bound + Math.abs(bound)) || 1;
  if (isShare) high = Math.min(1, Math.ceil(high * 10) / 10);
  high = Math.min(high, rule.limits.le ?? rule.limits.lt ?? high);
  const logarithmic = low === 0 && high > 100;
  const [forward, back] = logarithmic ? [Math.log1p, Math.expm1] : [(x) => x, (x) => x];
  const [start, span] = [forward(low), forward(high) - forward(low) || 1];
  const decimals = rule.whole_numbers ? 0 : Math.min(Math.max(2 - Math.ceil(Math.log10(high - low || 1)), 0), 20);
  return {
    position: (value) => Math.min(Math.max((forward(Math.max(value, low)) - start) / span, 0), 1),
    value(position) {
      const value = back(start + position * span);
      return Number((logarithmic ? Number(value.toPrecision(2)) : value).toFixed(decimals));
    },
    step: 10 ** -decimals,
  };
}

// Heights are square roots, so that a spike at zero leaves the tail visible.
function histogram(sample, rule, axis, broken, faults, bound) {
  const isBroken = new Set(broken), bins = Array.from({ length: BINS }, () => ({ kept: 0, alone: 0, others: 0 }));
  sample.columns[rule.column].forEach((value, page) => {
    if (value === null) return;
    const kind = faults[page] === 0 ? "kept" : faults[page] === 1 && isBroken.has(page) ? "alone" : "others";
    bins[Math.min(Math.floor(axis.position(value) * BINS), BINS - 1)][kind] += sample.pages.weight[page];
  });
  const totals = bins.map((bin) => sum(Object.values(bin))), tallest = Math.max(...totals);
  const columns = bins.map((bin, x) => {
    let y = CHART_HEIGHT;
    return Object.entries(bin).filter(([, pages]) => pages).map(([kind, pages]) => {
      const height = ((CHART_HEIGHT * pages) / totals[x]) * Math.sqrt(totals[x] / tallest);
      return svg("rect", { class: kind, x: x + 0.07, y: (y -= height), width: 0.86, height });
    });
  });
  const x = axis.position(bound) * BINS, [from, to] = rule.low === null ? [x, BINS] : [0, x];
  return [
    svg("rect", { class: "beyond", x: from, width: to - from, height: CHART_HEIGHT }),
    columns,
    svg("line", { class: "threshold", x1: x, x2: x, y2: CHART_HEIGHT }),
  ];
}

function overlapNote(sample, index, { broken, faults }) {
  const own = new Set(broken[index]);
  if (!own.size) return "No measured page fails it.";
  const alone = weigh(sample, broken[index].filter((page) => faults[page] === 1));
  const shared = broken.map((other, at) => (at === index ? 0 : weigh(sample, other.filter((page) => own.has(page)))));
  const most = Math.max(...shared);
  return [
    `About ${whole(weigh(sample, broken[index]))} fail it; `, el("b.alone", `${whole(alone)} fail nothing else`), ".",
    most > 0 && [` ${whole(most)} also fail `, el("code", sample.rules[shared.indexOf(most)].key), "."],
  ];
}

// A slider and a box for one bound. Neither passes on a value that the command would refuse.
function boundControls(sample, bounds, index, change) {
  const rule = sample.rules[index], axis = axisFor(rule, sample.columns[rule.column]);
  const refused = (value) => objection(sample, bounds, index, value);
  const notches = Array.from({ length: NOTCHES + 1 }, (_, notch) => axis.value(notch / NOTCHES));
  const chart = svg("svg", { viewBox: `0 0 ${BINS} ${CHART_HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true });
  const problem = el("p.problem", { id: `problem-${index}`, role: "alert" });
  const slider = el("input", { type: "range", max: NOTCHES, "aria-label": `${rule.key} slider`, oninput: slide, onkeydown: press });
  const typed = el("input", {
    type: "number", step: rule.whole_numbers ? 1 : "any", min: rule.limits.ge, max: rule.limits.le, "aria-describedby": problem.id,
    oninput: () => complain(refused(typed.valueAsNumber)) || change(typed.valueAsNumber),
    onblur: () => { typed.value = bounds[index]; complain(""); },
    onkeydown: (event) => ["ArrowUp", "ArrowDown"].includes(event.key) && press(event),
  });
  function complain(text) {
    typed.setAttribute("aria-invalid", Boolean(text));
    replace(problem, text);
    return text;
  }
  function move(value) {
    typed.value = value;
    slider.value = axis.position(value) * NOTCHES;
    complain("");
    change(value);
  }
  function slide() {
    const distance = (value) => Math.abs(axis.position(value) * NOTCHES - slider.value);
    const offered = [...notches.filter((value) => !refused(value)), bounds[index]];
    move(refused(notches[slider.value]) ? offered.toSorted((a, b) => distance(a) - distance(b))[0] : notches[slider.value]);
  }
  // Several notches may round to one value, and every press should change it.
  function press(event) {
    const steps = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1, PageUp: 10, PageDown: -10 }[event.key];
    if (!steps) return;
    event.preventDefault();
    const ahead = [...new Set(notches)].filter((value) => !refused(value) && (value - bounds[index]) * steps > 0);
    move((steps > 0 ? ahead : ahead.reverse()).slice(0, Math.abs(steps)).at(-1) ?? bounds[index]);
  }
  function draw(bound, verdicts) {
    if (document.activeElement !== typed) typed.value = bound;
    slider.value = axis.position(bound) * NOTCHES;
    slider.setAttribute("aria-valuetext", bound);
    replace(chart, histogram(sample, rule, axis, verdicts.broken[index], verdicts.faults, bound));
  }
  const ticks = el("div.ticks", [0, 0.5, 1].map((at) => el("span", brief(axis.value(at)))));
  return { control: typed, body: [problem, chart, slider, ticks], draw };
}

function flagControls(rule, change) {
  const box = el("input", { type: "checkbox", onchange: () => change(box.checked ? boundOf(rule) : null) });
  return { control: box, body: [], draw: (bound) => (box.checked = bound !== null) };
}

function ruleCard(sample, bounds, index, change) {
  const rule = sample.rules[index], note = el("p.overlap");
  const { control, body, draw } = rule.switch ? flagControls(rule, change) : boundControls(sample, bounds, index, change);
  const card = el("div.card.rule", { "data-key": rule.key },
    el("label", el("code", rule.key), control), el("p.about", rule.about), body, note);
  card.update = (verdicts) => {
    card.classList.toggle("edited", bounds[index] !== boundOf(rule));
    draw(bounds[index], verdicts);
    replace(note, overlapNote(sample, index, verdicts));
  };
  return card;
}

function figure(name, label, { value, error }, start, format) {
  const change = value - start;
  return el("div", { "data-estimate": name, "data-value": value, "data-error": error },
    el("strong", format(value), error > 0 && el("small", ` ± ${format(Math.ceil(error))}`)),
    el("span", label, Math.abs(change) >= 0.5 && el("b", ` ${change > 0 ? "+" : "−"}${percent(Math.abs(change), start)}`)));
}

// Edits live in the address, so they outlast a reload and can be sent as a link.
function saveBounds(sample, bounds) {
  const edits = sample.rules.flatMap((rule, index) => (bounds[index] === boundOf(rule) ? [] : [[rule.key, bounds[index] ?? "off"]]));
  const url = Object.assign(new URL(location), { search: new URLSearchParams(edits) });
  if (url.href !== location.href) history.replaceState(null, "", url);
}

function savedBounds(sample) {
  const saved = new URLSearchParams(location.search), own = sample.rules.map(boundOf);
  const bounds = sample.rules.map((rule, index) =>
    (!saved.get(rule.key) ? own[index] : rule.switch ? null : Number(saved.get(rule.key))));
  return bounds.some((bound, index) => bound !== own[index] && bound !== null && objection(sample, bounds, index, bound)) ? own : bounds;
}

// Some rules can be lifted only by turning their step off, and that lifts its other rules too.
function isOverruled(sample, bounds, rule) {
  const turnsOff = (other, index) => other.step === rule.step && bounds[index] === null && other.switch.endsWith(".enabled=false");
  return (sample.rules.find(turnsOff) ?? rule) !== rule;
}

function readout(data, bounds, reset) {
  const sample = data.what_if, { totals } = sample, isSelected = Boolean(data.selection?.copies);
  const edits = () => sample.rules.flatMap((rule, index) => (bounds[index] === boundOf(rule) || isOverruled(sample, bounds, rule)
    ? [] : rule.switch?.split(" ") ?? [`${rule.key}=${bounds[index]}`]));
  const figures = el("div.figures", { "aria-live": "polite" }), text = el("code.command", { tabindex: 0 });
  const idle = el("p.muted", { tabindex: -1 }, "These are the run's own counts.");
  const empty = el("p.problem", "No measured page would be left, and a run that leaves none fails.");
  const actions = el("div.actions", text, copyButton("Copy command", () => text.textContent),
    el("button", { type: "button", onclick: () => { reset(); idle.focus(); } }, "Reset"));
  function update(result) {
    replace(figures,
      figure("passed", "pass the filters", result.passed, totals.passed, whole),
      figure("pages", isSelected ? "pages before selection" : "pages kept", result.pages, totals.pages, whole),
      !data.annotated && figure("tokens", isSelected ? "tokens before selection" : "tokens", result.tokens, totals.tokens, compact));
    [idle.hidden, actions.hidden, empty.hidden] = [edits().length > 0, edits().length === 0, result.passed.value >= 0.5];
    replace(text, rerunCommand(data, edits()));
    requestAnimationFrame(() => (text.scrollTop = text.scrollHeight)); // The options are at its end.
  }
  return Object.assign(el("div.card.readout", figures, idle, empty, actions), { update });
}

function thresholds(data, before) {
  const sample = data.what_if, bounds = savedBounds(sample);
  let pending = 0;
  const cards = sample.rules.map((_, index) => ruleCard(sample, bounds, index, (bound) => {
    bounds[index] = bound;
    pending ||= requestAnimationFrame(update);
  }));
  const counts = readout(data, bounds, () => { bounds.splice(0, bounds.length, ...before.bounds); update(); });

  function update() {
    pending = 0;
    const after = judge(sample, bounds.map((bound, index) => (isOverruled(sample, bounds, sample.rules[index]) ? null : bound)));
    counts.update(estimate(sample, after));
    cards.forEach((card) => card.update(after));
    saveBounds(sample, bounds);
  }
  update();

  // Models' scores come first, then the rules that remove most by themselves, and the others are folded.
  const rank = sample.rules.map((rule, index) => rule.column.endsWith("_score") ? Infinity
    : weigh(sample, before.broken[index]) / 1000 + weigh(sample, before.broken[index].filter((page) => before.faults[page] === 1)));
  const sliders = cards.map((_, index) => index).filter((index) => !sample.rules[index].switch);
  const shown = sliders.sort((a, b) => rank[b] - rank[a] || 0).slice(0, 6);
  const rest = cards.filter((_, index) => !shown.includes(index));
  return [
    counts,
    legend(["kept", "passes every rule"], ["alone", "fails only this rule"], ["others", "fails another rule"]),
    el("div.grid", shown.map((index) => cards[index])),
    rest.length > 0 && el("details.more", { open: !shown.length || rest.some((card) => card.matches(".edited")) },
      el("summary", counted(rest.length, "more rule")),
      [false, true].map((flag) => el("div.grid", rest.filter((card) => !card.querySelector("svg") === flag)))),
  ];
}
