// The request's form. A state is a URLSearchParams whose names are the keys that errors name.

import { breakable, fill, hint, html } from "./dom.js";
import { bytes, typed } from "./format.js";

const GROUPS = ["attrs", "pin"];
const LIMITS = { max_cores: "The most blocks to launch", max_ub_bytes: "The most UB to use" };
export const OPTIONS = ["engine", "check", "label"];
const PLAIN = ["kernel", "soc", "shape", "dtype", "warm", "in_model", "against", ...Object.keys(LIMITS)];

/** Why a link cannot be followed, if it has a key that no field holds. */
export function strayKeys(state) {
  const known = [...PLAIN, ...OPTIONS];
  const stray = [...state.keys()].filter((key) =>
    !known.includes(key) && !GROUPS.some((group) => key.startsWith(`${group}.`)));
  return stray.length > 0 && `The link has an unknown key: ${stray.join(", ")}. ` +
    `Accepted: ${[...known, "attrs.NAME", "pin.NAME"].join(", ")}. Press Solve to go on without it.`;
}

export function stateOf(request) {
  const pairs = Object.entries(request).flatMap(([key, value]) => GROUPS.includes(key)
    ? Object.entries(value).map(([name, inner]) => [`${key}.${name}`, inner]) : [[key, value]]);
  return new URLSearchParams(pairs.map(([key, value]) => [key, typed(value)]));
}

const inGroup = (state, group) => [...state].filter(([key]) => key.startsWith(`${group}.`))
  .map(([key, text]) => [key.slice(group.length + 1), text]);

/** The server reads the text, so that the page takes whatever the command line does. */
export function requestOf(state) {
  return Object.fromEntries([
    ...PLAIN.filter((key) => state.has(key)).map((key) => [key, state.get(key)]),
    ...GROUPS.map((group) => [group, Object.fromEntries(inGroup(state, group))]),
  ]);
}

export const titleOf = ({ dtype, shape, soc }) => `${dtype} [${typed(shape)}] on ${soc}`;

/** On a narrow window it starts folded unless it holds a value, which keeps the answer near. */
function part(title, ...fields) {
  const body = html("div", { class: "fields" }, fields);
  const filled = [...body.querySelectorAll("[name]")].some((control) => control.value);
  const open = filled || !matchMedia("(max-width: 48rem)").matches;
  return html("details", { open }, html("summary", {}, title), body);
}

export class RequestForm {
  #fields = new Map();
  #pins = new Map();

  /** `solve(state)` runs on each change that the user makes. */
  constructor(element, kernels, socs, solve) {
    Object.assign(this, { element, kernels, socs, solve });
    element.addEventListener("submit", (event) => {
      event.preventDefault();
      solve(this.read());
    });
    element.addEventListener("change", ({ target }) => {
      if (target.name === "kernel") this.restart(this.start(target.value, this.read().get("soc")));
      if (target.name === "soc") this.show(this.read());
      solve(this.read());
    });
  }

  kernel(name) {
    return this.kernels.find((kernel) => kernel.name === name);
  }

  /** A kernel's first example, or else a guess at a request that it takes: on `chip`, if it can be. */
  start(name, chip) {
    const kernel = this.kernel(name);
    if (!kernel) return stateOf({ kernel: name });
    const chips = this.socs.filter(({ family }) => kernel.families.includes(family)).map((soc) => soc.name);
    const request = kernel.examples[0] ?? { kernel: name, soc: chips[0], shape: [1024, 1024], dtype: kernel.dtypes[0] };
    return stateOf(chips.includes(chip) ? { ...request, soc: chip } : request);
  }

  read() {
    return new URLSearchParams([...new FormData(this.element)].filter(([, text]) => text.trim()));
  }

  set(key, value) {
    this.#fields.get(key).control.value = value;
    this.solve(this.read());
  }

  /** Also forgets the second curve's choice, whose picker lies outside the form's element. */
  restart(state) {
    const name = state.get("against");
    const known = Object.hasOwn(this.kernel(state.get("kernel"))?.choices ?? {}, name);
    fill(this.element.elements.against, known && html("option", { value: name }, name));
    this.show(state);
  }

