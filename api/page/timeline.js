// The simulated pipes of one group of cores, in a window of time that zooms and moves.

import { box, picture, scale, ticks, xAxis } from "./chart.js";
import { fill, folding, hint, html, svg, table } from "./dom.js";
import { coreRange, percent, rounded, time } from "./format.js";

const PIPES = ["scalar", "mte2", "mte1", "cube", "fixpipe", "vector", "mte3"];
const COLOURS = { mte2: 0, mte3: 1, vector: 2, scalar: 3, cube: 4, mte1: 5, fixpipe: 6 };
const [LEFT, ROW, AXIS, LETTER_WIDTH] = [62, 28, 26, 6.6];
const [SPANS_AT_FIRST, SPANS_IN_TABLE] = [120, 200];

const endOf = (span) => span.start_us + span.duration_us;
const finish = (group) => Math.max(0, ...group.spans.map(endOf));
const labelled = (text, control) => html("label", {}, text, control);

function bar(span, x, top, shaded) {
  const left = Math.max(x(span.start_us), x.from);
  const width = Math.min(x(endOf(span)), x.to) - left;
  const kind = `c${COLOURS[span.pipe]} ${span.folded ? "folded" : shaded ? "shaded" : ""}`;
  const text = span.folded ? `${span.op}, busy for ${percent(span.busy)}` : span.op;
  const title = `${text}: ${time(span.duration_us)} from ${time(span.start_us)}`;
  const label = { class: span.folded ? "over" : "inside", x: left + width / 2, y: top + 15, "text-anchor": "middle" };
  // Many passes fill as much of the row's height as the pipe works, so an idle pipe looks idle.
  const height = Math.max((ROW - 6) * span.busy, 1);
  return [
    box(kind, left, top + ROW - 6 - height, Math.max(width - (width > 4), 0.7), height, title),
    width > text.length * LETTER_WIDTH + 6 && svg("text", label, text),
  ];
}

export function timelineView(run) {
  const groups = run.cores.filter((group) => group.spans.length);
  if (!groups.length) return hint("The replay records no instruction.");
  const pipes = PIPES.filter((pipe) => groups.some((g) => g.spans.some((s) => s.pipe === pipe)));
  const slowest = groups.reduce((a, b) => (finish(b) > finish(a) ? b : a));
  const total = run.simulated_us - run.launch_us;
  const doublings = (span) => Math.log2(total / (endOf(span) - run.launch_us));

  // A long run opens on its first instructions, which would otherwise be thinner than a pixel.
  const single = slowest.spans.filter((span) => !span.folded);
  const opening = single.length > SPANS_AT_FIRST ? doublings(single[SPANS_AT_FIRST]) : 0;
  const long = slowest.spans.some((span) => span.folded && span.duration_us > total / 3);
  const zoom = html("input", {
    type: "range", min: 0, max: Math.ceil(opening) + 6, step: 0.25, value: long ? opening : 0,
  });
  const position = html("input", { type: "range", min: 0, step: 1, value: 0 });
  const cores = html("select", {}, groups.map((group) => html("option", { selected: group === slowest },
    coreRange(group) + (group === slowest && groups.length > 1 ? " (slowest)" : ""))));
  const [caption, listing] = [hint(), html("div")];
  let [from, to, visible] = [run.launch_us, run.simulated_us, []];

  function draw(width) {
    const x = scale(from, to, LEFT, width - 24);
    const rows = pipes.map((pipe, row) => [
      svg("text", { x: LEFT - 8, y: row * ROW + 15, "text-anchor": "end" }, pipe),
      box("free", LEFT, row * ROW, x.to - LEFT, ROW - 6),
      visible.filter((span) => span.pipe === pipe).map((span, i) => bar(span, x, row * ROW, i % 2)),
    ]);
    return [rows, xAxis(x, ticks(x, width / 110), pipes.length * ROW, (us) => time(us, 9))];
  }
  const frame = picture({ "aria-label": "Each pipe's work over time, as in the table below" },
    pipes.length * ROW + AXIS, draw);

  function update(event) {
    const length = total / 2 ** zoom.value;
    // One step of the position is at most a quarter of the window, at any zoom.
    const steps = Math.ceil(4 * (total / length - 1));
    if (event?.target !== position) {
      position.max = steps;
      position.value = steps && (steps * (from - run.launch_us)) / (total - length);
      position.disabled = !steps;
    }
    from = run.launch_us + (steps && ((total - length) * position.value) / steps);
    to = from + length;
    visible = groups[cores.selectedIndex].spans.filter((s) => s.start_us <= to && endOf(s) >= from);
    zoom.setAttribute("aria-valuetext", `${rounded(total / length)} times`);
    position.setAttribute("aria-valuetext", `from ${time(from)}`);
    fill(caption, `Simulated: ${time(run.simulated_us)}, with ${time(run.launch_us)} of start-up before the picture.`,
      steps > 0 && ` Showing ${percent(length / total)} of the run.`,
      groups.length < run.cores.length && ` ${groups.length} of ${run.cores.length} groups of cores are offered.`,
      !run.complete && " The last instructions are left out.");
    fill(listing, table("Instructions in view", ["Pipe", "Instruction", ">Start", ">Duration"],
      visible.slice(0, SPANS_IN_TABLE).map((s) => [s.pipe, s.op, time(s.start_us, 6), time(s.duration_us)])));
    if (event) frame.redraw();
  }
  update();

  return [
    html("div", { class: "controls", input: update }, caption,
      labelled("Cores", cores), labelled("Zoom", zoom), labelled("Position", position)),
    frame,
    folding("The first instructions in view, as a table", listing),
  ];
}
