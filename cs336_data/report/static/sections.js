// The page, top to bottom.

function section(id, title, lead, ...body) {
  document.querySelector("nav").append(el("a", { href: `#${id}` }, title));
  return el("section", { id }, el("h2", title), lead && el("p.lead", lead), body);
}

function header(data, showPages) {
  const tile = (value, label) => el("div.card", el("strong", value), el("span", label));
  const worst = data.funnel.toSorted((a, b) => b.removed - a.removed)[0];
  const site = data.domains[0].top.find((entry) => entry.domain);
  const bytes = compact(data.bytes_in).replace("B", "G").replace(/[KMGT]?$/, " $&B");
  const damage = [`${counted(data.damaged_inputs, "input")} had damage:`, el("ul", data.damaged.map((each) => el("li", each)))];
  return el("header",
    el("p.muted", "cs336-data report"), el("h1", data.name),
    el("div.tiles",
      tile(whole(data.documents_in), `pages read: ${bytes} from ${counted(data.inputs, "file")}`),
      tile(whole(data.documents_out), `pages kept, ${percent(data.documents_out, data.documents_in)}`),
      tile(compact(data.tokens), data.tokens > data.distinct_tokens ? `tokens, ${compact(data.distinct_tokens)} distinct` : "tokens in train.bin"),
      tile(`${brief(sum(data.stages.map((stage) => stage.cpu_seconds)))} s`, "of CPU time in its stages")),
    el("p.lead",
      worst.removed > 0 && [showPages(worst.name), ` removed most: ${percent(worst.share_of_discards)} of all discards. `],
      site && ["The largest site is ", el("b", address(site.domain)), `, with ${percent(site.tokens, data.tokens)} of the tokens.`]),
    data.generated && el("p.lead", `A model generated ${counted(data.generated.read, "page")} of those read. `,
      `${whole(data.generated.kept)} of them were kept, and make ${percent(data.generated.tokens, data.tokens)} of the tokens.`),
    data.warnings.map((warning) => el("p.warning", `Warning: ${warning}`)),
    data.damaged_inputs > 0 && el("div.warning", damage));
}

function funnel(data, alone, showPages) {
  const reasons = (step) => Object.entries(step.reasons).map(([reason, pages]) => `${reason} ${whole(pages)}`);
  const rows = data.funnel.filter((step) => step.removed).map((step) => [
    showPages(step.name),
    [bar(["kept", step.kept / data.documents_in], ["alone", step.removed / data.documents_in]),
      el("small.reasons.wide", { title: reasons(step).join("\n") }, reasons(step).join(" · "))],
    whole(step.removed), percent(step.share_of_discards), step.name in alone ? `≈ ${whole(alone[step.name])}` : "", whole(step.kept),
  ]);
  const idle = data.funnel.filter((step) => !step.removed).map((step) => step.name);
  return section("funnel", "Funnel",
    "A page counts against the first step that removed it. Choose a step to read its pages.",
    el("div.card.funnel", table(["Step", "", ">Removed", ">Of discards", ">By it alone?", ">Left?"],
      [["read", bar(["kept", 1]), "", "", "", whole(data.documents_in)], ...rows])),
    el("p.muted", Object.keys(alone).length > 0 && el("span.wide", "“By it alone” estimates the pages that every other filter would keep. "),
      idle.length > 0 && `Removed nothing: ${idle.join(", ")}. `,
      data.lines_removed > 0 && `Line dedup also took out ${counted(data.lines_removed, "line")}. `,
      "For one page: ", command("cs336-data why RUN URL")));
}

function ranking(heading, unit, entries, total, kind) {
  const most = Math.max(...entries.map(([, value]) => value));
  return el("div.card.ranking", table([heading, "", `>${unit}`, ">Share"],
    entries.map(([name, value]) => [name, bar([kind, value / most]), unit === "CPU s" ? value.toFixed(2) : whole(value), percent(value, total)])));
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
  const list = ({ step, domains: count, top }) => {
    const total = step ? data.funnel.find(({ name }) => name === step).removed : data.tokens;
    const entries = top.map((entry) => [address(entry.domain), step ? entry.pages : entry.tokens]);
    return ranking(`Of ${counted(count, "domain")}`, step ? "Pages" : "Tokens", entries, total, step ? "alone" : "kept");
  };
  return section("domains", "Domains", "The sites that gave most tokens, and those that lost most pages to each step.",
    tabs(data.domains.map((group) => [group.step ?? "Kept", () => list(group)])));
}