  /** Builds the form anew. What a link names but the kernel lacks gets a field too, for its error. */
  show(state) {
    const focused = this.element.contains(document.activeElement) && document.activeElement.name;
    const kernel = this.kernel(state.get("kernel")) ??
      { families: [], dtypes: [], attrs: {}, choices: {}, examples: [] };
    const chips = this.socs.filter((chip) => kernel.families.includes(chip.family));
    const chip = chips.find(({ name }) => name === state.get("soc"));
    const given = (group, blank) => Object.fromEntries(inGroup(state, group).map(([name]) => [name, blank]));
    const withUnknown = (known, group, blank) => Object.entries({ ...known, ...given(group, blank), ...known });
    this.state = state;
    this.#fields.clear();
    this.#pins.clear();
    this.general = html("p", { class: "error", hidden: true });
    fill(this.element,
      this.#field("kernel", "Kernel", this.#select("kernel", this.kernels.map(({ name }) => name)), kernel.summary),
      this.#examples(kernel.examples),
      this.#field("soc", "Chip", this.#select("soc", chips.map(({ name }) => name)), chip &&
        `${chip.vector_cores} vector and ${chip.cube_cores} cube cores, ${bytes(chip.ub_bytes)} of UB`),
      this.#field("shape", "Shape", this.#input("shape", "8, 4096")),
      this.#field("dtype", "Dtype", this.#select("dtype", kernel.dtypes)),
      withUnknown(kernel.attrs, "attrs", { options: [] }).map(([name, attr]) => this.#attr(name, attr)),
      html("button", { type: "submit", class: "primary" }, "Solve"),
      this.general,
      part("Choices", hint("Pin one to a value, or to a list such as 8, 16."),
        withUnknown(kernel.choices, "pin", "").map(([name, about]) => this.#pin(name, about)),
        html("label", { class: "every hint", change: (event) => event.stopPropagation() },
          html("input", { type: "checkbox" }), "Show the choices that this tiling does not make")),
      part("Limits and search",
        Object.entries(LIMITS).map(([key, about]) => this.#field(key, key, this.#input(key, "the chip's"), about)),
        this.#field("warm", "warm", this.#input("warm", "0"), "The share of the inputs that is in L2 already, from 0 to 1"),
        this.#field("in_model", "in_model", this.#select("in_model", ["true"], "false"), "Whether it runs among other operators, whose results fill L2"),
        this.#field("engine", "Engine", this.#select("engine", ["grid", "cpsat"], "auto")),
        this.#field("check", "Check", this.#select("check", ["bounds", "full"], "auto")),
        this.#field("label", "Label", this.#input("label", "the server's"), "With a store: the build whose tuned winner to show")));
    if (focused) this.element.elements.namedItem(focused)?.focus();
  }

  /** Shows what the solver chose beside each pin; after a refusal that is nothing. */
  showChoices(choices) {
    this.chosen = new Map(Object.entries(choices));
    for (const [name, { input, pin, unpin }] of this.#pins) {
      // With no thousands separator: typed back in, 5,376 would be a list of two.
      input.placeholder = this.chosen.get(name) ?? "–";
      pin.disabled = !input.value && !this.chosen.has(name);
      unpin.hidden = !input.value;
      if (this.chosen.size) input.closest(".field").classList.toggle("unused", pin.disabled);
    }
  }

  /** Puts a problem document's message beside each field that it blames; null clears them all. */
  showProblem(problem) {
    const blamed = problem ? this.#blamed(problem) : [];
    for (const [key, { control, error }] of this.#fields) {
      error.hidden = !blamed.includes(key);
      error.textContent = error.hidden ? "" : problem.detail.replace(`${key}: `, "");
      control.setAttribute("aria-invalid", !error.hidden);
    }
    this.general.hidden = !problem || blamed.length > 0;
    this.general.textContent = this.general.hidden ? "" : problem.detail;
    const first = this.element.querySelector(".error:not([hidden])");
    first?.closest("details")?.setAttribute("open", "");
    first?.scrollIntoView({ block: "nearest" });
  }

  #blamed({ key, keys, detail }) {
    const filled = [...this.read().keys()];
    const known = (names) => names.filter((name) => this.#fields.has(name));
    if (keys) return known(keys);
    if (!GROUPS.includes(key)) return known([key]);
    return known(filled.filter((name) =>
      name.startsWith(`${key}.`) && detail.startsWith(`${key}: '${name.slice(key.length + 1)}'`)));
  }

  #field(key, label, control, about, button) {
    const id = `field-${this.#fields.size}`;
    const error = html("p", { class: "error", id: `${id}-error`, hidden: true });
    control.id = id;
    control.setAttribute("aria-describedby", `${id}-error${about ? ` ${id}-about` : ""}`);
    this.#fields.set(key, { control, error });
    return html("div", { class: "field" }, html("label", { for: id }, breakable(label)),
      html("div", { class: "control" }, control, button), error,
      about ? html("p", { class: "hint", id: `${id}-about` }, about) : null);
  }

  #input(name, placeholder) {
    return html("input", { name, placeholder, value: this.state.get(name), spellcheck: "false", autocapitalize: "off" });
  }

  /** With a `blank` label, the first option leaves the key out of the request. */
  #select(name, options, blank) {
    const value = this.state.get(name) === blank ? null : this.state.get(name);
    const values = !value || options.includes(value) ? options : [value, ...options];
    // With no such option, the browser would pick the first for a link that names none.
    const unset = blank ?? (value ? undefined : "required");
    return html("select", { name }, unset !== undefined && html("option", { value: "" }, unset),
      values.map((text) => html("option", { value: text, selected: text === value }, text)));
  }

  #attr(name, { kind, options, about, required, default: fallback }) {
    const key = `attrs.${name}`;
    const values = kind === "boolean" ? ["false", "true"] : options;
    const blank = required ? "required" : typed(fallback);
    const control = values.length
      ? this.#select(key, values.filter((value) => value !== blank), blank) : this.#input(key, blank);
    return this.#field(key, name, control, about);
  }

  #pin(name, about) {
    const [key, input] = [`pin.${name}`, this.#input(`pin.${name}`)];
    // Two buttons, since one that changed its meaning could do so in the middle of a click.
    const pin = html("button", { type: "button", "aria-label": `Pin ${name}`,
      click: () => this.set(key, input.value || (this.chosen?.get(name) ?? "")) }, "Pin");
    const unpin = html("button", { type: "button", "aria-label": `Unpin ${name}`, title: "Unpin", hidden: true,
      click: () => {
        this.set(key, "");
        input.focus();
      } }, "×");
    this.#pins.set(name, { input, pin, unpin });
    return this.#field(key, name, input, about, [pin, unpin]);
  }

  #examples(examples) {
    const buttons = examples.map((example, i) => {
      const attrs = Object.entries(example.attrs ?? {}).map(([name, value]) => `${name}=${typed(value)}`);
      return html("button", { type: "button", name: `example-${i}`, title: attrs.join("; "), click: () => {
        this.restart(stateOf(example));
        this.solve(this.read());
      } }, titleOf(example));
    });
    return buttons.length > 0 && html("div", { class: "field", role: "group", "aria-label": "Examples" },
      html("span", { "aria-hidden": "true" }, "Examples"), html("div", { class: "examples" }, buttons));
  }
}
