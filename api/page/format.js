// Numbers as an engineer reads them.

export const count = (n) => n.toLocaleString("en-US");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const rounded = (x, digits = 3) =>
  x.toLocaleString("en-US", { maximumSignificantDigits: digits });
export const percent = (share) => `${rounded(100 * share, Math.abs(share) < 0.1 ? 2 : 3)}%`;

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${rounded(n / 1024 ** power, 4)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function time(us, digits = 4) {
  const units = [[1e6, "s", 1e6], [1e3, "ms", 1e3], [1, "µs", 0.1], [1e-3, "ns", -Infinity]];
  const [size, unit] = units.find(([, , least]) => us >= least);
  return `${rounded(us / size, digits)} ${unit}`;
}

/** How one time compares with another, such as "12% slower". */
export function compared(us, otherUs) {
  const ratio = us / otherUs;
  if (ratio === 1) return "the same time";
  if (ratio >= 2) return `${rounded(ratio)}× the time`;
  return `${percent(Math.abs(ratio - 1))} ${ratio > 1 ? "slower" : "faster"}`;
}

export const coreRange = ({ first, count }) =>
  count === 1 ? `${first}` : `${first}–${first + count - 1}`;

/** A request's value as one would type it. */
export function typed(value) {
  if (typeof value !== "object" || value === null) return String(value ?? "");
  const flat = Array.isArray(value) && value.length && value.every((v) => typeof v !== "object");
  return flat ? value.join(", ") : JSON.stringify(value);
}
