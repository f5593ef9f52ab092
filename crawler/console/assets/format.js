// Numbers, sizes and times as text. Every time is in UTC, as on the command line.

export const number = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${number(bytes / 1000 ** power, power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

const UNITS = { GB: 1e9, MB: 1e6, kB: 1e3, GiB: 2 ** 30, MiB: 2 ** 20, KiB: 2 ** 10 };

// A size as it would be typed, with nothing rounded.
export function exactSize(bytes) {
  const fitting = Object.entries(UNITS).filter(([, unit]) => bytes >= unit && (bytes * 100) % unit === 0);
  const texts = fitting.map(([name, unit]) => `${bytes / unit}${name}`);
  return texts.sort((one, other) => one.length - other.length)[0] ?? String(bytes);
}

export function duration(seconds) {
  const two = (value) => String(Math.floor(value)).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${two((seconds / 60) % 60)}:${two(seconds % 60)}`;
}

// A URL with its letters and digits in every script. Whatever else is escaped, and could mislead, stays so.
export const readable = (url) =>
  url.replace(/%[CD][\dA-F]%[89AB][\dA-F]|%E[\dA-F](?:%[89AB][\dA-F]){2}|%F[0-4](?:%[89AB][\dA-F]){3}/gi, (escaped) => {
    const bytes = Uint8Array.from(escaped.slice(1).split("%"), (hex) => parseInt(hex, 16));
    const character = new TextDecoder().decode(bytes);
    return /^(?!\p{DI})[\p{L}\p{M}\p{N}]$/u.test(character) ? character : escaped;
  });

// Rewrites the ISO times that stand as words in a text.
export const times = (text) => (text ?? "").replace(/(?<!\S)(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(?:\.\d+)?Z/g, "$1 $2 UTC");
export const clock = (seconds) => times(new Date(seconds * 1000).toISOString());
