// Searching the stored pages.

import { address, get } from "./api.js";
import { element, fill, later, link, note, onSubmit, section } from "./dom.js";
import { number } from "./format.js";
import { watchStatus } from "./status.js";

const STEP = 20;
const MOST = 1000;
const KINDS = ["content", "list", "view", "login", "error"];

function hit({ url, title, snippet, heading_path }) {
  const place = [url, ...heading_path.filter((name) => !title.includes(name))].join(" › ");
  const heading = element("h3", {}, link(address("page", { url }), title || url));
  return element("article", {}, heading, element("p", { className: "good" }, place), element("p", { dir: "auto" }, snippet));
}

async function results(box, values, signal) {
  const limit = Number(values.limit ?? STEP);
  let waiting = true;
  watchStatus(signal, ({ indexing: work }) => {
    if (waiting && work) fill(box, note(`${work.step}: ${number(work.done)} of ${number(work.total)} pages…`));
  });
  const { hits, worker } = await get("search", { ...values, limit }).finally(() => (waiting = false));
  const more = link(address("search", { ...values, limit: Math.min(2 * limit, MOST) }), "More");
  return [
    worker && note(`Only the pages that the worker ${worker} fetched; opic merge joins the whole swarm's.`),
    ...(hits.length ? hits.map(hit) : [note("No page matches.")]),
    hits.length === limit && limit < MOST && element("p", { className: "pager" }, more),
  ];
}

export function search(main, values, signal) {
  const field = (name, placeholder) => element("input", { name, placeholder, value: values[name] ?? "" });
  const kinds = ["", ...KINDS].map((kind) => element("option", { value: kind, selected: kind === values.kind }, kind || "any"));
  const words = field("q", 'a question, "a phrase", -without');
  const form = element(
    "form",
    { id: "search" },
    element("label", { className: "longest" }, "Words", words),
    element("label", { className: "long" }, "Site", field("site", "any")),
    element("label", {}, "Kind", element("select", { name: "kind" }, kinds)),
    element("button", { className: "primary" }, "Search"),
  );
  onSubmit(form, (given) => (location.hash = address("search", given)));
  const found = values.q && Object.assign(later((box) => results(box, values, signal)), { id: "hits" });
  main.append(section("Search", form, found));
  words.focus({ preventScroll: true });
}
