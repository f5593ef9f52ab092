// One site: its state, its wall if it is held, and its URL families.

import { address, get } from "./api.js";
import { button, element, link, note, pairs, section, separated, table } from "./dom.js";
import { number, readable, times } from "./format.js";
import { STATES, countLink, pageLink } from "./lists.js";
import { refreshAll } from "./live.js";
import { setTitle } from "./place.js";
import { blockButton, delay, live, siteState } from "./sites.js";
import { setForSite, steer } from "./steering.js";

const TONES = { productive: "good", lifted: "good", barren: "quiet", "set aside": "warn" };
const LEGEND = [
  ["Family", "the URLs of one shape, where * is any name or value. An indented line is a part of the family above it, and parts may overlap"],
  ["Yield", "how much new content its recent pages brought, from 0 to 1"],
  ["productive, barren", "it brings new content; it brings little, and is fetched late"],
  ["set aside", "only a sample of its further URLs is fetched, or by hand none"],
  ["lifted", "its URLs are fetched whatever they bring"],
];

function familyTable({ site, families }) {
  const choice = (family, text, fetch) =>
    button(family.fetch === fetch ? "Undo" : text, () =>
      setForSite(`${text} ${family.pattern}?`, { site, family: family.pattern, fetch: family.fetch === fetch ? null : fetch }),
    );
  const listed = (family, state) => address("pages", { site, family: family.pattern, state });
  const state = (family) => {
    const text = family.state + (family.fetch ? " by hand" : "");
    return element("span", { className: TONES[family.state], title: family.why ?? "" }, text);
  };
  const name = (row) => {
    const example = row.example && element("div", { className: "quiet" }, `such as ${readable(row.example)}`);
    return element("div", { className: row.part_of ? "part" : "" }, link(listed(row), readable(row.pattern)), example);
  };
  const columns = [
    ["Family", "name", name],
    ["Fetches", "number", (row) => (row.fetched === null ? "" : number(row.fetched))],
    ["With new content", "number", (row) => (row.productive === null ? "" : number(row.productive))],
    ["Yield", "number", (row) => row.yield !== null && [element("meter", { value: row.yield }), number(row.yield, 2)]],
    ["URLs set aside", "number", (row) => row.set_aside > 0 && link(listed(row, "excluded"), number(row.set_aside))],
    ["State", "", state],
    ["", "number", (row) => choice(row, "Lift", "always")],
    ["", "number", (row) => choice(row, "Set aside", "never")],
  ];
  return table(columns, families, (row) => row.pattern, "None of its pages has been fetched yet.");
}

function evidence({ wall, stored }) {
  if (!wall) return note("This store has kept no reply of the wall.");
  const side = (title, facts, text) =>
    element("div", {}, element("h3", {}, title), note(...facts), text.split("\n").map((line) => element("p", { dir: "auto" }, line)));
  const reply = [pageLink(wall.url), `, status ${wall.status}`, wall.location && `, to ${readable(wall.location)}`];
  return element(
    "div",
    { className: "sides" },
    side("What it shows now", reply, wall.text),
    stored ? side("What is stored", [pageLink(stored.url), `, ${times(stored.seen)}`], stored.text) : note("No page of it is stored."),
  );
}

function held({ site, walls, is_accepted }, shown) {
  const accept = element("button", { onclick: () => confirm(`Let this replace the stored pages of ${site}?`) && steer("accept", { site }) }, "Accept");
  const action = is_accepted
    ? note("Accepted. Its pages take their new state at the next refresh.")
    : element("p", {}, accept, " If this is how the site really is now, the next refresh stores it, and the copies become versions.");
  return Object.assign(section(`Held: it ${walls.join(" and ")}`, shown, action), { id: "wall" });
}

export function site(main, values, signal) {
  setTitle(values.site ?? "");
  let found = null;
  let asked;
  live(main, "families", signal, "site", values, (site) => {
    if (site.walls.length && asked !== String(site.walls)) {
      asked = String(site.walls);
      get("wall", { site: site.site })
        .catch(() => ({ wall: null }))
        .then((answer) => ((found = answer), refreshAll()));
    }
    const rows = [
      ["State", siteState(site), " ", blockButton(site)],
      ["Pages", separated(STATES.map((state) => countLink(site[state], { site: site.site, state }, state)))],
      site.address && ["Address", site.address],
      site.delay !== null && ["Delay", delay(site)],
      site.latency && ["Latency", `${number(site.latency * 1000)} ms`],
    ];
    return [
      section(site.site, element("dl", {}, pairs(rows.filter(Boolean)))),
      site.walls.length > 0 && held(site, found ? evidence(found) : note("Loading…")),
      section("Where the budget went", familyTable(site), element("dl", { className: "legend" }, pairs(LEGEND))),
    ];
  });
}
