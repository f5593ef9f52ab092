// One page: why it was or was not fetched, its text, its versions and its links. Its markup is never loaded.

import { address, get } from "./api.js";
import { diffBox, valuesBox } from "./diff.js";
import { button, element, failure, later, link, note, pairs, paragraphs, section, table } from "./dom.js";
import { readable, size, times } from "./format.js";
import { STATE_COLUMN, URL_COLUMN, pageLink, pager, readPart } from "./lists.js";
import { go, setTitle } from "./place.js";

const LINKS_SHOWN = 15;

function explanation({ lines, site }) {
  const value = (label, text) => (/^https?:\/\/\S+$/.test(text) && label !== "URL" ? pageLink(text) : readable(times(text)));
  const rows = lines.slice(1).map(([label, text]) => [label, value(label, text)]);
  if (site) rows.push(["On", link(address("site", { site }), site)]);
  return element("dl", { id: "explanation" }, pairs(rows));
}

function rest(query, start) {
  const load = async () => {
    const part = await get("text", { ...query, start });
    return [...paragraphs(part.paragraphs), part.next && rest(query, part.next)];
  };
  const more = button("Show more of the text", () => more.replaceWith(later(load)));
  return more;
}

function passage({ headings, paragraphs: lines }) {
  return element("div", { id: "passage" }, note(["The passage that answers", ...headings].join(" › ")), paragraphs(lines));
}

async function mainText({ url, copy, q, passage: wanted }) {
  const page = await get("text", { url, copy, q, passage: wanted });
  if (!page.length) return note("This store has no copy of it.");
  const facts = [page.content_type, size(page.length), page.kind, page.language, page.seen && `the copy from ${times(page.seen)}`];
  const empty = page.analysis_error ? `The analysis gave no text (${page.analysis_error}).` : "It has no text.";
  // A hit is opened to be read, and any other page perhaps for what lies below its text.
  const properties = { className: q || copy ? "text" : "text boxed", tabIndex: 0 };
  const text = element("div", properties, paragraphs(page.paragraphs), page.next && rest({ url, copy, q }, page.next));
  return [
    page.title && element("h3", {}, page.title),
    note(facts.filter(Boolean).join(", ")),
    page.passage && passage(page.passage),
    page.paragraphs.length ? text : note(empty),
  ].filter(Boolean);
}

async function versions(values, signal) {
  const { url } = values;
  const copies = (await get("versions", { url })).versions;
  const columns = [
    ["From", "name", (copy) => times(copy.time)],
    ["Last seen", "number", (copy) => times(copy.last_seen)],
    ["Size", "number", (copy) => size(copy.length)],
    ["Then", "", (copy) => copy.then ?? "current"],
    ["", "number", (copy) => link(address("page", { url, copy: copy.id }), "Read")],
  ];
  const list = table(columns, copies, (copy) => copy.id, "This store has no copy of it.");
  if (copies.length < 2 && !values.old) return list;
  const pair = { old: values.old ?? copies[1].id, new: values.new ?? copies[0].id };
  const choice = (text, name) => {
    const options = copies.map((copy) => element("option", { value: copy.id, selected: copy.id === pair[name] }, times(copy.time)));
    return element("label", {}, text, element("select", { name }, options));
  };
  const onchange = () => go(address("page", { ...values, ...Object.fromEntries(new FormData(form)) }), true);
  const form = element("form", { onchange }, choice("Compare", "old"), choice("with", "new"));
  // Fields are compared with those that the page has now.
  const since = copies[0]?.id === pair.new && !copies[0].ended && copies.find((copy) => copy.id === pair.old)?.ended;
  return [list, form, since && valuesBox({ url, since }, signal), diffBox({ url, ...pair })].filter(Boolean);
}

async function links(box, filter, ifEmpty) {
  const part = await readPart(box, filter, "", LINKS_SHOWN);
  const list = table([URL_COLUMN, STATE_COLUMN], part.rows, (row) => row.url, ifEmpty);
  const remark = note(part.remark, " Links marked nofollow are not recorded, so they are left out.");
  return [list, part.rows.length > 0 && pager("pages", filter, part), remark];
}

export async function page(main, values, signal) {
  const found = await get("explain", values).catch((error) => ({ error }));
  if (signal.aborted) return;
  const { url, state, error } = found;
  const name = readable(url ?? values.url ?? "");
  setTitle(name);
  const add = (id, className, title, load) => main.append(Object.assign(section(title, later(load)), { id, className }));
  const addText = () => add("text", "", values.copy ? "Its text then" : "Main text", () => mainText({ ...values, url }));
  const isForReading = !error && (values.copy || (values.q && state === "fetched"));
  main.append(section(name, error ? failure(error) : isForReading ? link(address("page", { url }), "Its record, copies and links") : explanation(found)));
  if (isForReading) return addText();
  if (error || state === "unseen") return;
  if (state === "fetched") addText();
  if (["fetched", "gone", "redirected"].includes(state)) add("versions", "", "Versions", () => versions({ ...values, url }, signal));
  add("incoming", "half", "Pages that link here", (box) => links(box, { links_to: url }, "No fetched page links here."));
  add("outgoing", "half", "Its links", (box) => links(box, { linked_from: url }, "It has none that the crawl knows."));
}
