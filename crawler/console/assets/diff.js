// What changed between two copies of a page, word by word and field by field.

import { get } from "./api.js";
import { button, element, later, note, pairs } from "./dom.js";
import { number, plural, readable, times } from "./format.js";
import { withProgress } from "./status.js";

const TAGS = { same: "span", removed: "del", added: "ins" };
const MOST_ADDRESSES = 50;

function addresses(noun, changed) {
  return Object.entries(changed).flatMap(([op, urls]) => {
    const lines = urls.slice(0, MOST_ADDRESSES).map((url) => element("p", {}, element(TAGS[op], {}, readable(url))));
    const more = urls.length > MOST_ADDRESSES && note(`and ${number(urls.length - MOST_ADDRESSES)} more`);
    return urls.length ? [note(`${plural(urls.length, noun)} ${op}:`), ...lines, more] : [];
  });
}

export function diffBox(values) {
  const box = later(async () => {
    const diff = await get("diff", values);
    const passage = (pieces) => element("p", {}, pieces.map(({ op, text }) => element(TAGS[op], {}, text)));
    return [
      diff.note && note(`${times(diff.note)}.`),
      ...diff.passages.map(passage),
      diff.more > 0 && note(`opic diff shows ${plural(diff.more, "more passage")}.`),
      ...addresses("link", diff.links),
      ...addresses("image", diff.images),
    ];
  });
  box.className = "diff";
  return box;
}

// The fields of a page's records that have changed. That reads the whole site, so it may wait for a click.
export function valuesBox(query, signal) {
  const box = later(async (box) => {
    const answer = get("values", query, signal);
    const { values } = await (query.asked ? withProgress(box, "scanning", signal, answer) : answer);
    if (!values) return button("Show the fields that changed", () => box.replaceWith(valuesBox({ ...query, asked: 1 }, signal)));
    if (!values.length) return query.asked && note("No field of a table has changed.");
    const line = ({ record, column, from, to }) => [
      record ? `${record}: ${column}` : column,
      ...[element("del", {}, from ?? "(none)"), " → ", element("ins", {}, to ?? "(none)")],
    ];
    return element("dl", {}, pairs(values.map(line)));
  });
  box.className = "values";
  return box;
}
