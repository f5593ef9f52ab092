// Shows the view that the address names, such as #/pages?state=failed.

import { address } from "./api.js";
import { changes } from "./changes.js";
import { $, onSubmit } from "./dom.js";
import { capitalised } from "./format.js";
import { pages } from "./lists.js";
import { overview } from "./overview.js";
import { page } from "./page.js";
import { go, restorePlace, setTitle, watchPlace } from "./place.js";
import { search } from "./search.js";
import { site } from "./site.js";
import { sites } from "./sites.js";
import { startStatus } from "./status.js";
import { tables } from "./tables.js";

// Each takes the element to fill, the address's values, and a signal that aborts when it is left.
const VIEWS = new Map(Object.entries({ pages, page, sites, site, changes, search, tables }));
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
  restorePlace();
  setTitle(VIEWS.has(name) ? capitalised(name) : "Overview");
  (VIEWS.get(name) ?? overview)(main, Object.fromEntries(new URLSearchParams(query)), shown.signal);
}

onSubmit($("#explain"), ({ url }) => go(address("page", { url: url.trim() })));
watchPlace();
addEventListener("hashchange", show);
startStatus();
show();
