// The first view: the run's progress, its errors, the controls, and the best pages and sites.

import { address } from "./api.js";
import { showCharts } from "./charts.js";
import { $, element, failure, fill, link, note, pairs, separated, span, table } from "./dom.js";
import { clock, duration, number, plural, size } from "./format.js";
import { countLink, pageLink, stateText } from "./lists.js";
import { keepFresh } from "./live.js";
import { siteTable } from "./sites.js";
import { failedRevisits, watchStatus } from "./status.js";
import { setUpForms, showSteering } from "./steering.js";
import { showWorkers } from "./workers.js";

const SHOWN = 10;
const FRESH_SECONDS = 5;

function showProcess({ run, running, counts, swarm, spider, steering, assets, disk_bytes }, kinds, forecast) {
  const living = swarm?.workers.filter((worker) => ["running", "paused"].includes(worker.state)).length;
  const working = swarm ? `${plural(living, "worker")}, ${plural(swarm.leased, "lease")}` : `pid ${run?.pid}`;
  const idle = `not running${steering.paused ? "; the next run starts paused" : ""}`;
  const states = (names) => separated(names.map((state) => countLink(counts[state], { state }, state)));
  const ofKinds = Object.entries(kinds ?? {}).map(([kind, count]) => countLink(count, { kind }, kind));
  const ofAssets = Object.entries(assets).map(([state, count]) => countLink(count, { state, assets: true }, state));
  const budget = [
    run?.max_pages && `${number(run.pages)} of ${plural(run.max_pages, "page")}`,
    run?.max_time && `${duration(Math.min(run.seconds, run.max_time))} of ${duration(run.max_time)}`,
  ].filter(Boolean);
  const left = `about ${number(forecast?.likely ?? 0)} of ${plural(forecast?.queued ?? 0, "queued URL")} may bring new text`;
  const rows = [
    [swarm ? "Swarm" : "Process", running ? working : idle],
    ["Spider", run ? `${spider}, ${run.mode} mode` : "none yet"],
    ["Started", run ? `${clock(run.started)}, for ${duration(run.seconds)}` : "never"],
    budget.length > 0 && ["Budget", budget.join(", ")],
    ["Pages", states(["fetched", "redirected"])],
    ["Not fetched", states(["failed", "gone", "excluded"])],
    run?.tally?.failed_revisits > 0 && ["Not refreshed", failedRevisits(run.tally.failed_revisits)],
    counts.queued > 0 && forecast && forecast.likely !== null && ["Left to fetch", left],
    ofAssets.length > 0 && ["Assets", separated(ofAssets)],
    kinds && ["Kinds", ofKinds.length ? separated(ofKinds) : span("quiet", "known after a search or opic analyse")],
    swarm ? ["In Redis", size(swarm.memory_bytes)] : ["On disk", size(disk_bytes)],
  ];
  fill($("#process"), pairs(rows.filter(Boolean)));
}

function showCauses({ causes, site_causes }) {
  const ofSites = site_causes.map(({ cause, sites }) => ({
    cause,
    state: "failing",
    count: link(address("sites", { group: "failing" }), plural(sites, "site")),
  }));
  const ofPages = causes.map(({ state, cause, count }) => ({ cause, state, count: countLink(count, { state, cause }) }));
  const columns = [
    ["Cause", "name", (row) => row.cause],
    ["State", "", (row) => stateText(row.state)],
    ["Count", "number", (row) => row.count],
  ];
  fill($("#causes"), table(columns, [...ofSites, ...ofPages], (row) => `${row.state} ${row.cause}`, "None."));
}

function showBest({ pages, age }) {
  const columns = [
    ["Page", "name", (row) => [row.title && element("div", {}, row.title), pageLink(row.url)]],
    [pages[0]?.value === null ? "Importance" : "Value", "number", (row) => number(row.value ?? row.importance, 2)],
  ];
  $("#age").textContent = age > FRESH_SECONDS ? `as of ${number(age)} s ago` : "";
  fill($("#pages"), table(columns, pages.slice(0, SHOWN), (row) => row.url, "No page has been fetched yet."));
}

function showSites({ sites, counts }) {
  const all = [
    link(address("sites"), `${plural(counts.scope, "site")} in scope`),
    counts.outside > 0 && link(address("sites", { group: "outside" }), `${number(counts.outside)} outside it`),
  ];
  const shown = sites.length < counts.scope ? `The first ${sites.length} of ` : "";
  fill($("#sites"), siteTable(sites, false), note(shown, separated(all.filter(Boolean))));
}

export function overview(main, _, signal) {
  main.append($("#overview").content.cloneNode(true));
  setUpForms();
  let kinds = null;
  let forecast = null;
  watchStatus(signal, (status) => {
    showCharts(status);
    showProcess(status, kinds, forecast);
    showCauses(status);
    showSteering(status);
    showWorkers(status);
  });
  keepFresh(signal, 3, "kinds", {}, (found) => (kinds = found.kinds), () => (kinds = null));
  keepFresh(signal, 3, "forecast", {}, (found) => (forecast = found), () => (forecast = null));
  keepFresh(signal, 2, "best", {}, showBest, (error) => fill($("#pages"), failure(error)));
  keepFresh(signal, 2, "sites", { limit: 2 * SHOWN }, showSites, (error) => fill($("#sites"), failure(error)));
}
