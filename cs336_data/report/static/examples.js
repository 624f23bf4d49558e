// Random pages, with what cleaning did to them.

const MASK = /\|\|\|(EMAIL_ADDRESS|PHONE_NUMBER|IP_ADDRESS)\|\|\|/;

const withMasks = (text) =>
  text.split(MASK).map((part, index) => (index % 2 ? el("mark", part.toLowerCase().replace("_", " ")) : part));

function pageBody(page) {
  const lines = page.lines.map(([mark, text]) => el(`p.${mark}`, { dir: "auto" }, withMasks(text)));
  return [
    el("p", address(page.url)),
    lines.length
      ? el("div.text", { tabindex: 0 }, lines)
      : el("p.muted", "Its text is not in the sample: ", command(`cs336-data why RUN --id ${page.id} --show`)),
  ];
}

function pageCard(page) {
  const heading = page.step
    ? [el("span.chip.alone", page.step), ` ${page.cause}`]
    : [el("span.chip.kept", "kept"), ` ${counted(page.tokens, "token")}`, page.copies > 1 && `, ${page.copies} copies`];
  const folded = el("details.harmful", el("summary", "May be offensive or explicit. Show it"));
  folded.addEventListener("toggle", () => folded.append(el("div", pageBody(page))), { once: true });
  return el("article.card",
    el("h3", heading),
    page.harmful ? folded : pageBody(page),
    page.also_fails && el("p.muted",
      page.also_fails.length ? `Also fails ${page.also_fails.join(", ")}.` : el("b", "Every other filter would keep it.")),
    page.keep_with.length > 0 && el("p.muted", "Keep it with ", command(flags(page.keep_with))));
}

function examples(data) {
  const kept = data.examples.filter((page) => !page.step), changed = kept.filter((page) => page.changed);
  // The Kept tab reads as train.bin does; the Changed tab shows what was taken out.
  function asKept(page) {
    const end = page.lines.findIndex(([mark, text]) => mark === "skipped" && text.endsWith("goes on"));
    return { ...page, lines: page.lines.filter(([mark], at) => at === end || (mark === "kept" && (end < 0 || at < end))) };
  }
  const groups = [
    ["Kept", kept.map(asKept), "--kept"],
    ["Changed", changed.toReversed(), "--changed"],
    ...data.funnel.map(({ name }) => [name, data.examples.filter((page) => page.step === name), `--step ${name}`]),
  ];
  const isDoubtful = (page) => page.also_fails?.length === 0;
  return tabs(groups.filter(([, pages]) => pages.length).map(([label, pages, option]) => [label, () => [
    label !== "Kept" && legend(["cut", "cut by cleaning"], ["repeated", "repeated elsewhere"], ["masked", "masked"]),
    el(label === "Changed" ? "div.grid.pages.changes" : "div.grid.pages", pages.toSorted((a, b) => isDoubtful(b) - isDoubtful(a)).slice(0, 6).map(pageCard)),
    el("p.muted", "For more: ", command(`cs336-data look RUN ${option}`)),
  ]]));
}
