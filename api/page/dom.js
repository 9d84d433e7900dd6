// Builds elements. Strings become text nodes and nothing is parsed as markup, so text stays text.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replaces the children. Nested lists are flattened, and false or null is left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((c) => c !== false && c != null));
  return element;
}

/** An attribute whose value is a function is a listener for the event of that name. */
export const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);
export const hint = (...text) => html("p", { class: "hint" }, text);
export const swatch = (kind) => html("span", { class: `swatch ${kind}`, "aria-hidden": "true" });
export const folding = (summary, ...content) =>
  html("details", {}, html("summary", {}, summary), content);

/** A long name that may wrap after a dot or an underscore. */
export const breakable = (name) => name.split(/(?<=[._])/).map((part) => [part, html("wbr")]);

export const legend = (entries) =>
  html("p", { class: "legend" }, entries.map(([kind, text]) => html("span", {}, swatch(kind), text)));

/** A table that scrolls on its own. A heading that starts with ">" marks a column of numbers. */
export function table(label, headings, rows) {
  const align = (column) => (headings[column].startsWith(">") ? "number" : null);
  const head = headings.map((text, i) =>
    html("th", { scope: "col", class: align(i) }, text.replace(/^>/, "")));
  const body = rows.map((row) => html("tr", {}, row.map((c, i) => html("td", { class: align(i) }, c))));
  return html("div", { class: "scrolls", role: "group", "aria-label": label, tabindex: 0 },
    html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body)));
}
