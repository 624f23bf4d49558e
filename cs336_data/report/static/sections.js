// The page, top to bottom.

const MOST_REASONS = 3, CPU = "CPU\u00a0s";

function section(id, title, lead, ...body) {
  document.querySelector("nav").append(el("a", { href: `#${id}` }, title));
  return el("section", { id }, el("h2", title), lead && el("p.lead", lead), body);
}

const stepLink = (name) => el("a", { href: "#pages", "data-tab": name }, name);

function header(data) {
  const tile = (value, label) => el("div.card", el("strong", value), el("span", label));
  const worst = data.funnel.toSorted((a, b) => b.removed - a.removed)[0];
  const kept = data.domains.find((group) => !group.step), site = kept?.top.find((entry) => entry.domain);
  const damage = [`${counted(data.damaged_inputs, "input")} had damage:`, el("ul", data.damaged.map((each) => el("li", each)))];
  const repeats = data.tokens > data.distinct_tokens && `, counting copies; ${compact(data.distinct_tokens)} without them`;
  return el("header",
    el("p.muted", "cs336-data report"), el("h1", data.name),
    data.annotated && el("p.warning", "This run only annotated: train.bin holds every page as it was read. The report shows what the steps would have done."),
    el("div.tiles",
      tile(whole(data.documents_in), `pages read: ${bytesOf(data.bytes_in)} from ${counted(data.inputs, "file")}`),
      tile(whole(data.documents_out), `pages ${data.annotated ? "would be " : ""}kept, ${percent(data.documents_out, data.documents_in)}`),
      tile(compact(data.tokens), ["tokens in train.bin", repeats]),
      tile(`${brief(sum(data.stages.map((stage) => stage.cpu_seconds)))} s`, "of CPU time in its stages")),
    el("p.lead",
      worst.removed > 0 && [stepLink(worst.name), ` removed most: ${percent(worst.share_of_discards)} of all discards. `],
      site && ["The largest site is ", el("b", address(site.domain)), `, with ${percent(site.tokens, kept.tokens)} of the tokens.`]),
    data.generated && el("p.lead", `A model generated ${counted(data.generated.read, "page")} of those read. `,
      `${whole(data.generated.kept)} of them were kept, and make ${percent(data.generated.tokens, kept?.tokens)} of the tokens.`),
    data.warnings.map((warning) => el("p.warning", `Warning: ${warning}`)),
    data.damaged_inputs > 0 && el("div.warning", damage));
}

function funnelRow(data, step, alone) {
  const reasons = Object.entries(step.reasons).map(([reason, pages]) =>
    el("li", el("b", whole(pages)), el("span", `${step.sentences[reason]} (`, el("code", reason), ")")));
  return el("li.step", { "data-step": step.name },
    el("div", el("h3", step.removed ? stepLink(step.name) : step.name), el("p.muted", step.about)),
    el("div", bar(["kept", step.kept / data.documents_in], ["alone", step.removed / data.documents_in]),
      reasons.length > 0 && el("ul.reasons", reasons.slice(0, MOST_REASONS)),
      reasons.length > MOST_REASONS && el("details.muted", el("summary", counted(reasons.length - MOST_REASONS, "more reason")),
        el("ul.reasons", reasons.slice(MOST_REASONS))),
      step.cut_bytes > 0 && el("p.muted", `It cut ${bytesOf(step.cut_bytes)} from pages that stayed.`),
      step.spared > 0 && el("p.muted", `What suits only English stood aside for ${counted(step.spared, "page")}.`)),
    el("p.counts", el("b.removed", `${whole(step.removed)} removed`), el("span", `${percent(step.share_of_discards)} of discards`),
      step.removed > 0 && step.name in alone && el("span.only", `≈ ${whole(alone[step.name])} by it alone`), el("span", `${whole(step.kept)} left`)));
}

function funnel(data, alone) {
  const isIdle = (step) => !step.removed && step.cut_bytes <= 0, idle = data.funnel.filter(isIdle).map((step) => step.name);
  return section("funnel", "Funnel",
    `${counted(data.documents_in, "page")} went in. Each counts against the first step that removed it. Choose a step to read its pages.`,
    el("ol.card.funnel", data.funnel.filter((step) => !isIdle(step)).map((step) => funnelRow(data, step, alone))),
    el("p.muted", Object.keys(alone).length > 0 && "“By it alone” estimates the pages that every other filter would keep. ",
      idle.length > 0 && `Removed nothing: ${idle.join(", ")}. `, "For one page: ", ownCommand(data, "why", "URL")));
}

function ranking(heading, unit, entries, total, kind) {
  const most = Math.max(...entries.map(([, value]) => value));
  return el("div.card.ranking", table([heading, "", `>${unit}`, ">Share"],
    entries.map(([name, value]) => [name, bar([kind, value / most]), unit === CPU ? value.toFixed(2) : whole(value), percent(value, total)])));
}

