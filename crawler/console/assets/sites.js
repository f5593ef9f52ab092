// The list of sites, and the parts that the view of one site shares.

import { address } from "./api.js";
import { button, element, failure, fill, link, section, span, table, tabs } from "./dom.js";
import { number, times } from "./format.js";
import { countLink } from "./lists.js";
import { keepFresh } from "./live.js";
import { block } from "./steering.js";

const PAGE_SIZE = 50;
const GROUPS = { scope: "in scope", failing: "failing", outside: "outside the scope" };

export function siteState(site, brief) {
  if (site.blocked) return span("bad", "blocked");
  if (site.condition) return span("warn", brief && site.reason ? site.reason : times(site.condition));
  if (site.queued) return span("good", "ready");
  return span("quiet", site.fetched + site.redirected + site.failed + site.gone ? "done" : "not crawled");
}

export const delay = (site) => (site.delay === null ? "" : `${Number(site.delay.toFixed(2))} s`);
export const blockButton = (site) => button(site.blocked ? "Unblock" : "Block", () => block(site.site, !site.blocked), site.site);

export function siteTable(sites, whole) {
  const count = (heading, state) => [heading, "number", (site) => countLink(site[state], { site: site.site, state })];
  const columns = [
    ["Site", "name", (site) => link(address("site", { site: site.site }), site.site)],
    sites[0]?.siterank && ["SiteRank", "number", (site) => number(site.siterank ?? 0, 4)],
    count("Fetched", "fetched"),
    count("Queued", "queued"),
    ...(whole ? [count("Failed", "failed"), count("Excluded", "excluded")] : []),
    ["Delay", "number", delay],
    ["State", "state", (site) => siteState(site, !whole)],
    ["", "number", blockButton],
  ];
  return table(columns.filter(Boolean), sites, (site) => site.site, "There is no such site.");
}

export function live(main, id, signal, name, values, content) {
  const box = element("div", { id, className: "contents" }, section("Loading…"));
  main.append(box);
  const fail = (error) => fill(box, section(values.site ?? "Sites", failure(error)));
  keepFresh(signal, 2, name, values, (found) => fill(box, content(found)), fail);
}

export function sites(main, { group = "scope", start: given = 0 }, signal) {
  const start = Number(given);
  live(main, "sites", signal, "sites", { group, start: given, limit: PAGE_SIZE }, ({ sites, counts }) => {
    const tab = ([name, text]) => [address("sites", { group: name }), `${number(counts[name])} ${text}`, name === group];
    const end = start + sites.length;
    const pager = [
      sites.length > 0 && span("", `${number(start + 1)} to ${number(end)} of ${number(counts[group])}`),
      start > 0 && link(address("sites", { group, start: Math.max(start - PAGE_SIZE, 0) }), "Previous"),
      end < counts[group] && link(address("sites", { group, start: end }), "Next"),
    ];
    return section("Sites", tabs(Object.entries(GROUPS).map(tab)), siteTable(sites, true), element("p", { className: "pager" }, pager));
  });
}
