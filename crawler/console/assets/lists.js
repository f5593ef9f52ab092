// Lists of pages: the view of one, and the parts that other views share.

import { address, csvAddress, get } from "./api.js";
import { element, fill, later, link, note, section, separated, span, table, tabs } from "./dom.js";
import { capitalised, number, plural, readable, times } from "./format.js";
import { setTitle } from "./place.js";

export const STATES = ["fetched", "queued", "redirected", "failed", "gone", "excluded"];
const TONES = { fetched: "good", queued: "warn", failed: "bad", failing: "bad", gone: "bad" };
const CONDITIONS = {
  cause: "with the cause",
  site: "on",
  family: "in the family",
  kind: "of the kind",
  change: "with the change",
  since: "since",
  revisit: "whose last revisit",
  links_to: "that link to",
  linked_from: "linked from",
};
const PAGE_SIZE = 50;

export const pageLink = (url) => link(address("page", { url }), readable(url));
export const stateText = (state, reason) => span(TONES[state] ?? "quiet", reason ? `${state} (${reason})` : state);

export function countLink(count, filter, noun) {
  const text = noun ? `${number(count)} ${noun}` : number(count);
  return count ? link(address("pages", filter), text) : span("quiet", text);
}

// One request reads only so far, so a sparse list takes several. It ends when `box` has left the page.
export async function readPart(box, filter, after, limit = PAGE_SIZE) {
  const rows = [];
  let next = after ?? "";
  let remark;
  do {
    const part = await get("pages", { ...filter, after: next, limit: limit - rows.length });
    rows.push(...part.rows);
    next = part.next;
    remark = part.note;
    fill(box, note(`Looking: ${number(rows.length)} found so far…`));
  } while (next !== null && rows.length < limit && box.isConnected);
  return { rows, next, remark };
}

export const URL_COLUMN = ["URL", "name", (row) => pageLink(row.url)];
export const STATE_COLUMN = ["State", "", (row) => stateText(row.state, row.reason)];
const COLUMNS = [
  URL_COLUMN,
  STATE_COLUMN,
  ["Depth", "number", (row) => number(row.depth)],
  ["Importance", "number", (row) => number(row.importance, 2)],
  ["Visited", "", (row) => times(row.last_visit)],
];

const REVISIT_COLUMNS = [
  URL_COLUMN,
  ["Cause", "", (row) => span("bad", row.reason)],
  ["Failed", "number", (row) => times(row.time)],
  ["Copy from", "number", (row) => times(row.last_visit)],
];

export function pager(view, values, { rows, next }, after, filter = values) {
  const whole = !after && next === null;
  const count = span("", whole ? plural(rows.length, "page") : `${number(rows.length)} shown`);
  // The count is an extra, which can take longer than the list.
  if (!whole) get("count", filter).then((found) => found.count && count.append(` of ${number(found.count)}`), () => {});
  const parts = [
    count,
    after && link(address(view, values), "First"),
    next !== null && link(address(view, { ...values, after: next }), "Next"),
    rows.length > 0 && element("a", { href: csvAddress("pages", filter), download: "pages.csv" }, "Download CSV"),
  ];
  return element("p", { className: "pager" }, parts.filter(Boolean));
}

function conditions(filter) {
  const given = Object.keys(CONDITIONS).filter((name) => filter[name]);
  const without = (name) => address("pages", { ...filter, [name]: "" });
  const condition = (name) => {
    const remove = element("a", { href: without(name), title: "Without this condition" }, "×");
    return span("", `${CONDITIONS[name]} `, element("strong", {}, readable(filter[name])), " ", remove);
  };
  return given.length > 0 && element("p", {}, "Only pages ", separated(given.map(condition)));
}

export function pages(main, { after, ...filter }) {
  const tab = (state) => [address("pages", { ...filter, state, cause: "" }), state || "all", state === (filter.state ?? "")];
  const list = later(async (box) => {
    const part = await readPart(box, filter, after);
    const found = table(filter.revisit ? REVISIT_COLUMNS : COLUMNS, part.rows, (row) => row.url, "There is no such page.");
    return [part.remark && note(part.remark), found, part.rows.length > 0 && pager("pages", filter, part, after)];
  });
  const title = capitalised(`${filter.state ?? "all"} ${filter.assets ? "assets" : "pages"}`);
  setTitle(title);
  main.append(section(title, tabs(["", ...STATES].map(tab)), conditions(filter), list));
}
