// The processes of `--workers`, or a swarm's members and the slots that each holds.

import { $, element, fill, note, span, table } from "./dom.js";
import { number, plural, size, times } from "./format.js";

const TONES = { running: "good", paused: "warn", starting: "warn", silent: "bad", died: "bad" };
const STATE = ["State", "", (row) => span(TONES[row.state] ?? "quiet", row.cause ? `${row.state} (${row.cause})` : row.state)];
const IN_FLIGHT = ["In flight", "number", (row) => number(row.in_flight)];
const COLOURS = 8;

const square = (at, title = "") => element("span", { className: `slot ${at < 0 ? "" : `member${at % COLOURS}`}`, title });

function members({ workers, partitions }) {
  const columns = [
    ["Worker", "name", (row) => [square(row.slots.length ? workers.indexOf(row) : -1), " ", row.name]],
    STATE,
    ["Host", "", (row) => `${row.host}, pid ${row.pid}`],
    ["Last heard", "", (row) => times(row.last_heard)],
    ["Slots", "number", (row) => number(row.slots.length)],
    ["Pages/s", "number", (row) => number(row.rate, 1)],
    IN_FLIGHT,
    ["Pages", "number", (row) => number(row.pages)],
    ["Bytes", "number", (row) => size(row.bytes)],
  ];
  const holders = new Map(workers.flatMap((row, at) => row.slots.map((slot) => [slot, at])));
  const slots = Array.from({ length: partitions }, (_, slot) =>
    square(holders.get(slot) ?? -1, `slot ${slot}: ${workers[holders.get(slot)]?.name ?? "nobody"}`),
  );
  const legend = `Each domain lies in one of ${plural(partitions, "slot")}, and ${number(holders.size)} are held by a worker.`;
  return [table(columns, workers, (row) => row.name, "No worker has joined yet."), [note(legend), element("div", {}, slots)]];
}

function processes(workers) {
  const requests = ["Requests", "number", (row) => number(row.requests)];
  return [table([["Process", "name", (row) => `pid ${row.pid}`], STATE, requests, IN_FLIGHT], workers, (row) => row.pid), []];
}

export function showWorkers({ swarm, run }) {
  $("#swarm").hidden = !swarm && !run?.workers?.length;
  if ($("#swarm").hidden) return;
  const [list, slots] = swarm ? members(swarm) : processes(run.workers);
  fill($("#workers"), list);
  fill($("#slots"), slots);
}
