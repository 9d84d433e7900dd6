// What each core writes, store by store, so that tails and idle cores stand out.

import { box, multiples, picture, scale, ticks, xAxis, yAxis } from "./chart.js";
import { legend, svg, table } from "./dom.js";
import { bytes, coreRange, count } from "./format.js";

const [HEIGHT, LEFT, TOP, BOTTOM] = [150, 62, 10, 24];
const written = (group) => group.stores.reduce((sum, s) => sum + s.size * s.count, 0);
const storesText = (group) =>
  group.stores.map((s) => `${count(s.count)}\u00a0×\u00a0${count(s.size)}\u00a0B`).join(" + ") || "none";

/** Groups that differ only in timing do the same work. */
function byWork(groups) {
  const merged = [];
  for (const group of groups) {
    const last = merged.at(-1);
    const adjoins = last && last.first + last.count === group.first;
    if (adjoins && last.read_bytes === group.read_bytes && storesText(last) === storesText(group)) {
      last.count += group.count;
    } else merged.push({ ...group });
  }
  return merged;
}

function column(group, left, width, y) {
  let below = 0;
  return group.stores.map((stores) => {
    const base = below;
    below += stores.size * stores.count;
    const height = Math.max(y(base) - y(below), 2);
    const apart = height / stores.count >= 4 ? stores.count : 1;
    return Array.from({ length: apart }, (_, i) => {
      const top = y(base) - ((i + 1) * height) / apart;
      return box(stores.tail ? "tail" : "full", left, top, width, Math.max(height / apart - 1, 2));
    });
  });
}

export function coresView(run) {
  const groups = byWork(run.cores);
  const used = Math.max(...groups.map((group) => group.first + group.count));
  const cores = Math.max(used, run.usable_cores);
  const most = Math.max(...groups.map(written), 1);

  function draw(width) {
    const x = scale(-0.5, cores - 0.5, LEFT, width - 8);
    const y = scale(0, most, HEIGHT - BOTTOM, TOP);
    const bar = Math.min((x(1) - x(0)) * 0.8, 48);
    const columns = Array.from({ length: cores }, (_, core) => {
      const group = groups.find((g) => g.first <= core && core < g.first + g.count);
      const left = x(core) - bar / 2;
      return svg("g", {}, svg("title", {}, `core ${core}: ${group ? storesText(group) : "idle"}`),
        group ? column(group, left, bar, y) : box("idle", left, y(0) - 5, bar, 4));
    });
    return [
      yAxis(y, multiples(0, most, 2 ** Math.max(Math.ceil(Math.log2(most / 4)), 0)), LEFT, x.to, bytes),
      xAxis(x, ticks(x, width / 60, 1).map(Math.abs), y(0), count),
      columns,
    ];
  }

  const rows = groups.map((group) =>
    [coreRange(group), storesText(group), bytes(written(group)), bytes(group.read_bytes)]);
  if (used < cores) rows.push([coreRange({ first: used, count: cores - used }), "idle", "", ""]);
  return [
    legend([["full", "full tile"], ["tail", "tail"], ["idle", "idle core"]]),
    picture({ "aria-label": "Bytes that each core writes, as in the table below" }, HEIGHT, draw),
    table("Work on each core", ["Cores", "Stores on each", ">Written", ">Read"], rows),
  ];
}
