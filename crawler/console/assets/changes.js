// The pages that the last run found new, changed or gone.

import { address, get } from "./api.js";
import { diffBox } from "./diff.js";
import { element, later, note, section, span, tabs } from "./dom.js";
import { number, times } from "./format.js";
import { pageLink, pager, readPart } from "./lists.js";

const TONES = { changed: "warn", new: "good", gone: "bad" };
const DIFFS_SHOWN = 10;

function entry({ url, change, time }) {
  const heading = element("p", {}, span(TONES[change], change), " ", pageLink(url), " ", span("quiet", times(time)));
  return element("article", {}, heading, change === "changed" && diffBox({ url }));
}

export function changes(main, values) {
  const box = later(async (box) => {
    const { since, counts } = await get("changes");
    const change = values.change ?? Object.keys(TONES).find((name) => counts[name]) ?? "changed";
    const limit = change === "changed" ? DIFFS_SHOWN : undefined;
    const part = counts[change] === 0 ? { rows: [] } : await readPart(box, { change }, values.after, limit);
    const tab = (name) => [address("changes", { change: name }), `${number(counts[name])} ${name}`, name === change];
    return [
      since && note(`Since ${times(since)}`),
      tabs(Object.keys(TONES).map(tab)),
      ...part.rows.map(entry),
      part.rows.length ? pager("changes", { change }, part, values.after) : note("None."),
    ];
  });
  main.append(Object.assign(section("What changed in the last run", box), { id: "changes" }));
}
