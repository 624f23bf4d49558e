// What other thresholds would keep. The run's own totals are exact, so the sample estimates only the change from them:
// the share of the run's pages that would go, and the pages that would be let in.

const Z_95 = 1.96;

const boundOf = (rule) => rule.low ?? rule.high;

// For each sampled page, whether it breaks the rule at this bound. A null bound turns the rule off.
function breaking(sample, rule, bound) {
  const labels = rule.only_if && sample.columns[rule.only_if[0]];
  return sample.columns[rule.column].map((value, page) => {
    if (bound === null || value === null || (labels && labels[page] !== rule.only_if[1])) return false;
    return rule.low === null ? value > bound : value < bound;
  });
}

// `faults` counts the rules that each page breaks. A page without text has one that no setting lifts.
// `tooShort` marks the pages that line dedup cut to below a minimum that is checked again.
function judge(sample, bounds) {
  const broken = sample.rules.map((rule, index) => breaking(sample, rule, bounds[index]));
  const faults = sample.pages.hopeless.map((hopeless, page) => hopeless + sum(broken.map((each) => each[page])));
  const again = sample.rules.flatMap((rule, index) =>
    rule.checked_again ? [breaking(sample, { ...rule, column: rule.checked_again }, bounds[index])] : []);
  return { broken, faults, tooShort: faults.map((_, page) => again.some((each) => each[page])) };
}

const weigh = (sample, test) => sum(sample.pages.weight.map((weight, page) => (test(page) ? weight : 0)));

// Pages that pass the filters, and pages and tokens left after deduplication, each as {value, error}.
function estimate(sample, before, after) {
  const { weight, cleaned_bytes: bytes, passed, tokens } = sample.pages;
  const { totals } = sample;
  // Deduplication never saw a newly admitted page, so it is taken to fare as the run's pages did.
  const survival = totals.pages / totals.passed;
  const passedBytes = sum(weight.map((each, page) => each * passed[page] * bytes[page]));
  const tokensPerByte = passedBytes ? sum(weight.map((each, page) => each * tokens[page])) / passedBytes : 0.22;
  const typicalWeight = sum(weight.map((each) => each * each)) / sum(weight);

  // `had` is what a page added to the run's total, `stays` whether it still would, and `gain` what a new page would add.
  function total(start, had, stays, gain, typical) {
    const over = (amount) => sum(weight.map((each, page) => each * amount(page, each)));
    const sampled = over(had), scale = sampled ? start / sampled : 0;
    const staying = sampled ? over((page) => had(page) * stays(page)) / sampled : 1;
    const value = start * staying + over(gain);
    const variance =
      over((page, each) => (each - 1) * ((scale * had(page) * (stays(page) - staying)) ** 2 + gain(page) ** 2)) +
      // Two more pages that the sample might have held, so that seeing few changes does not claim certainty.
      2 * after.edited * typicalWeight * (typicalWeight - 1) * typical ** 2;
    // Deduplication may take a new page, or promote a copy of one that goes.
    return { value, variance, unseen: over((page) => (gain(page) + had(page) * !stays(page)) ** 2) };
  }

  const passes = (page) => after.faults[page] === 0, survives = (page) => passes(page) && !after.tooShort[page];
  const admitted = (page) => passes(page) && before.faults[page] > 0;
  const chance = (page) => (admitted(page) ? survival : Number(survives(page) && before.tooShort[page]));
  const withError = ({ value, variance, unseen }, odds) => ({ value, error: Z_95 * Math.sqrt(variance + unseen * odds) });
  const oddsOfLoss = (1 - survival) / survival;
  return {
    passed: withError(total(totals.passed, (page) => before.faults[page] === 0, passes, admitted, 1), 0),
    pages: withError(total(totals.pages, (page) => tokens[page] > 0, survives, chance, survival), oddsOfLoss),
    tokens: withError(total(totals.tokens, (page) => tokens[page], survives,
      (page) => chance(page) * bytes[page] * tokensPerByte, totals.tokens / totals.passed), oddsOfLoss),
  };
}

// For each step, the pages that it would remove and that every other filter would keep.
function removedOnlyBy(sample, { broken, faults }) {
  const alone = {};
  for (const step of new Set(sample.rules.map((rule) => rule.step))) {
    const own = broken.filter((_, index) => sample.rules[index].step === step);
    alone[step] = weigh(sample, (page) => faults[page] > 0 && faults[page] === sum(own.map((each) => each[page])));
  }
  return alone;
}