function languages({ languages: { read, kept } }) {
  const names = new Intl.DisplayNames("en", { type: "language" });
  const name = (code) => (code === "und" ? "Unknown" : /^[a-z]{2,3}$/.test(code) ? names.of(code) : code);
  const list = (heading, counts, kind) => counts.length > 0 && ranking(heading, "Pages",
    counts.slice(0, 10).map((each) => [name(each.language), each.pages]), sum(counts.map((each) => each.pages)), kind);
  return read.length + kept.length > 0 && section("languages", "Languages",
    "By the model's label, or by the crawl's header where the model had no text to judge.",
    el("div.grid.pair", list("Read (estimated)", read, "others"), list("Kept", kept, "kept")));
}

function domains(data) {
  const list = ({ step, domains: count, tokens, top }) => {
    const total = step ? data.funnel.find(({ name }) => name === step).removed : tokens;
    const entries = top.map((entry) => [address(entry.domain), step ? entry.pages : entry.tokens]);
    return ranking(`Of ${counted(count, "domain")}`, step ? "Pages" : "Tokens", entries, total, step ? "alone" : "kept");
  };
  return section("domains", "Domains", "The sites that gave most tokens, and those that lost most pages to each step.",
    tabs(data.domains.map((group) => [group.step ?? "Kept", () => list(group)])));
}

function cluster(data, { id, removed, least_similarity: least, members }) {
  const page = data.pages[id];
  const likeness = (each) => (each.similarity === 1 ? "same text" : each.similarity ? `${percent(each.similarity)} similar` : "same URL");
  const fate = !page ? "An earlier run has the page" : page.step ? `${page.step} then removed this one too` : "This page stayed";
  const body = () => el("div.grid.pair", page && pageCard(data, page.step ? page : asKept(page)),
    el("div", folded(page ?? {}, () => table(["Removed for it", "By?", ">Likeness"], members.map((each) => [address(each.url), each.step, likeness(each)]))),
      removed > members.length && el("p.muted", `And ${whole(removed - members.length)} more.`)));
  const node = el("details.cluster", el("summary",
    page?.harmful ? "A page that may be offensive or explicit" : page ? address(page.url) : "A page of an earlier run",
    el("small.muted", `${counted(removed, "duplicate")}${least && least < 1 ? `, at least ${percent(least)} similar` : ""}. ${fate}.`)));
  node.addEventListener("toggle", () => node.append(body()), { once: true });
  return node;
}

function duplicates(data) {
  return data.clusters.length > 0 && section("duplicates", "Duplicates",
    "The largest clusters whose page stayed. Open one to read it.",
    el("div.card", data.clusters.map((each) => cluster(data, each))));
}

function time(data) {
  const label = (stage) => [stage.name, el("small.muted",
    `${brief(stage.busy_seconds ?? stage.seconds)} s on the clock, ${counted(stage.tasks, "task")}`, stage.reused > 0 && ` (${whole(stage.reused)} reused)`)];
  const entries = data.stages.map((stage) => [label(stage), stage.cpu_seconds]);
  const pins = Object.entries(data.models).map(([setting, pin]) => [setting, el("code", pin.replace(/(sha256:.{12}).*/, "$1"))]);
  return section("time", "Time", null,
    el("div.grid.pair",
      ranking("Stage", CPU, entries, sum(entries.map(([, seconds]) => seconds)), "others"),
      el("div.card", table(["Made with", ""], [...pins, ...Object.entries(data.versions)]))));
}

// A browser thinks that what lies under a sticky bar is in view.
function uncover({ target }) {
  const bars = [document.querySelector("nav"), target.closest("section")?.querySelector(".readout")].filter(Boolean);
  if (!target.matches(":focus-visible") || bars.some((each) => each.contains(target))) return;
  const top = (target.closest(".rule") ?? target).getBoundingClientRect().top;
  const edge = Math.max(...bars.map((each) => parseFloat(getComputedStyle(each).top) + each.offsetHeight)) + 8;
  if (top < edge) scrollBy(0, top - edge);
}

function draw(data) {
  const sample = data.what_if, pages = examples(data), main = document.querySelector("main");
  const before = sample && judge(sample, sample.rules.map(boundOf));
  document.title = `${data.name} · cs336-data report`;
  main.addEventListener("click", ({ target }) => target.dataset.tab && pages.show(target.dataset.tab));
  main.addEventListener("focusin", (event) => requestAnimationFrame(() => uncover(event)));
  replace(main,
    header(data),
    funnel(data, sample ? removedOnlyBy(sample, before) : {}),
    sample && section("thresholds", "Thresholds",
      "Move a slider to see what another threshold would keep. A count without ± is exact. The ± covers the pages " +
      "that were not measured and what deduplication would do differently, and at least 9 reruns in 10 should fall within it.",
      thresholds(data, before)),
    section("pages", "Pages",
      "Drawn at random. Pages that only one filter objects to, the likeliest mistakes, come first.", pages),
    languages(data), domains(data), duplicates(data), selection(data), time(data));
}

const stored = (id) => JSON.parse(document.getElementById(id).textContent);
draw({ ...stored("data"), what_if: stored("sliders") });