function duplicates({ clusters }) {
  const kinds = (each) => [[each.same_url, "same URL"], [each.same_text, "same text"],
    [each.removed - each.same_url - each.same_text, `at least ${percent(each.least_similarity)} similar`]];
  return clusters.length > 0 && section("duplicates", "Duplicates", "The largest clusters, each by the page that stayed.",
    el("div.card", table(["Page", "Its copies?", ">Removed"], clusters.map((each) => [
      [each.url === null ? "A page of an earlier run" : address(each.url),
        each.member !== each.url && el("small.muted", "such as ", address(each.member))],
      kinds(each).filter(([count]) => count).map(([count, kind]) => el("small", `${whole(count)} ${kind}`)),
      whole(each.removed),
    ]))));
}

function scoreChart(scores) {
  const { edges, pool, selected, target } = scores, tallest = Math.max(...pool, ...selected, ...(target ?? []));
  const top = (share) => 100 - 100 * Math.sqrt(share / tallest);
  const columns = (kind, shares, inset) => shares.map((share, x) =>
    svg("rect", { class: kind, x: x + inset, width: 1 - 2 * inset, y: top(share), height: 100 - top(share) }));
  return el("div.card.scores",
    legend(["others", "pool"], ["kept", "train.bin"], ...(target ? [["alone", "target, held out"]] : [])),
    svg("svg", { viewBox: `0 0 ${pool.length} 100`, preserveAspectRatio: "none", "aria-hidden": true },
      columns("others", pool, 0.05), columns("kept", selected, 0.27),
      target && svg("polyline", { class: "alone", points: target.map((share, x) => `${x + 0.5},${top(share)}`).join(" ") })),
    el("div.ticks", el("span", brief(edges[0])), el("span", "score; heights are the square root of the share of tokens"), el("span", brief(edges.at(-1)))));
}

function selection({ selection: chosen }) {
  if (!chosen) return false;
  const { target, decontamination: quotes, scores, copies } = chosen;
  const losses = (chosen.target_filters ?? []).filter((each) => each.share);
  // Numbers of copies are grouped by powers of two: 0, 1, 2 to 3, 4 to 7.
  const groups = [...Map.groupBy(copies?.table ?? [], (row) => 32 - Math.clz32(row.copies)).values()].map((rows) => [
    [...new Set([rows[0].copies, rows.at(-1).copies])].join(" to "), sum(rows.map((row) => row.pages))]);
  return section("selection", "Selection",
    [target && `The filters would keep ${percent(target.kept_by_filters)} of the target's ${counted(target.documents, "document")}. `,
      quotes && `${counted(quotes.pages_removed, "page")} went for quoting protected text. `,
      copies?.most_views && `Drawing ${compact(copies.budget)} tokens, the trainer can expect to see a page ${brief(copies.most_views)} times at most.`,
    ].filter(Boolean).join(""),
    el("div.grid.pair",
      scores && scoreChart(scores),
      el("div.stack", groups.length > 0 && ranking("Copies in train.bin", "Pages", groups, sum(groups.map(([, pages]) => pages)), "kept"),
      losses.length > 0 && el("div.card", table(["Filter", "Mostly by", ">Would remove of the target"],
        losses.map((each) => [each.step, el("code", Object.keys(each.settings)[0] ?? ""), percent(each.share)]))))));
}

function time(data) {
  const label = (stage) => [stage.name, el("small.muted",
    `${brief(stage.seconds)} s on the clock, ${counted(stage.tasks, "task")}`, stage.reused > 0 && ` (${whole(stage.reused)} reused)`)];
  const entries = data.stages.map((stage) => [label(stage), stage.cpu_seconds]);
  const pins = Object.entries(data.models).map(([setting, pin]) => [setting, el("code", pin.replace(/(sha256:.{12}).*/, "$1"))]);
  return section("time", "Time", null,
    el("div.grid.pair",
      ranking("Stage", "CPU s", entries, sum(entries.map(([, seconds]) => seconds)), "others"),
      el("div.card", table(["Made with", ""], [...pins, ...Object.entries(data.versions)]))));
}

function draw(data) {
  const sample = data.what_if, pages = examples(data);
  const before = sample && judge(sample, sample.rules.map(boundOf));
  const showPages = (step) => el("a", { href: "#pages", onclick: () => pages.show(step) }, step);
  document.title = `${data.name} · cs336-data report`;
  replace(document.querySelector("main"),
    header(data, showPages),
    funnel(data, sample ? removedOnlyBy(sample, before) : {}, showPages),
    sample && section("thresholds", "Thresholds",
      `Every filter measured a sample of ${counted(sample.pages.weight.length, "page")}, so any mix of thresholds can be tried. ` +
      "± is the 95% sampling error. New pages are taken to survive deduplication as often as the others did.",
      thresholds(sample, before, Boolean(data.selection))),
    section("pages", "Pages",
      "Drawn at random, with contact details masked. Pages that only one filter objects to, the likeliest mistakes, come first.",
      pages),
    languages(data), domains(data), duplicates(data), selection(data), time(data));
}

draw(JSON.parse(document.getElementById("data").textContent));
