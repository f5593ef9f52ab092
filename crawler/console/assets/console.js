// Shows the view that the address names, such as #/pages?state=failed.

import { address } from "./api.js";
import { changes } from "./changes.js";
import { $, onSubmit } from "./dom.js";
import { pages } from "./lists.js";
import { overview } from "./overview.js";
import { page } from "./page.js";
import { search } from "./search.js";
import { site, sites } from "./sites.js";
import { startStatus } from "./status.js";

// Each takes the element to fill, the address's values, and a signal that aborts when it is left.
const VIEWS = new Map(Object.entries({ pages, page, sites, site, changes, search }));
let shown = new AbortController();

function show() {
  const [, name, query] = location.hash.match(/^#?\/?(\w*)\??(.*)/);
  shown.abort();
  shown = new AbortController();
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = [`#/${name}`, `#/${name}s`].includes(tab.hash) ? "page" : null;
  }
  const main = $("main");
  if (main.contains(document.activeElement)) main.focus({ preventScroll: true });
  main.replaceChildren();
  (VIEWS.get(name) ?? overview)(main, Object.fromEntries(new URLSearchParams(query)), shown.signal);
}

onSubmit($("#explain"), ({ url }) => {
  const wanted = address("page", { url: url.trim() });
  if (location.hash === wanted) show();
  else location.hash = wanted;
});
addEventListener("hashchange", show);
startStatus();
show();
