// What other thresholds would keep. The run's own totals are exact, so only the change from them is estimated.
// The pages come in groups of one fate each, whose true sizes are known. Those that passed the filters come first.

const Z_95 = 1.96;
// The guesses about corpus steps are rough. This margin on them was set with benchmarks/slider_error.py.
const MARGIN = 1.5;

const boundOf = (rule) => rule.low ?? rule.high;
const breaks = (rule, bound, value) => value !== null && (rule.low === null ? value > bound : value < bound);
const isLooser = (rule, bound) => bound === null || (rule.low === null ? bound > rule.high : bound < rule.low);

// The pages that break a rule at this bound. A null bound turns the rule off.
function breaking(sample, rule, bound) {
  const values = sample.columns[rule.column], labels = rule.only_if && sample.columns[rule.only_if[0]], found = [];
  // A rounded value may lie on the bound that it just missed, so the run's own verdict counts where it holds.
  const holds = !isLooser(rule, bound), index = sample.rules.indexOf(rule);
  for (let page = 0; bound !== null && page < values.length; page++) {
    const group = sample.groups[sample.pages.group[page]];
    if (group.passed && bound === boundOf(rule)) continue;
    const applies = !labels || labels[page] == rule.only_if[1];
    if ((holds && group.rule === index) || (applies && breaks(rule, bound, values[page]))) found.push(page);
  }
  return found;
}

// `broken` lists each rule's pages, and `faults` counts each page's rules. A page without text has one for good.
function judge(sample, bounds) {
  const broken = sample.rules.map((rule, index) => breaking(sample, rule, bounds[index]));
  const faults = sample.pages.group.map((group, page) =>
    Number(sample.groups[group].hopeless && !sample.groups[group].passed || sample.pages.cleaned_bytes[page] === 0));
  for (const pages of broken) for (const page of pages) faults[page]++;
  return { bounds, broken, faults };
}

const weigh = (sample, pages) => sum(pages.map((page) => sample.pages.weight[page]));

// The variance that comes from not having every page. `typical` is the change of a page that the sample may have missed.
function samplingVariance(sample, { bounds }, changes, typical) {
  const { group: groupOf, weight } = sample.pages;
  const isStricter = sample.rules.some((rule, index) => bounds[index] !== boundOf(rule) && !isLooser(rule, bounds[index]));
  const members = Map.groupBy(changes.keys(), (page) => groupOf[page]);
  return sum(sample.groups.map((group, index) => {
    const pages = members.get(index) ?? [], unseen = group.pages - pages.length;
    const mayChange = group.passed ? isStricter : group.rule !== null && isLooser(sample.rules[group.rule], bounds[group.rule]);
    if (!mayChange || !unseen) return 0;
    const mean = sum(pages.map((page) => weight[page] * changes[page])) / group.pages, each = group.pages / (pages.length + 1);
    return sum(pages.map((page) => weight[page] * (weight[page] - 1) * (changes[page] - mean) ** 2))
      + Math.min(1.5 * each * (unseen / (pages.length + 1)), (unseen / Z_95) ** 2) * typical ** 2;
  }));
}

// Corpus steps would see other pages in a rerun. For each page: its chance to be left after them, and the tokens that
// it would have. `doubt` is how far such chances may be off, all in one direction.
function outlook(sample, { bounds, faults }) {
  const { weight, tokens, cleaned_bytes: bytes, cut_bytes: cut, site, original } = sample.pages, { totals } = sample;
  const all = [...weight.keys()], groupOf = (page) => sample.groups[sample.pages.group[page]];
  const pool = all.filter((page) => groupOf(page).passed), passes = (page) => faults[page] === 0;
  const measured = pool.filter((page) => tokens[page] && bytes[page]);
  const total = (pages, amount) => sum(pages.map((page) => weight[page] * amount(page)));
  const perByte = total(measured, (page) => tokens[page]) / total(measured, (page) => bytes[page]) || 0.22;
  const survival = totals.pages / totals.passed, typical = totals.tokens / totals.pages;
  const isContested = (page) => tokens[page] === null && original[page] === null && !groupOf(page).rechecked;

  // Pages mostly compete with those of their own site: for lines, and for a place under a cap.
  const sites = new Map([...Map.groupBy(pool, (page) => site[page])].map(([key, pages]) => {
    const gone = total(pages, (page) => !passes(page) && tokens[page] !== null);
    const waiting = total(pages, (page) => passes(page) && isContested(page));
    return [key, { gone: gone / Math.max(total(pages, (page) => tokens[page] !== null), 1), freed: Math.min(gone / waiting || 0, 1) }];
  }));
  const again = [...sample.rules.entries()].filter(([, rule]) => rule.checked_again), promoted = new Set();
  const goneOverall = 1 - total(pool, passes) / totals.passed;

  return all.map((page) => {
    if (!passes(page)) return { chance: 0, doubt: 0, size: 0, sizeDoubt: 0 };
    const size = tokens[page] ?? tokens[original[page]] ?? (bytes[page] ? bytes[page] * perByte : typical);
    const fate = (chance, doubt) => ({ chance, doubt, size, sizeDoubt: tokens[page] === null ? 0.25 * size : 0 });
    if (!groupOf(page).passed) return fate(survival, Math.max(1 - survival, 0.1));
    const near = sites.get(site[page]), linesBack = Math.max(near.gone, goneOverall / 4) / 2;
    if (original[page] !== null) {
      const takesOver = !passes(original[page]) && !promoted.has(original[page]) && promoted.add(original[page]);
      return takesOver ? fate(0.8, 0.2) : fate(0, 0);
    }
    // The run measured a cut page again only if it was free to drop it, which a rerun may be for more pages.
    const left = size / (size + cut[page] * perByte);
    const fails = (value) => again.some(([index, rule]) => breaks(rule, bounds[index], value(rule)));
    if (fails((rule) => sample.columns[rule.checked_again][page])) return fate(linesBack, linesBack);
    if (isContested(page)) return fate(near.freed / 2, near.freed / 2);
    if (tokens[page] === null) return fate(0.95, 0.05);
    const isAtRisk = fails((rule) => sample.columns[rule.checked_again][page] ?? sample.columns[rule.column][page] * left);
    const risk = isAtRisk ? linesBack / 2 : 0, back = cut[page] * perByte * linesBack;
    return { chance: 1 - risk, doubt: risk, size: size + back, sizeDoubt: back };
  }).map((fate, page) => ({ ...fate, contested: groupOf(page).passed && isContested(page) }));
}

