// The pages that are new, changed or gone since a time: by default, in the last run.

import { address, get } from "./api.js";
import { diffBox, valuesBox } from "./diff.js";
import { element, later, note, onSubmit, section, span, tabs } from "./dom.js";
import { number, times } from "./format.js";
import { pageLink, pager, readPart } from "./lists.js";
import { go } from "./place.js";

const TONES = { changed: "warn", new: "good", gone: "bad" };
const SPANS = [["", "The last run"], ["24h", "24 hours"], ["7d", "7 days"], ["30d", "30 days"], ["0", "Ever"]];
const DIFFS_SHOWN = 10;

function entry({ url, change, time, redirect_to }, since, signal) {
  const what = redirect_to ? [span("warn", "redirects"), " ", pageLink(url), " to ", pageLink(redirect_to)] : [span(TONES[change], change), " ", pageLink(url)];
  const heading = element("p", {}, what, " ", span("quiet", times(time)));
  return element("article", {}, heading, change === "changed" && [valuesBox({ url, since }, signal), diffBox({ url, since })]);
}

function choiceOfTime(since = "") {
  const isUsual = SPANS.some(([value]) => value === since);
  const field = element("input", { name: "since", ariaLabel: "Since", placeholder: "2026-01-31, or 12h", value: isUsual ? "" : since });
  const form = onSubmit(element("form", {}, field, element("button", {}, "Since then")), (given) => go(address("changes", given)));
  const choices = tabs(SPANS.map(([value, text]) => [address("changes", { since: value }), text, value === since]));
  return element("div", { id: "since" }, choices, form);
}

export function changes(main, { since, after, change: chosen }, signal) {
  const box = later(async (box) => {
    const { since: start, counts } = await get("changes", { since });
    const change = chosen ?? Object.keys(TONES).find((name) => counts[name]) ?? "changed";
    const limit = change === "changed" ? DIFFS_SHOWN : undefined;
    const part = counts[change] === 0 ? { rows: [] } : await readPart(box, { change, since }, after, limit);
    const noun = (name) => (name === "gone" ? "gone or redirected" : name);
    const tab = (name) => [address("changes", { change: name, since }), `${number(counts[name])} ${noun(name)}`, name === change];
    return [
      start && note(`Since ${times(start)}`),
      tabs(Object.keys(TONES).map(tab)),
      ...part.rows.map((row) => entry(row, since, signal)),
      part.rows.length ? pager("changes", { change, since }, part, after) : note("None in this time."),
    ];
  });
  main.append(section("What has changed", choiceOfTime(since), Object.assign(box, { id: "changes" })));
}
