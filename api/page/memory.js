// A map of each on-chip memory that the kernel uses.

import { box, picture, scale } from "./chart.js";
import { hint, html, svg, swatch, table } from "./dom.js";
import { bytes, count, percent } from "./format.js";

const [HEIGHT, GAP, COLOURS, LETTER_WIDTH] = [30, 4, 7, 7];

/** A kernel that frees its buffers and allocates anew gets a row for each such phase. */
function rowsOf(buffers) {
  let [row, end] = [0, 0];
  return buffers.map((buffer) => {
    if (buffer.offset < end) row += 1;
    end = buffer.offset + buffer.depth * buffer.size;
    return row;
  });
}

function map(memory, colour) {
  const tops = rowsOf(memory.buffers).map((row) => row * (HEIGHT + GAP));
  const usage = `${bytes(memory.used)} of ${bytes(memory.capacity)} (${percent(memory.used / memory.capacity)})`;
  function draw(width) {
    const x = scale(0, Math.max(memory.capacity, memory.used), 0, width);
    const slots = memory.buffers.map((buffer, i) => {
      const apart = x(buffer.size) >= 3 ? buffer.depth : 1;
      const size = x((buffer.size * buffer.depth) / apart);
      return Array.from({ length: apart }, (_, slot) => {
        const left = x(buffer.offset) + slot * size;
        const title = `${buffer.name}: ${buffer.depth} × ${count(buffer.size)} B`;
        const label = { class: "inside", x: left + size / 2, y: tops[i] + 19, "text-anchor": "middle" };
        return [
          box(colour(buffer), left, tops[i], Math.max(size - 1, 1), HEIGHT, title),
          size > buffer.name.length * LETTER_WIDTH + 6 && svg("text", label, buffer.name),
        ];
      });
    });
    return [[...new Set(tops)].map((top) => box("free", 0, top, width, HEIGHT)), slots];
  }
  return [
    html("p", { class: "usage" }, html("strong", {}, memory.name), html("span", {}, usage)),
    picture({ "aria-label": `Map of ${memory.name}, as in the table below` }, tops.at(-1) + HEIGHT, draw),
    tops.at(-1) > 0 && hint("Each row is a phase that uses the memory anew."),
  ];
}

export function memoryView({ memories }) {
  if (!memories.length) return hint("The replay allocates no buffer.");
  const buffers = memories.flatMap((memory) => memory.buffers);
  const colour = (buffer) => `c${buffers.indexOf(buffer) % COLOURS}`;
  const rows = memories.flatMap((memory) => memory.buffers.map((buffer) => [
    [swatch(colour(buffer)), buffer.name],
    memory.name,
    count(buffer.offset),
    `${buffer.depth} × ${count(buffer.size)} B`,
  ]));
  return [
    memories.map((memory) => map(memory, colour)),
    table("Buffers", ["Buffer", "In", ">Offset", ">Slots"], rows),
  ];
}
