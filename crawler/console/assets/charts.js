// The charts of the latest run. A row of its history is [seconds into the run, pages, bytes, queued].

import { address } from "./api.js";
import { $, element, fill, link, span } from "./dom.js";
import { duration, number, plural, size } from "./format.js";

const POINTS = 60;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function rates(history, column) {
  const end = history.at(-1)?.[0] ?? 0;
  const step = Math.min(Math.max(end / POINTS, 2), end / 2);
  const points = [];
  let from = [0, 0, 0];
  for (const sample of history) {
    const seconds = sample[0] - from[0];
    if (seconds <= 0 || (sample[0] < end && Math.min(seconds, end - sample[0]) < step)) continue;
    points.push([sample[0], (sample[column] - from[column]) / seconds]);
    from = sample;
  }
  return points.length ? [[0, points[0][1]], ...points] : [];
}

function chart(id, points, headline, remark, format) {
  const end = points.at(-1)?.[0] ?? 0;
  const peak = Math.max(0, ...points.map(([, value]) => value));
  const line = points.map(([at, value]) => `${(100 * at) / (end || 1)},${100 - (95 * value) / (peak || 1)}`).join(" ");
  fill(
    $(id),
    element("div", {}, element("strong", {}, headline), span("quiet", remark)),
    shape(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      shape("polygon", { points: `0,100 ${line} 100,100` }),
      shape("polyline", { points: line }),
    ),
    element("div", { className: "axis" }, ["start", `peak ${format(peak)}`, duration(end)].map((text) => span("", text))),
  );
}

export function showCharts({ run, history, state, running, counts, added }) {
  for (const [id, column, total, current, format, whole] of [
    ["#pages-chart", 1, run?.pages ?? 0, run?.rate, (value) => number(value, 1), number],
    ["#bytes-chart", 2, run?.bytes ?? 0, run?.byte_rate, size, size],
  ]) {
    const rate = !running ? total / (run?.seconds || 1) : state === "paused" ? 0 : (current ?? 0);
    const remark = running ? `now; ${whole(total)} in this run` : `on average; ${whole(total)} in the last run`;
    chart(id, rates(history, column), format(rate), remark, format);
  }
  const queue = history.map((sample) => [sample[0], sample[3]]);
  if (queue.length) queue.unshift([0, queue[0][1]]);
  const queued = link(address("pages", { state: "queued" }), number(counts.queued));
  const remark = (counts.queued === 1 ? "URL" : "URLs") + (added ? `, and ${plural(added, "new seed")}` : "");
  chart("#queue-chart", queue, queued, remark, number);
}
