// Scales and axes that the pictures share.

import { fill, html, svg } from "./dom.js";

/** Maps values from `low` to `high` onto pixels from `from` to `to`. */
export function scale(low, high, from, to, logarithmic = false) {
  const warp = logarithmic ? Math.log : Number;
  const span = warp(high) - warp(low);
  const place = (value) => from + (to - from) * (span ? (warp(value) - warp(low)) / span : 0.5);
  return Object.assign(place, { low, high, from, to });
}

/** At most about `most` round values from `low` to `high`, no closer than `least`. */
export function ticks({ low, high }, most, least = 0) {
  if (high <= low) return [low];
  const rough = Math.max((high - low) / most, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  return multiples(low, high, [1, 2, 5, 10].map((m) => m * power).find((step) => step >= rough));
}

export function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

/** The same for a logarithmic scale: powers of `base`. */
export function powers({ low, high }, most, base) {
  const [first, last] = [low, high].map((value) => Math.log2(value) / Math.log2(base));
  return multiples(first, last, Math.ceil((last - first) / most) || 1).map((p) => base ** p);
}

export const xAxis = (x, values, y, label) => [
  svg("line", { class: "axis", x1: x.from, x2: x.to, y1: y, y2: y }),
  values.map((value) => [
    svg("line", { class: "axis", x1: x(value), x2: x(value), y1: y, y2: y + 4 }),
    svg("text", { x: x(value), y: y + 17, "text-anchor": "middle" }, label(value)),
  ]),
];

export const yAxis = (y, values, left, right, label) =>
  values.map((value) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 7, y: y(value) + 4, "text-anchor": "end" }, label(value)),
  ]);

export const box = (kind, x, y, width, height, title) =>
  svg("rect", { class: kind, x, y, width, height }, title && svg("title", {}, title));

/** A picture whose `draw(width)` runs at once when it is shown, and again when the width changes. */
export function picture(attributes, height, draw) {
  const canvas = svg("svg", { role: "img", width: "100%", height, ...attributes });
  const frame = html("div", { class: "picture" }, canvas);
  let width = 0;
  frame.redraw = () => fill(canvas, draw((width = frame.clientWidth)));
  const observer = new ResizeObserver(() => {
    if (!frame.isConnected) observer.disconnect();
    else if (frame.clientWidth && frame.clientWidth !== width) frame.redraw();
  });
  observer.observe(frame);
  return frame;
}
