// Keeping what is shown up to date: repeated requests, which end with their view.

import { get } from "./api.js";

const refreshers = new Set();

// Calls `show` with each answer, and `fail` with each error, until `signal` aborts.
export function keepFresh(signal, seconds, name, values, show, fail) {
  let timer;
  let turn = 0;
  async function refresh() {
    const mine = ++turn;
    clearTimeout(timer);
    const [answer] = document.hidden && mine > 1 ? [] : await Promise.allSettled([get(name, values)]);
    if (mine !== turn || signal?.aborted) return;
    timer = setTimeout(refresh, answer ? seconds * 1000 : 500);
    if (answer?.status === "fulfilled") show(answer.value);
    else if (answer) fail(answer.reason);
  }
  refreshers.add(refresh);
  signal?.addEventListener("abort", () => {
    refreshers.delete(refresh);
    clearTimeout(timer);
  });
  refresh();
}

export const refreshAll = () => refreshers.forEach((refresh) => refresh());
