// What other thresholds would keep. The run's own totals are exact, so the sample estimates only the change from them,
// and the error grows with the number of sampled pages whose fate changes.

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
function judge(sample, bounds) {
  const broken = sample.rules.map((rule, index) => breaking(sample, rule, bounds[index]));
  const faults = sample.pages.hopeless.map((hopeless, page) => hopeless + sum(broken.map((each) => each[page])));
  return { broken, faults };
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

  function total(start, ofLeaver, ofNewcomer, chance, typical) {
    let [value, variance, moved] = [start, 0, false];
    weight.forEach((each, page) => {
      const direction = (after.faults[page] === 0) - (before.faults[page] === 0);
      if (!direction) return;
      const amount = direction > 0 ? ofNewcomer(page) : ofLeaver(page);
      value += direction * each * amount;
      variance += each * (each - 1) * amount ** 2 + (direction > 0 ? (each * amount ** 2 * (1 - chance)) / chance : 0);
      moved = true;
    });
    // Two more pages that the sample might have held, so that seeing few changes does not claim certainty.
    if (moved || after.edited) variance += 2 * typicalWeight * (typicalWeight - 1) * typical ** 2;
    return { value: Math.max(value, 0), error: Z_95 * Math.sqrt(variance) };
  }

  return {
    passed: total(totals.passed, () => 1, () => 1, 1, 1),
    pages: total(totals.pages, (page) => tokens[page] > 0, () => survival, survival, survival),
    tokens: total(totals.tokens, (page) => tokens[page], (page) => bytes[page] * tokensPerByte, survival,
      totals.tokens / totals.passed),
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
