// One page: why it was or was not fetched, its text, its versions and its links. Its markup is never loaded.

import { address, get } from "./api.js";
import { diffBox } from "./diff.js";
import { element, failure, later, link, note, pairs, section, table } from "./dom.js";
import { size, times } from "./format.js";
import { STATE_COLUMN, URL_COLUMN, pageLink, pager, readPart } from "./lists.js";

const LINKS_SHOWN = 15;

function explanation({ lines, site }) {
  const value = (label, text) => (/^https?:\/\/\S+$/.test(text) && label !== "URL" ? pageLink(text) : times(text));
  const rows = lines.slice(1).map(([label, text]) => [label, value(label, text)]);
  if (site) rows.push(["On", link(address("site", { site }), site)]);
  return element("dl", { id: "explanation" }, pairs(rows));
}

async function mainText(url) {
  const page = await get("text", { url });
  if (!page.length) return note("This store has no copy of it.");
  const facts = [page.content_type, size(page.length), page.kind, page.language].filter(Boolean).join(", ");
  const empty = page.analysis_error ? `The analysis gave no text (${page.analysis_error}).` : "It has no text.";
  const paragraphs = page.text.split("\n").filter((line) => line.trim()).map((line) => element("p", { dir: "auto" }, line));
  return [
    page.title && element("h3", {}, page.title),
    note(facts),
    page.text ? element("div", { className: "text", tabIndex: 0 }, paragraphs) : note(empty),
    page.cut && note("The text goes on; opic export has all of it."),
  ].filter(Boolean);
}

async function versions(url) {
  const copies = (await get("versions", { url })).versions;
  const columns = [
    ["From", "name", (copy) => times(copy.time)],
    ["Last seen", "number", (copy) => times(copy.last_seen)],
    ["Size", "number", (copy) => size(copy.length)],
    ["Then", "", (copy) => copy.then ?? "current"],
  ];
  const list = table(columns, copies, (copy) => copies.indexOf(copy), "This store has no copy of it.");
  if (copies.length < 2) return list;
  const choice = (name, chosen) => {
    const options = copies.map((copy, at) => element("option", { value: at, selected: at === chosen }, times(copy.time)));
    return element("select", { name }, options);
  };
  const [old, recent] = [choice("old", 1), choice("new", 0)];
  const shown = element("div", {});
  const compare = () => shown.replaceChildren(diffBox({ url, old: old.value, new: recent.value }));
  compare();
  const form = element("form", { onchange: compare }, element("label", {}, "Compare", old), element("label", {}, "with", recent));
  return [list, form, shown];
}

async function links(box, filter, ifEmpty) {
  const part = await readPart(box, filter, "", LINKS_SHOWN);
  const list = table([URL_COLUMN, STATE_COLUMN], part.rows, (row) => row.url, ifEmpty);
  return [part.remark && note(part.remark), list, part.rows.length > 0 && pager("pages", filter, part)];
}

export async function page(main, values, signal) {
  const found = await get("explain", values).catch((error) => ({ error }));
  if (signal.aborted) return;
  const { url, state, error } = found;
  main.append(section(url ?? values.url ?? "", error ? failure(error) : explanation(found)));
  if (error || state === "unseen") return;
  const add = (id, className, title, load) => main.append(Object.assign(section(title, later(load)), { id, className }));
  if (state === "fetched") add("text", "", "Main text", () => mainText(url));
  if (["fetched", "gone", "redirected"].includes(state)) add("versions", "", "Versions", () => versions(url));
  add("incoming", "half", "Pages that link here", (box) => links(box, { links_to: url }, "No fetched page links here."));
  add("outgoing", "half", "Its links", (box) => links(box, { linked_from: url }, "It has none that the crawl knows."));
}
