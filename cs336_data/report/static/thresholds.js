// One card for each rule, with its distribution and its slider, under a running estimate.

const BINS = 40, NOTCHES = 1000, CHART_HEIGHT = 64;

// Positions run from 0 to 1. Counts with a long tail get a logarithmic axis.
function axisFor(rule, values) {
  const sorted = values.filter((value) => value !== null && Math.abs(value) < 1e300).sort((a, b) => a - b);
  const bound = boundOf(rule);
  const least = Math.min(sorted[0] ?? 0, bound), most = Math.max(sorted.at(-1) ?? 0, bound);
  const low = Math.min(least, 0), isShare = !rule.whole_numbers && low === 0 && most <= 1;
  let high = Math.max(sorted[Math.floor(sorted.length * 0.99)] ?? 0, bound + Math.abs(bound)) || 1;
  if (isShare) high = Math.min(1, Math.ceil(high * 10) / 10);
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
  const bins = Array.from({ length: BINS }, () => ({ kept: 0, alone: 0, others: 0 }));
  sample.columns[rule.column].forEach((value, page) => {
    if (value === null) return;
    const kind = faults[page] === 0 ? "kept" : faults[page] === 1 && broken[page] ? "alone" : "others";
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
  const own = broken[index], all = weigh(sample, (page) => own[page]);
  if (!all) return "No sampled page fails it.";
  const alone = weigh(sample, (page) => own[page] && faults[page] === 1);
  const shared = broken.map((other, at) => (at === index ? 0 : weigh(sample, (page) => own[page] && other[page])));
  const most = Math.max(...shared);
  return [
    `About ${whole(all)} fail it; `, el("b.alone", `${whole(alone)} fail nothing else`), ".",
    most > 0 && [` ${whole(most)} also fail `, el("code", sample.rules[shared.indexOf(most)].key), "."],
  ];
}

function ruleCard(sample, index, change) {
  const rule = sample.rules[index], note = el("p.overlap");
  const frame = (control, ...body) =>
    el("div.card.rule", { "data-key": rule.key },
      el("label", el("code", rule.key), control), el("p.about", rule.about), body, note);
  let card, draw;
  if (rule.switch) {
    const box = el("input", { type: "checkbox", onchange: () => change(box.checked ? boundOf(rule) : null) });
    card = frame(box);
    draw = (bound) => (box.checked = bound !== null);
  } else {
    const axis = axisFor(rule, sample.columns[rule.column]);
    const chart = svg("svg", { viewBox: `0 0 ${BINS} ${CHART_HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true });
    const slider = el("input", {
      type: "range", max: NOTCHES, "aria-label": rule.key, oninput: () => change(axis.value(slider.value / NOTCHES)),
    });
    const typed = el("input", {
      type: "number", step: axis.step,
      oninput: () => (rule.whole_numbers ? Number.isInteger : Number.isFinite)(typed.valueAsNumber) && change(typed.valueAsNumber),
    });
    card = frame(typed, chart, slider, el("div.ticks", [0, 0.5, 1].map((at) => el("span", brief(axis.value(at))))));
    draw = (bound, verdicts) => {
      if (typed.valueAsNumber !== bound) typed.value = bound;
      if (document.activeElement !== slider) slider.value = axis.position(bound) * NOTCHES;
      replace(chart, histogram(sample, rule, axis, verdicts.broken[index], verdicts.faults, bound));
    };
  }
  card.update = (bound, verdicts) => {
    card.classList.toggle("edited", bound !== boundOf(rule));
    draw(bound, verdicts);
    replace(note, overlapNote(sample, index, verdicts));
  };
  return card;
}

function figure(name, label, { value, error }, start, format) {
  const change = value - start;
  return el("div", { "data-estimate": name, "data-value": value, "data-error": error },
    el("strong", format(value), error > 0 && el("small", ` ± ${format(error)}`)),
    el("span", label, change !== 0 && el("b", ` ${change > 0 ? "+" : "−"}${percent(Math.abs(change), start)}`)));
}

function thresholds(sample, before, hasSelection) {
  const bounds = sample.rules.map(boundOf), readout = el("div.card.readout", { "aria-live": "polite" });
  let pending = 0;
  const cards = sample.rules.map((_, index) => ruleCard(sample, index, (bound) => {
    bounds[index] = bound;
    pending ||= requestAnimationFrame(update);
  }));

  function update() {
    pending = 0;
    const edits = sample.rules.flatMap((rule, index) =>
      bounds[index] === boundOf(rule) ? [] : [rule.switch ?? `${rule.key}=${bounds[index]}`]);
    const after = { ...judge(sample, bounds), edited: edits.length > 0 }, result = estimate(sample, before, after);
    const reset = () => { sample.rules.forEach((rule, index) => (bounds[index] = boundOf(rule))); update(); };
    replace(readout,
      figure("passed", "pass the filters", result.passed, sample.totals.passed, whole),
      figure("pages", hasSelection ? "pages to select from" : "pages kept", result.pages, sample.totals.pages, whole),
      figure("tokens", "tokens", result.tokens, sample.totals.tokens, compact),
      el("p", after.edited
        ? [command(flags(edits)), el("button", { type: "button", onclick: reset }, "Reset")]
        : el("span.muted", "These are the run's own counts. Move a slider.")));
    cards.forEach((card, index) => card.update(bounds[index], after));
  }
  update();

  // Models' scores come first, then the rules that remove most by themselves, and the others are folded.
  const rank = sample.rules.map((rule, index) => rule.column.endsWith("_score") ? Infinity
    : weigh(sample, (page) => before.broken[index][page]) / 1000
      + weigh(sample, (page) => before.broken[index][page] && before.faults[page] === 1));
  const sliders = cards.map((_, index) => index).filter((index) => !sample.rules[index].switch);
  const shown = sliders.sort((a, b) => rank[b] - rank[a] || 0).slice(0, 6);
  const rest = cards.filter((_, index) => !shown.includes(index));
  return [
    readout,
    legend(["kept", "passes every rule"], ["alone", "fails only this rule"], ["others", "fails another rule"]),
    el("div.grid", shown.map((index) => cards[index])),
    rest.length > 0 && el("details.more", { open: !shown.length }, el("summary", counted(rest.length, "more rule")),
      [false, true].map((flag) => el("div.grid", rest.filter((card) => !card.querySelector("svg") === flag)))),
  ];
}
