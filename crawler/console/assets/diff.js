// What changed between two copies of a page, word by word.

import { get } from "./api.js";
import { element, later, note } from "./dom.js";
import { number, plural, times } from "./format.js";

const TAGS = { same: "span", removed: "del", added: "ins" };
const MOST_ADDRESSES = 50;

function addresses(noun, changed) {
  return Object.entries(changed).flatMap(([op, urls]) => {
    const lines = urls.slice(0, MOST_ADDRESSES).map((url) => element("p", {}, element(TAGS[op], {}, url)));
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
