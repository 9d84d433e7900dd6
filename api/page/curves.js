// Predicted time against one choice. Each point is a button that pins its value.

import { picture, powers, scale, ticks, xAxis, yAxis } from "./chart.js";
import { hint, html, svg } from "./dom.js";
import { compared, time } from "./format.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [196, 62, 22, 24, 24];
const WORTH_A_MARK = 0.005; // a smaller gain is far inside the cost model's error
const STEPS = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

const short = (n) =>
  n >= 2 ** 20 && n % 2 ** 20 === 0 ? `${n / 2 ** 20}M` : n >= 1024 && n % 1024 === 0 ? `${n / 1024}K` : `${n}`;

function scales(points, width) {
  const [first, last] = [points[0].value, points.at(-1).value];
  const wide = first > 0 && last > 128 && last / first > 16;
  const x = scale(first, last, LEFT + 10, width - RIGHT, wide);
  const times = points.map((point) => point.time_us);
  const [low, high] = [Math.min(...times), Math.max(...times)];
  const steep = high / low > 8;
  const margin = steep ? low * 0.25 : Math.max((high - low) * 0.1, low * 0.005);
  const y = scale(low - margin, high + margin, HEIGHT - BOTTOM, TOP, steep);
  const across = Math.floor(width / 64);
  const decades = [1, 3].flatMap((m) =>
    powers({ low: y.low / m, high: y.high / m }, 9, 10).map((power) => m * power));
  return [x, y, [
    xAxis(x, wide ? powers(x, across, 2) : ticks(x, across, 1), HEIGHT - BOTTOM, wide ? short : String),
    yAxis(y, !steep ? ticks(y, 5) : decades.length > 6 ? powers(y, 5, 10) : decades, LEFT, width - RIGHT, time),
  ]];
}

/** `role` says what the chosen point is: "winner", "pinned" or "tuned". `select` takes a value. */
export function curveView(curve, role, about, select) {
  const { points, key } = curve;
  const name = key.replace(/^pin\./, "");
  const chosen = points.find((point) => point.value === curve.chosen);
  const lowest = points.reduce((a, b) => (b.time_us < a.time_us ? b : a), chosen);
  const marks = new Map([[chosen, role]]);
  if (lowest.time_us < chosen.time_us * (1 - WORTH_A_MARK)) marks.set(lowest, "lowest");
  const describe = (point) =>
    `${name} ${point.value}: ${time(point.time_us)}, bound by ${point.bound_by}, ` +
    (point === chosen ? "as chosen" : compared(point.time_us, chosen.time_us));
  const resting = points.length > 1
    ? `Select a point to ${key === name ? "set that limit" : "pin it"}; the other choices are made anew.`
    : "The quick search finds no other legal value.";
  const readout = html("p", { class: "hint readout" }, resting);

  function button(point, x, y) {
    const show = () => (readout.textContent = describe(point));
    const hide = () => (readout.textContent = resting);
    const keydown = (event) => {
      if (event.key === "Enter" || event.key === " ") select(point.value);
      else if (event.key in STEPS) {
        const next = Math.min(Math.max(points.indexOf(point) + STEPS[event.key], 0), points.length - 1);
        event.currentTarget.parentNode.children[next].focus();
      } else return;
      event.preventDefault();
    };
    // Its target reaches halfway to each neighbour, since points may lie a few pixels apart.
    const [left, right] = [-1, 1].map((side) => {
      const neighbour = points[points.indexOf(point) + side];
      return neighbour ? (x(point.value) + x(neighbour.value)) / 2 : x(point.value) + side * 10;
    });
    return svg("g", {
      class: "point", role: "button", tabindex: point === chosen ? 0 : -1,
      "aria-label": describe(point) + (marks.has(point) ? ` (${marks.get(point)})` : ""),
      click: () => select(point.value), keydown,
      mouseenter: show, focus: show, mouseleave: hide, blur: hide,
    },
    svg("rect", { x: left, y: TOP, width: right - left, height: HEIGHT - TOP - BOTTOM }),
    svg("circle", { cx: x(point.value), cy: y(point.time_us), r: 2.5 }));
  }

  function draw(width) {
    const [x, y, axes] = scales(points, width);
    const line = points.map((point) => `${x(point.value)},${y(point.time_us)}`).join(" ");
    const labels = [...marks].map(([point, mark], row) => {
      const at = x(point.value);
      const [top, onRight] = [11 + 14 * row, at > width / 2];
      return svg("g", { class: `mark ${mark}` },
        svg("line", { x1: at, x2: at, y1: top - 9, y2: y(point.time_us) }),
        svg("circle", { cx: at, cy: y(point.time_us), r: 5.5 }),
        svg("text", { x: at + (onRight ? -5 : 5), y: top, "text-anchor": onRight ? "end" : "start" },
          `${mark}: ${point.value}`));
    });
    return [
      svg("g", { "aria-hidden": "true" }, axes, svg("polyline", { class: "curve", points: line })),
      svg("g", {}, points.map((point) => button(point, x, y))),
      svg("g", { "aria-hidden": "true" }, labels),
    ];
  }

  const label = `Predicted time against ${name}. Arrow keys move between points; Enter selects one.`;
  return [
    hint(about),
    picture({ role: "group", "aria-label": label }, HEIGHT, draw),
    readout,
    !curve.complete && hint("Values farther from the chosen one were left out, to save time."),
  ];
}
