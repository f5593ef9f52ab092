// The tables that the pages hold, each with its columns, examples and a download.

import { csvAddress, get } from "./api.js";
import { element, later, note, section, table } from "./dom.js";
import { number, plural } from "./format.js";
import { pageLink } from "./lists.js";
import { withProgress } from "./status.js";

const OPEN = 3;
const LONGEST_EXAMPLE = 80;
const KINDS = { page: "one for each page", entry: "entries of lists", row: "rows of HTML tables", own: "the crawl file's fields" };

const short = (text) => ([...text].length > LONGEST_EXAMPLE ? `${[...text].slice(0, LONGEST_EXAMPLE).join("")}…` : text);

function found({ name, main, kind, records, url, columns, further_columns }, at) {
  const layout = [
    ["Column", "column", (one) => one.name],
    ["Type", "", (one) => [one.type, one.currency].filter(Boolean).join(" ")],
    ["Filled", "number", (one) => `${number((100 * one.filled) / (records || 1))}%`],
    ["Examples", "name", (one) => one.examples.slice(0, 3).map(short).join(" · ")],
  ];
  const download = element("a", { href: csvAddress("records", { table: name }), download: `${name}.csv` }, "Download CSV");
  const heading = [element("strong", {}, name), `${main ? " (main)" : ""}: ${plural(records, "record")}, ${KINDS[kind]}`];
  const parts = [
    element("p", { className: "pager" }, download, url && element("span", {}, "such as ", pageLink(url))),
    table(layout, columns, (one) => one.name, "It has no column."),
    further_columns.length > 0 && note(`With opic export --fields also: ${further_columns.join(", ")}`),
  ];
  return element("article", {}, element("details", { open: at < OPEN }, element("summary", {}, heading), parts));
}

export function tables(main, _, signal) {
  const box = later(async (box) => {
    const { tables } = await withProgress(box, "scanning", signal, get("tables", {}, signal));
    return tables.length ? tables.map(found) : note("No table was found: that takes three pages or entries of one form.");
  });
  main.append(Object.assign(section("Tables found in the pages", box), { id: "tables" }));
}
