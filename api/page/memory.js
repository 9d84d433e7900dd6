// A map of each on-chip memory that the kernel uses.

import { box, picture, scale } from "./chart.js";
import { hint, html, svg, swatch, table } from "./dom.js";
import { bytes, count, percent } from "./format.js";

const [HEIGHT, COLOURS, LETTER_WIDTH] = [30, 7, 7];

function map(memory, colour) {
  const usage = `${bytes(memory.used)} of ${bytes(memory.capacity)} (${percent(memory.used / memory.capacity)})`;
  function draw(width) {
    const x = scale(0, Math.max(memory.capacity, memory.used), 0, width);
    const slots = memory.buffers.map((buffer) => {
      const apart = x(buffer.size) >= 3 ? buffer.depth : 1;
      const size = x((buffer.size * buffer.depth) / apart);
      return Array.from({ length: apart }, (_, slot) => {
        const left = x(buffer.offset) + slot * size;
        const title = `${buffer.name}: ${buffer.depth} × ${count(buffer.size)} B`;
        const label = { class: "inside", x: left + size / 2, y: 19, "text-anchor": "middle" };
        return [
          box(colour(buffer), left, 0, Math.max(size - 1, 1), HEIGHT, title),
          size > buffer.name.length * LETTER_WIDTH + 6 && svg("text", label, buffer.name),
        ];
      });
    });
    return [box("free", 0, 0, width, HEIGHT, `free: ${bytes(memory.capacity - memory.used)}`), slots];
  }
  return [
    html("p", { class: "usage" }, html("strong", {}, memory.name), html("span", {}, usage)),
    picture({ "aria-label": `Map of ${memory.name}, as in the table below` }, HEIGHT, draw),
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