// Pages that pass the filters, and the pages and tokens that are left to select from, each as {value, error}.
function estimate(sample, after) {
  const { weight, tokens, group } = sample.pages, { totals } = sample;
  if (sample.rules.every((rule, index) => after.bounds[index] === boundOf(rule))) {
    return Object.fromEntries(Object.entries(totals).map(([name, value]) => [name, { value, error: 0 }]));
  }
  const fates = outlook(sample, after), over = (amount) => sum(fates.map((fate, page) => weight[page] * amount(fate, page)));
  const passes = (page) => Number(after.faults[page] === 0), hadPassed = (page) => Number(sample.groups[group[page]].passed);

  function figure(start, had, has, typical, { variance, doubt, shift } = { variance: 0, doubt: 0, shift: 0 }) {
    const scale = start / over((_, page) => had(page)) || 1;
    const changes = fates.map((fate, page) => (hadPassed(page) ? scale : 1) * (has(fate, page) - had(page)));
    const spread = Z_95 * Math.sqrt(samplingVariance(sample, after, changes, typical) + variance);
    const value = Math.max(start + over((_, page) => changes[page]) + shift, 0);
    return { value, error: Math.hypot(spread, MARGIN * (doubt + Math.abs(shift))) };
  }

  // A step may remove a fixed share of what reaches it, and not fixed pages. The estimate lies between the two.
  const contested = over((fate) => fate.contested) / totals.passed;
  const shift = (over((fate, page) => fate.contested * passes(page)) - contested * over((_, page) => hadPassed(page) * passes(page))) / 2;
  const typical = totals.tokens / totals.pages, spreadOf = (fate) => fate.chance * (1 - fate.chance);
  const meanSize = over((fate) => fate.chance * fate.size) / over((fate) => fate.chance) || typical;
  return {
    passed: figure(totals.passed, hadPassed, (_, page) => passes(page), 1),
    pages: figure(totals.pages, (page) => Number(tokens[page] !== null), (fate) => fate.chance, 1,
      { variance: over(spreadOf), doubt: over((fate) => fate.doubt), shift }),
    tokens: figure(totals.tokens, (page) => tokens[page] ?? 0, (fate) => fate.chance * fate.size, typical, {
      variance: over((fate) => spreadOf(fate) * fate.size ** 2 + fate.chance * fate.sizeDoubt ** 2),
      doubt: over((fate) => fate.doubt * fate.size + fate.chance * fate.sizeDoubt),
      shift: shift * meanSize,
    }),
  };
}

// For each step, the pages that it removed and that every other filter would keep.
function removedOnlyBy(sample, { broken, faults }) {
  const alone = {};
  for (const step of new Set(sample.rules.map((rule) => rule.step))) {
    const own = Map.groupBy(broken.filter((_, index) => sample.rules[index].step === step).flat(), (page) => page);
    const isItsOwn = (page) => sample.rules[sample.groups[sample.pages.group[page]].rule]?.step === step;
    alone[step] = weigh(sample, [...own.keys()].filter((page) => isItsOwn(page) && own.get(page).length === faults[page]));
  }
  return alone;
}
