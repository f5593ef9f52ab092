// What every view has above it: the crawl's state, Pause and Stop, and the banners.

import { $, element, fill } from "./dom.js";
import { keepFresh } from "./live.js";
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

function showState(state, tone, trouble = "") {
  Object.assign($("#state"), { textContent: state, className: `pill ${tone}` });
  Object.assign($("#trouble"), { textContent: trouble, hidden: !trouble });
  document.title = `opic: ${state}`;
  document.body.classList.toggle("stale", Boolean(trouble));
}

const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));

function notice({ tone, text, remedies }) {
  const lines = [element("strong", {}, withCode(text)), ...remedies.map((one) => element("span", {}, withCode(one)))];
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
