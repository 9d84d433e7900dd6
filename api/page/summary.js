// The answer in figures: its time, launch values, check, the price of its pins, and its struct.

import { breakable, fill, folding, hint, html, table } from "./dom.js";
import { compared, count, percent, plural, rounded, time } from "./format.js";

const STATUS = {
  optimal: "Proved optimal",
  best_of_grid: "Best of the grid",
  best_within_limit: "Best within the work limit",
  given: "As given",
};
const LEVELS = {
  full: "Full: every element was computed and compared.",
  bounds: "Bounds: capacity, alignment, addresses and coverage hold.",
};

const card = (title, kind, figure, ...details) => html("div", { class: `card ${kind}` },
  html("dt", {}, title), html("dd", { class: "figure" }, figure), details.map((d) => html("dd", {}, d)));

function checkCard(check) {
  if (!check) return card("Check", "warning", "Not run", "The tiling was not replayed.");
  return card("Check", "good", "Passed", LEVELS[check.level]);
}

function pipesCard({ pipes_us: pipes, time_us: total }, basis) {
  const meters = Object.entries(pipes).map(([pipe, us]) => html("dd", { class: "pipe" },
    html("span", {}, pipe),
    html("progress", { max: total, value: us, "aria-hidden": "true" }),
    html("span", { class: "number" }, time(us, 3))));
  return html("div", { class: "card" }, html("dt", {}, `${basis} busy time`), meters);
}

export function summaryView({ answer, unpinned_us: unpinned }) {
  const { cost, check, tuned, own } = answer;
  const findings = (check?.notes ?? []).map((note) => `${note.kind}: ${note.detail}`);
  const notes = [...answer.notes, ...findings];
  const basis = answer.search.engine === "simulation" ? "Simulated" : "Predicted";
  return [
    html("dl", { class: "cards" },
      card(`${basis} time`, "", time(cost.time_us), `Bound by ${cost.bound_by}`,
        `Roofline ${time(cost.floor_us, 3)} (${percent(cost.floor_us / cost.time_us)})`,
        STATUS[answer.search.status]),
      tuned && card(`Tuned time, ${tuned.basis}`, "", time(tuned.time_us), `Label ${tuned.label}`),
      own && card("Gain over the operator's tiling", own.gain < 1 ? "warning" : "good", `${rounded(own.gain)}×`,
        `${time(own.time_us)} simulated with its own`),
      unpinned != null && card("Cost of the pins", cost.time_us > unpinned ? "warning" : "good",
        compared(cost.time_us, unpinned), `${time(unpinned)} predicted without them`),
      card("Launch", "", `block_dim ${answer.block_dim}`,
        `Tiling key ${answer.tiling_key}`, `Schedule mode ${answer.schedule_mode}`,
        `Workspace ${count(answer.workspace_bytes)} B`),
      checkCard(check),
      pipesCard(cost, basis)),
    notes.length > 0 && html("ul", { class: "notes", "aria-label": "Notes" }, notes.map((n) => html("li", {}, n))),
  ];
}

function hexDump(hex) {
  return hex.match(/.{1,32}/g).map((line, i) =>
    `${(16 * i).toString(16).padStart(4, "0")}  ${line.match(/../g).join(" ")}`).join("\n");
}

export function structView({ answer, pictures: { struct, header } }) {
  const set = struct.members.filter((member) => member.values.some((value) => Number(value) !== 0));
  const zeros = struct.members.length - set.length;
  const listing = html("div", { class: "members" });
  const list = (members) => fill(listing, table("Members", [">Offset", "Type", "Member", "Value"],
    members.map((member) => [String(member.offset), member.type, breakable(member.path), member.values.join(", ")])));
  const mostlyUnused = zeros > 20;
  list(mostlyUnused ? set : struct.members);
  const change = (event) => list(event.target.checked ? struct.members : set);
  const source = (label, text) =>
    folding(label, html("pre", { tabindex: 0, role: "group", "aria-label": label }, text));
  return [
    html("div", { class: "controls" }, hint(html("code", {}, struct.name), `, ${count(struct.size)} B`),
      mostlyUnused && html("label", {}, html("input", { type: "checkbox", change }),
        `Show the ${plural(zeros, "member")} that are 0`)),
    html("div", { class: "beside" }, listing,
      html("div", {}, Object.assign(source("Bytes in hex", hexDump(answer.data)), { open: true }),
        source("C header", header))),
  ];
}
