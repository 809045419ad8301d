// Figures for people. One that is not known is a dash, never a zero.

/** @typedef {(value: number | undefined) => string} Format */

/** @type {(write: (value: number) => string) => Format} */
const format = (write) => (value) => (value === undefined ? "–" : write(value));

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const number = format((n) => (Number.isInteger(n) || n >= 100 ? whole : threeDigits).format(n));

export const percent = format((share) => (share > 0 && share < 0.005 ? "<1%" : `${whole.format(100 * share)}%`));

/**
 * Writes a value in the largest unit that it reaches.
 * @param {[size: number, name: string][]} units
 */
const scaled = (units) =>
  format((value) => {
    const [size, name] = units.findLast(([size]) => value >= size) ?? units[0];
    return `${number(value / size)} ${name}`;
  });

export const bytes = scaled(["B", "KiB", "MiB", "GiB", "TiB"].map((name, power) => [1024 ** power, name]));

export const byteRate = format((rate) => `${bytes(Math.round(rate))}/s`);

const shortTime = scaled([[1e-6, "µs"], [1e-3, "ms"], [1, "s"]]);
const longUnits = /** @type {const} */ ([[60, "min"], [3600, "h"], [86400, "days"]]);

/** From a minute on, a time is in whole units: 90 s, 3 min, 36 h. */
export const seconds = format((s) => {
  if (s < 60) return s === 0 ? "0" : shortTime(s);
  const [size, name] = longUnits.findLast(([size]) => s >= 2 * size) ?? [1, "s"];
  return `${whole.format(s / size)} ${name}`;
});

/**
 * @param {number} n
 * @param {string} noun
 */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/**
 * The time of day where the reader is.
 * @param {number | string} time
 * @param {"short" | "medium"} timeStyle
 */
export const clock = (time, timeStyle = "medium") => new Date(time).toLocaleTimeString("en-GB", { timeStyle });

/** @param {string} time */
export const dateAndTime = (time) => `${new Date(time).toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${clock(time)}`;

/**
 * Shortens a name that would fill the page. Its end stays, since that is often what tells names apart.
 * @param {string} name
 */
export const clip = (name) => (name.length > 160 ? `${name.slice(0, 100)}…${name.slice(-40)}` : name);
