// Searching the stored pages.

import { address, get } from "./api.js";
import { button, element, later, link, marked, note, onSubmit, paragraphs, section } from "./dom.js";
import { readable } from "./format.js";
import { go, setTitle } from "./place.js";
import { withProgress } from "./status.js";

const STEP = 20;
const MOST = 1000;
const KINDS = ["content", "list", "view", "login", "error"];

function hit({ url, title, snippet, headings, passage, paragraphs: lines }, q) {
  const place = [readable(url), ...headings.filter((name) => !title.includes(name))].join(" › ");
  const heading = element("h3", {}, link(address("page", { url, q, passage }), title || readable(url)));
  const whole = element("details", {}, element("summary", { dir: "auto" }, marked(snippet)), paragraphs(lines));
  return element("article", {}, heading, element("p", { className: "good" }, place), whole);
}

async function results(box, values, signal) {
  const limit = Number(values.limit ?? STEP);
  const { hits, worker } = await withProgress(box, "indexing", signal, get("search", { ...values, limit }));
  const more = button("More", () => go(address("search", { ...values, limit: Math.min(2 * limit, MOST) }), true));
  return [
    worker && note(`Only the pages that the worker ${worker} fetched; opic merge joins the whole swarm's.`),
    ...(hits.length ? hits.map((one) => hit(one, values.q)) : [note("No page matches.")]),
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
  onSubmit(form, (given) => go(address("search", given)));
  if (values.q) setTitle(values.q);
  const found = values.q && Object.assign(later((box) => results(box, values, signal)), { id: "hits" });
  main.append(section("Search", form, found));
  words.focus({ preventScroll: true });
}
