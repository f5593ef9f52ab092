// Everything from the crawl reaches the page as a text node: no markup is ever built from strings.

const token = new URLSearchParams(location.search).get("token");
const $ = (selector) => document.querySelector(selector);
const CHART_POINTS = 60;
let latest = null;
let messageTimer;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Nodes that have not changed stay, so a refresh takes away neither the focus nor a selection.
function fill(parent, nodes) {
  nodes.forEach((node, at) => {
    const old = parent.children[at];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (node.tagName === "TR") fill(old, [...node.children]);
    else old.replaceWith(node);
  });
  while (parent.children.length > nodes.length) parent.lastElementChild.remove();
}

const number = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const clock = (seconds) => new Date(seconds * 1000).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });
const cell = (className, content, title = "") => element("td", { className, title }, content);
const row = (...cells) => element("tr", {}, ...cells);
const link = (text, title, onclick) => element("button", { className: "link", title, onclick }, text);
const pairs = (list) => list.flatMap(([label, text]) => [element("dt", {}, label), element("dd", {}, text)]);

function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${number(bytes / 1000 ** power, power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function span(seconds) {
  const two = (value) => String(Math.floor(value)).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${two((seconds / 60) % 60)}:${two(seconds % 60)}`;
}

function table(id, rows, ifEmpty) {
  const empty = row(element("td", { className: "quiet", colSpan: 7 }, ifEmpty));
  fill($(`${id} tbody`), rows.length ? rows : [empty]);
}

async function call(path, body) {
  const options = { headers: { Authorization: `Bearer ${token}` } };
  if (body) Object.assign(options, { method: "POST", body: JSON.stringify(body) });
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The console does not answer: is `opic console` still running?");
  });
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function tell(text, className) {
  Object.assign($("#message"), { textContent: text, className, hidden: false });
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("#message").hidden = true), 8000);
}

async function steer(action, body = {}) {
  try {
    tell((await call(action, body)).message, "good");
  } catch (error) {
    tell(error.message, "bad");
    return false;
  }
  refresh("status", showStatus);
  if (body.site) refresh("rankings", showRankings);
  return true;
}

async function explain(url) {
  $("#explain").elements.url.value = url;
  const found = await call(`explain?url=${encodeURIComponent(url)}`).catch((error) => ({
    lines: [["Refused", error.message]],
  }));
  fill($("#explanation"), pairs(found.lines));
  $("#explanation").scrollIntoView({ block: "nearest" });
}

// A history row is [seconds into the run, pages, bytes, queued].
function rates(history, column) {
  const end = history.at(-1)?.[0] ?? 0;
  const step = Math.min(Math.max(end / CHART_POINTS, 2), end / 2);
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
  const end = points.at(-1)?.[0] || 1;
  const peak = Math.max(0, ...points.map(([, value]) => value));
  const line = points.map(([at, value]) => `${(100 * at) / end},${100 - (95 * value) / (peak || 1)}`).join(" ");
  const labels = ["start", `peak ${format(peak)}`, span(end)].map((text) => element("span", {}, text));
  fill($(id), [
    element("div", {}, element("strong", {}, headline), element("span", { className: "quiet" }, remark)),
    shape(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      shape("polygon", { points: `0,100 ${line} 100,100` }),
      shape("polyline", { points: line }),
    ),
    element("div", { className: "axis" }, ...labels),
  ]);
}

function showCharts({ run, history, state, running, counts, added }) {
  const suffix = running ? "in this run" : "in the last run; average rate";
  for (const [id, column, total, format, whole] of [
    ["#pages-chart", 1, run?.pages ?? 0, (value) => number(value, 1), number],
    ["#bytes-chart", 2, run?.bytes ?? 0, size, size],
  ]) {
    const points = rates(history, column);
    const now = running ? (points.at(-1)?.[1] ?? 0) : total / (run?.seconds || 1);
    chart(id, points, format(state === "paused" ? 0 : now), `${whole(total)} ${suffix}`, format);
  }
  const queue = history.map((sample) => [sample[0], sample[3]]);
  if (queue.length) queue.unshift([0, queue[0][1]]);
  chart("#queue-chart", queue, number(counts.queued), added ? `URLs, and ${added} added` : "URLs", number);
}

function showSteering(steering) {
  for (const input of $("#limits").querySelectorAll("input")) {
    // A field that has been typed in keeps its text until it is sent.
    input.defaultValue = steering[input.name] ?? "";
  }
  const rule = (text, body) =>
    element("button", { title: "Clear", onclick: () => steer("set", body) }, `${text} ×`);
  fill($("#rules"), [
    ...steering.blocked.map((site) => rule(`${site}: blocked`, { site, blocked: false })),
    ...Object.entries(steering.delays).map(([site, delay]) => rule(`${site}: ${delay} s`, { site, delay: null })),
  ]);
}

function showWorkers(swarm) {
  $("#swarm").hidden = !swarm;
  const tones = { running: "good", silent: "bad", left: "quiet" };
  const rows = (swarm?.workers ?? []).map((worker) =>
    row(
      cell("cut", worker.name),
      cell(tones[worker.state], worker.state, `last heard ${worker.last_heard}`),
      cell("cut", worker.host, `pid ${worker.pid}`),
      cell("number", number(worker.rate, 1)),
      cell("number", number(worker.in_flight)),
      cell("number", number(worker.pages)),
      cell("number", size(worker.bytes)),
    ),
  );
  table("#workers", rows, "No worker has joined yet.");
}

function showStatus(status) {
  const { run, state, counts, steering, swarm } = (latest = status);
  const tone = { running: "good", paused: "warn", "cut short": "bad" }[state] ?? "quiet";
  Object.assign($("#state"), { textContent: state, className: `pill ${tone}` });
  document.title = `opic: ${state}`;
  $("#store").textContent = status.store;
  Object.assign($("#pause"), { textContent: steering.paused ? "Resume" : "Pause", disabled: false });
  $("#stop").disabled = !status.running;
  showCharts(status);
  showSteering(steering);
  const ending = run?.finish_reason ? `ended (${run.finish_reason})` : "not running";
  const living = swarm?.workers.filter((worker) => worker.state === "running").length;
  const working = swarm ? `${living} running, ${number(swarm.leased)} leases` : `pid ${run?.pid}`;
  showWorkers(swarm);
  fill($("#process"), pairs([
    [swarm ? "Swarm" : "Process", status.running ? working : ending + (steering.paused ? "; the next starts paused" : "")],
    ["Spider", run ? `${status.spider}, ${run.mode} mode` : "none yet"],
    ["Started", run ? `${clock(run.started)}, for ${span(run.seconds)}` : "never"],
    ["Fetched", `${number(counts.fetched)} pages; ${number(status.sites)} sites known`],
    ["Not fetched", ["failed", "gone", "excluded"].map((name) => `${number(counts[name])} ${name}`).join(", ")],
    swarm
      ? ["In Redis", size(swarm.memory_bytes) + (swarm.full ? ": full, raise its maxmemory" : "")]
      : ["On disk", size(status.disk_bytes)],
  ]));
  const tones = { failed: "bad", gone: "bad", queued: "warn" };
  const causes = status.causes.map(({ state, cause, count }) =>
    row(cell("cut", cause), cell(tones[state] ?? "quiet", state), cell("number", number(count))),
  );
  table("#causes", causes, "None.");
}

function siteRow(site, ranked) {
  const state = site.blocked ? "blocked" : site.condition || (site.queued ? "ready" : "done");
  const tone = site.blocked ? "bad" : site.condition ? "warn" : site.queued ? "good" : "quiet";
  const toggle = () => steer("set", { site: site.site, blocked: !site.blocked });
  return row(
    cell("number", ranked ? number(site.siterank ?? 0, 4) : number(site.importance, 1)),
    cell("cut", site.site, site.site),
    cell("number", number(site.fetched)),
    cell("number", number(site.queued)),
    cell("number", site.delay === null ? "" : `${Number(site.delay.toFixed(2))} s`),
    cell(`cut ${tone}`, state, state),
    cell("number", link(site.blocked ? "Unblock" : "Block", site.site, toggle)),
  );
}

function showRankings({ pages, sites }) {
  const rows = pages.map(({ url, title, importance, value }) =>
    row(
      cell("number", number(value ?? importance, 2)),
      cell("cut", link(url, `Explain ${url}`, () => explain(url))),
      cell("cut", title, title),
    ),
  );
  $("#score-heading").textContent = pages[0]?.value === null ? "Importance" : "Value";
  table("#pages", rows, "No page has been fetched yet.");
  const ranked = Boolean(sites[0]?.siterank);
  $("#sites-heading").textContent = ranked ? "Sites by SiteRank" : "Sites by importance, until opic rank is run";
  $("#rank-heading").textContent = ranked ? "SiteRank" : "Importance";
  table("#sites", sites.map((site) => siteRow(site, ranked)), "No site is known yet.");
}

const troubles = {};

async function refresh(name, show) {
  try {
    show(await call(name));
    delete troubles[name];
  } catch (error) {
    troubles[name] = error.message;
  }
  const [first] = Object.values(troubles);
  Object.assign($("#trouble"), { textContent: first ?? "", hidden: !first });
}

async function keepFresh(name, show, seconds) {
  if (!document.hidden) await refresh(name, show);
  setTimeout(keepFresh, document.hidden ? 500 : seconds * 1000, name, show, seconds);
}

function onSubmit(id, send) {
  $(id).onsubmit = async (event) => {
    event.preventDefault();
    if (await send(Object.fromEntries(new FormData(event.target)), event.submitter)) event.target.reset();
  };
}

$("#pause").onclick = () => steer(latest.steering.paused ? "resume" : "pause");
$("#stop").onclick = () => confirm("Stop the crawl? Only a terminal can start it again.") && steer("stop");
onSubmit("#limits", (values) => steer("set", values));
onSubmit("#site", ({ site, delay }, button) =>
  steer("set", button.value === "block" ? { site, blocked: true } : { site, delay }),
);
onSubmit("#add", ({ urls }) => steer("add", { urls: urls.trim().split(/\s+/) }));
onSubmit("#explain", ({ url }) => explain(url));
keepFresh("status", showStatus, 1);
keepFresh("rankings", showRankings, 3);
