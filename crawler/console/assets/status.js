// What every view has above it: the crawl's state, Pause and Stop, and the banners.

import { address } from "./api.js";
import { $, element, fill, link, note, separated } from "./dom.js";
import { number, plural } from "./format.js";
import { keepFresh } from "./live.js";
import { setState } from "./place.js";
import { steer } from "./steering.js";

const TONES = { running: "good", paused: "warn", incomplete: "warn", failed: "bad", "cut short": "bad" };
const watchers = new Set();
let latest = null;

// Calls `show` with each status, until `signal` aborts.
export function watchStatus(signal, show) {
  watchers.add(show);
  signal.addEventListener("abort", () => watchers.delete(show));
  if (latest) show(latest);
}

// Waits for an answer, and meanwhile shows in `box` the progress that the status has under `name`.
export function withProgress(box, name, signal, answer) {
  let waiting = true;
  watchStatus(signal, ({ [name]: work }) => {
    if (waiting && work) fill(box, note(`${work.step}: ${number(work.done)} of ${plural(work.total, "page")}…`));
  });
  return answer.finally(() => (waiting = false));
}

export const failedRevisits = (count) => link(address("pages", { revisit: "failed" }), `${plural(count, "revisit")} failed`);

function showState(state, tone, trouble = "") {
  Object.assign($("#state"), { textContent: state, className: `pill ${tone}` });
  Object.assign($("#trouble"), { textContent: trouble, hidden: !trouble });
  setState(state);
  document.body.classList.toggle("stale", Boolean(trouble));
}

const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));

function notice({ tone, text, remedies, sites = [], failed_revisits }) {
  const leads = sites.map((site) => link(address("site", { site }), `See what ${site} shows`));
  if (failed_revisits) leads.push(failedRevisits(failed_revisits));
  const lines = [element("strong", {}, withCode(text)), ...remedies.map((one) => element("span", {}, withCode(one)))];
  if (leads.length) lines.push(element("span", {}, separated(leads, " · ")));
  return element("p", { className: `notice ${tone}` }, lines);
}

function show(status) {
  latest = status;
  const isSpent = ["max_pages", "max_time"].includes(status.run?.finish_reason) && status.state === "finished";
  const state = isSpent ? "budget spent" : status.state;
  showState(state, TONES[state] ?? "quiet");
  $("#store").textContent = $("#store").title = status.store;
  Object.assign($("#pause"), { textContent: status.steering.paused ? "Resume" : "Pause", disabled: false });
  $("#stop").disabled = !status.running;
  fill($("#notices"), status.notices.map(notice));
  watchers.forEach((watcher) => watcher(status));
}

function fail(error) {
  showState("unknown", "bad", error.message.replaceAll("`", ""));
  $("#pause").disabled = $("#stop").disabled = true;
}

export function startStatus() {
  $("#pause").onclick = () => steer(latest.steering.paused ? "resume" : "pause");
  $("#stop").onclick = () => confirm("Stop the crawl? Only a terminal can start it again.") && steer("stop");
  keepFresh(null, 1, "status", {}, show, fail);
}
