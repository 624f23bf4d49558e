// What the target is, and what selection did to resemble it.

function scoreChart(scores, scorers) {
  const { edges, pool, selected, target } = scores, tallest = Math.max(...pool, ...selected, ...(target ?? []));
  const top = (share) => 100 - 100 * Math.sqrt(share / tallest);
  const columns = (kind, shares, inset) => shares.map((share, x) =>
    svg("rect", { class: kind, x: x + inset, width: 1 - 2 * inset, y: top(share), height: 100 - top(share) }));
  return el("div.card.scores",
    el("h3", "Scores"),
    el("p.muted", "A page with a higher score gets more copies. Selection works if train.bin lies nearer the target than the pages did before."),
    scorers.map(({ name, about }) => el("p.muted", "The scorer ", el("code", name), about && `: ${about}`)),
    legend(["others", "before selection"], ["kept", "train.bin"], ...(target ? [["alone", "a part of the target that no scorer saw"]] : [])),
    svg("svg", { viewBox: `0 0 ${pool.length} 100`, preserveAspectRatio: "none", "aria-hidden": true },
      columns("others", pool, 0.05), columns("kept", selected, 0.27),
      target && svg("polyline", { class: "alone", points: target.map((share, x) => `${x + 0.5},${top(share)}`).join(" ") })),
    el("div.ticks", el("span", brief(edges[0])), el("span", "height: square root of the share of tokens"), el("span", brief(edges.at(-1)))));
}

function targetInWords({ target }) {
  const more = target.file_count - target.files.length, files = listed(more ? [...target.files, `${whole(more)} more`] : target.files);
  return `The target is the text that the corpus should resemble: ${counted(target.documents, "document")} `
    + `(${compact(target.tokens)} tokens) in ${files}. The filters would keep ${percent(target.kept_by_filters)} of them.`;
}

function copiesInWords({ table: rows, pool_tokens: before, written_tokens: after, budget, most_views: views }) {
  const pages = (test) => sum(rows.filter((row) => test(row.copies)).map((row) => row.pages));
  const several = pages((copies) => copies > 1);
  return `Selection had ${counted(pages(() => true), "page")} to choose from, with ${compact(before)} tokens. `
    + `It left out ${whole(pages((copies) => copies === 0))}, wrote ${whole(pages((copies) => copies === 1))} once, `
    + `and gave ${several ? `${whole(several)} several copies (up to ${rows.at(-1).copies})` : "none a second copy"}, `
    + `so train.bin has ${compact(after)} tokens. `
    + (views ? `Drawing ${compact(budget)} tokens, the trainer can expect to see a page ${brief(views)} times at most.` : "");
}

function copiesCard({ table: rows }) {
  // Numbers of copies are grouped by powers of two: 0, 1, 2 to 3, 4 to 7.
  const groups = [...Map.groupBy(rows, (row) => 32 - Math.clz32(row.copies)).values()].map((some) => [
    [...new Set([some[0].copies, some.at(-1).copies])].join(" to "), sum(some.map((row) => row.pages))]);
  return ranking("Copies in train.bin", "Pages", groups, sum(groups.map(([, pages]) => pages)), "kept");
}

function sharesCard(heading, rows, label = (name) => name) {
  const most = Math.max(...rows.flatMap((row) => [row.before, row.after]));
  return rows.length > 0 && el("div.card.ranking.shares", table([heading, "", ">Before", ">After"], rows.map(({ name, before, after }) =>
    [label(name), [bar(["others", before / most]), bar(["kept", after / most])], percent(before), percent(after)])));
}

function kindsCard(heading, kinds, by) {
  const rows = kinds.filter((kind) => kind.by === by);
  return rows.length > 1 && sharesCard(heading, rows);
}

function quotesCard({ step, pages_removed: pages, run_words: words, most_quoted: items }) {
  return el("div.card", el("h3", "What quoted the target"),
    el("p", pages
      ? [el("a", { href: "#pages", "data-tab": step }, counted(pages, "page")), " went for quoting the target or an excluded text: "]
      : "No page quoted the target or an excluded text. That would take ", `${words} words in a row, or all of a shorter item.`),
    items.length > 0 && table(["Quoted document", ">Its words", ">Pages"],
      items.map((item) => [address(`${item.file}, record ${item.record}`), whole(item.words), whole(item.pages)])));
}

function selection(data) {
  if (!data.selection) return false;
  const { target, decontamination: quotes, scores, copies, sites, kinds, most_copies: most } = data.selection;
  const losses = (data.selection.target_filters ?? []).filter((each) => each.share);
  return section("selection", "Selection", null,
    target && el("p", targetInWords(data.selection)), copies && el("p", copiesInWords(copies)),
    el("div.grid.pair",
      el("div.stack", scores && scoreChart(scores, data.selection.scorers), losses.length > 0 && el("div.card",
        table(["Filter", "Mostly by", ">Would remove of the target"],
          losses.map((each) => [each.step, el("code", Object.keys(each.settings)[0] ?? ""), percent(each.share)])))),
      el("div.stack", copies?.table.length > 0 && copiesCard(copies), quotes && quotesCard(quotes))),
    sites && [el("h3.part", "Who gained and lost"), el("p.muted", "Shares of all tokens, before selection and after it."),
      el("div.grid.pair",
        sharesCard("Sites that gained most", sites.gained, address), sharesCard("Sites that lost most", sites.lost, address),
        kindsCard("Kind of page, by its length", kinds, "length"),
        kindsCard("Kind of page, by words in its URL", kinds, "address"))],
    most.length > 0 && [el("h3.part", "The pages with most copies"),
      el("div.grid.pages", most.map((id) => pageCard(data, asKept(data.pages[id]))))]);
}
