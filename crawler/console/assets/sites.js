// The list of sites, and one site with its URL families.

import { address } from "./api.js";
import { button, element, failure, fill, link, note, pairs, section, separated, span, table, tabs } from "./dom.js";
import { number, times } from "./format.js";
import { STATES, countLink } from "./lists.js";
import { keepFresh } from "./live.js";
import { block, steer } from "./steering.js";

const PAGE_SIZE = 50;
const GROUPS = { scope: "in scope", failing: "failing", outside: "outside the scope" };
const FAMILY_TONES = { productive: "good", lifted: "good", barren: "quiet", "set aside": "warn" };

function siteState(site, brief) {
  if (site.blocked) return span("bad", "blocked");
  if (site.condition) return span("warn", brief && site.reason ? site.reason : times(site.condition));
  if (site.queued) return span("good", "ready");
  return span("quiet", site.fetched + site.redirected + site.failed + site.gone ? "done" : "not crawled");
}

const delay = (site) => (site.delay === null ? "" : `${Number(site.delay.toFixed(2))} s`);
const blockButton = (site) => button(site.blocked ? "Unblock" : "Block", () => block(site.site, !site.blocked), site.site);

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

function live(main, id, signal, name, values, content) {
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

function familyTable({ site, families }) {
  const choice = (family, text, fetch) =>
    button(family.fetch === fetch ? "Undo" : text, () =>
      steer("set", { site, family: family.pattern, fetch: family.fetch === fetch ? null : fetch }),
    );
  const listed = (family, state) => address("pages", { site, family: family.pattern, state });
  const state = (family) => {
    const text = family.state + (family.fetch ? " by hand" : "");
    const shown = element("span", { className: FAMILY_TONES[family.state], title: family.why ?? "" }, text);
    return family.fetch === "never" ? link(listed(family, "excluded"), shown) : shown;
  };
  const columns = [
    ["Family", "name", (row) => element("a", { href: listed(row), className: row.part_of ? "part" : "" }, row.pattern)],
    ["Fetches", "number", (row) => (row.fetched === null ? "" : number(row.fetched))],
    ["With new content", "number", (row) => (row.productive === null ? "" : number(row.productive))],
    ["Yield", "number", (row) => row.yield !== null && [element("meter", { value: row.yield }), number(row.yield, 2)]],
    ["URLs set aside", "number", (row) => row.set_aside > 0 && link(listed(row, "excluded"), number(row.set_aside))],
    ["State", "", state],
    ["", "number", (row) => choice(row, "Lift", "always")],
    ["", "number", (row) => choice(row, "Set aside", "never")],
  ];
  return table(columns, families, (row) => row.pattern, "Nothing has been learned about its URLs yet.");
}

export function site(main, values, signal) {
  live(main, "families", signal, "site", values, (site) => {
    const rows = [
      ["State", siteState(site), " ", blockButton(site)],
      ["Pages", separated(STATES.map((state) => countLink(site[state], { site: site.site, state }, state)))],
      site.address && ["Address", site.address],
      site.delay !== null && ["Delay", delay(site)],
      site.latency && ["Latency", `${number(site.latency * 1000)} ms`],
    ];
    const legend = note(
      "A family is the URLs of one shape. An indented line is a part of the family above it, and parts may overlap. ",
      "Yield is how much new content its recent pages brought, from 0 to 1.",
    );
    return [
      section(site.site, element("dl", {}, pairs(rows.filter(Boolean)))),
      section("Where the budget went", legend, familyTable(site)),
    ];
  });
}
