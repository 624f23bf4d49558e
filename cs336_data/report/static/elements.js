// Building blocks. A string always becomes a text node, so nothing from a crawl can become markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return replace(node, children);
}

function replace(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

// el("p.note", {title: "..."}, "text", child). The attributes are optional.
function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, rest);
}

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const sum = (values) => values.reduce((total, value) => total + value, 0);
const whole = (value) => Math.round(value).toLocaleString("en-US");
const compact = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const brief = (value) => (Math.abs(value) >= 10000 ? compact(value) : String(Number(value.toPrecision(3))));
const percent = (part, total = 1) => `${((100 * part) / (total || 1)).toFixed(1)}%`;
const counted = (count, noun) => `${whole(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;
const quote = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const flags = (assignments) => assignments.map((each) => `--set ${quote(each)}`).join(" ");
const command = (text) => el("code.command", text);
const bytesOf = (count) => compact(count).replace("B", "G").replace(/[KMGT]?$/, " $&B");
const listed = (items) => new Intl.ListFormat("en-GB").format(items);
const address = (url) => el("bdi.url", url.replaceAll("|||", "") || "(no URL)");

// The file holds no path of the machine that wrote it, but opened from its run folder it knows where it is.
function runFolder(name) {
  const isInPlace = location.protocol === "file:" && decodeURIComponent(location.pathname).endsWith(`/${name}/report.html`);
  return isInPlace ? decodeURIComponent(location.pathname).slice(0, -"/report.html".length).replace(/^\/(?=\w:)/, "") : `./${name}`;
}

// The same inputs and recipe into a new folder, with some settings changed.
function rerunCommand({ name, annotated }, assignments) {
  const run = runFolder(name);
  return `cs336-data run ${quote(`${run}/summary.json`)} --recipe ${quote(`${run}/recipe.toml`)} --out ${quote(`${run}-rerun`)} `
    + flags(annotated ? ["annotate=false", ...assignments] : assignments);
}

// `text` is a function, so that the button can outlast a change of the command.
function copyButton(label, text) {
  const status = el("span.status", { role: "status" });
  async function copy() {
    try {
      await navigator.clipboard.writeText(text());
      replace(status, "Copied");
      setTimeout(() => replace(status), 3000);
    } catch { // A page that is served without TLS has no clipboard.
      replace(status, command(text()));
      getSelection().selectAllChildren(status);
    }
  }
  return [el("button", { type: "button", onclick: copy }, label), status];
}

// Parts are [class, share of the width].
const bar = (...parts) =>
  el("span.bar", parts.map(([kind, share]) => share > 0 && el(`span.${kind}`, { style: `width:${100 * share}%` })));

// A heading that starts with ">" is over numbers, and one that ends with "?" is hidden on a phone.
function table(headings, rows) {
  const classes = headings.map((name) => (name.startsWith(">") ? ".number" : "") + (name.endsWith("?") ? ".wide" : ""));
  const cells = (tag, row) => el("tr", row.map((cell, column) => el((cell === "" ? "td" : tag) + classes[column], cell)));
  return el(
    "table",
    el("thead", cells("th", headings.map((name) => name.replace(/^>|\?$/g, "")))),
    el("tbody", rows.map((row) => cells("td", row))),
  );
}

// Choices are [label, function that draws the panel]. The result's `show` picks one by label.
function tabs(choices) {
  const panel = el("div.panel");
  const buttons = choices.map(([label]) => el("button", { type: "button", onclick: () => show(label) }, label));
  function show(wanted) {
    choices.forEach(([label, draw], index) => {
      buttons[index].setAttribute("aria-pressed", label === wanted);
      if (label === wanted) replace(panel, draw());
    });
  }
  show(choices[0][0]);
  return Object.assign(el("div", el("div.tabs", buttons), panel), { show });
}

const legend = (...entries) => el("p.legend", entries.map(([kind, label]) => el("span", el(`i.${kind}`), label)));
