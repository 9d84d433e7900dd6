// Ties the form, the address bar and the pictures to the service.

import { coresView } from "./cores.js";
import { curveView } from "./curves.js";
import { byId, fill, hint, html } from "./dom.js";
import { OPTIONS, RequestForm, requestOf, strayKeys, titleOf } from "./form.js";
import { time } from "./format.js";
import { memoryView } from "./memory.js";
import { structView, summaryView } from "./summary.js";
import { timelineView } from "./timeline.js";

const [answerPane, against] = [byId("answer"), byId("against")];
const say = (text) => fill(byId("status"), text);
const panel = (id, content) => fill(byId(id).querySelector(".body"), content);
let form, shown, pending;

// A tiling key may pass 2^53, where a JavaScript number would round it.
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;

/** The reply as `{ result }`, or a `{ problem }` document for whatever went wrong. */
async function ask(path, options) {
  try {
    const response = await fetch(path, options);
    const body = JSON.parse(await response.text(), exactly);
    return response.ok ? { result: body } : { problem: { detail: response.statusText, ...body } };
  } catch {
    return { problem: { detail: "The service did not answer. Is it still running?" } };
  }
}

function solve(state) {
  const hash = `#${state}`;
  if (pending?.hash === hash) return; // Enter fires both a change and a submit
  pending?.abort();
  pending = Object.assign(new AbortController(), { hash });
  if (location.hash !== hash) history[shown ? "pushState" : "replaceState"](null, "", hash);
  pending.done = fetchAndShow(state, pending.signal);
}

async function fetchAndShow(state, signal) {
  answerPane.ariaBusy = true;
  say("Solving…");
  const query = new URLSearchParams([...state].filter(([key]) => OPTIONS.includes(key)));
  const { result, problem } = await ask(`v1/explanations?${query}`, {
    method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(requestOf(state)), signal,
  });
  if (signal.aborted) return;
  showOutcome(result, problem);
}

function showOutcome(result, problem) {
  pending = null;
  form.showProblem(problem);
  form.showChoices(result?.answer.choices ?? {});
  // The last answer stays in view, but nothing can be taken from it for the wrong request.
  answerPane.inert = !result;
  if (result) showAnswer(result);
  say(result ? `Solved: ${time(result.answer.cost.time_us)} predicted` : problem.detail);
  answerPane.ariaBusy = false;
}

function showCurve(id, curve, { request, tuned }) {
  if (!curve) return panel(id, hint("This kernel has no other choice."));
  const name = curve.key.replace(/^pin\./, "");
  const role = Object.hasOwn(request.pin ?? {}, name) ? "pinned" : tuned ? "tuned" : "winner";
  const about = form.kernel(request.kernel)?.choices[name] ?? "the most blocks allowed";
  const hadFocus = byId(id).querySelector(".point:focus");
  panel(id, curveView(curve, role, about, (value) => form.set(curve.key, value)));
  if (hadFocus) {
    byId(id).querySelector(".picture").redraw();
    byId(id).querySelector(".point[tabindex='0']").focus();
  }
}

function showAnswer(result) {
  const { answer, pictures: { run, by_cores, by_choice } } = (shown = result);
  const title = `${answer.request.kernel} ${titleOf(answer.request)}`;
  document.title = `${title} · tiler`;
  answerPane.hidden = false;
  byId("link").hidden = true;
  fill(byId("summary-title"), title);
  panel("summary", summaryView(result));
  // The default has no value, so that a link names a choice only if the user picked one.
  const [drawn, picked] = [by_choice?.key.replace(/^pin\./, ""), against.value];
  fill(against, Object.keys(answer.choices).map((name) =>
    html("option", { value: name === drawn && name !== picked ? "" : name, selected: name === drawn }, name)));
  showCurve("by-cores", by_cores, answer);
  showCurve("by-choice", by_choice, answer);
  const noReplay = () => hint("This kernel has no replay, so there is no trace to draw.");
  panel("cores", run ? coresView(run) : noReplay());
  panel("memory", run ? memoryView(run) : noReplay());
  panel("timeline", run ? timelineView(run) : noReplay());
  panel("struct", structView(result));
}

/** A click here may itself end an edit, so it waits for the answer to what the form now says. */
async function save(suffix, content) {
  while (pending) await pending.done;
  if (answerPane.inert) return;
  const href = URL.createObjectURL(new Blob([content()], { type: "application/octet-stream" }));
  html("a", { href, download: `${shown.answer.request.kernel}_tiling.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function share() {
  const link = Object.assign(byId("link"), { hidden: false, value: location.href });
  link.select();
  try {
    await navigator.clipboard.writeText(link.value);
    say("The link is copied.");
  } catch {
    say("The link is selected: copy it from there."); // a page on plain HTTP has no clipboard
  }
}

function followAddress() {
  const state = new URLSearchParams(location.hash.slice(1));
  const first = form.kernel("add_example_v2") ?? form.kernels[0];
  form.restart(state.has("shape") ? state : new URLSearchParams({
    ...Object.fromEntries(form.start(state.get("kernel") ?? first.name)), ...Object.fromEntries(state),
  }));
  const detail = strayKeys(state);
  if (detail) {
    pending?.abort();
    return showOutcome(null, { detail });
  }
  // The link's spelling is put right in place, or Back would land on it and come forward again.
  history.replaceState(null, "", `#${form.read()}`);
  solve(form.read());
}

const [kernels, socs] = await Promise.all([ask("v1/kernels"), ask("v1/socs")]);
const problem = kernels.problem ?? socs.problem;
if (problem) say(problem.detail);
else {
  form = new RequestForm(byId("request"), kernels.result, socs.result, solve);
  against.onchange = () => solve(form.read());
  byId("save-bytes").onclick = () =>
    save("bin", () => Uint8Array.from(shown.answer.data.match(/../g), (pair) => parseInt(pair, 16)));
  byId("save-header").onclick = () => save("h", () => shown.pictures.header);
  byId("share").onclick = share;
  addEventListener("hashchange", followAddress);
  followAddress();
}
