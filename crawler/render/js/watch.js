// Runs before the page's own scripts. While the page waits for nothing else its timers are run early, so
// content that is due in five seconds costs no five seconds.
horizon => {
  const timers = new Map(), later = setTimeout.bind(window), cancel = clearTimeout.bind(window);
  const clock = performance.now.bind(performance), date = Date.now;
  let waiting = 0, ahead = 0, budget = 2000;
  performance.now = () => clock() + ahead;
  Date.now = () => date() + Math.round(ahead);

  for (const name of ['setTimeout', 'setInterval']) {
    const native = window[name].bind(window), repeats = name === 'setInterval';
    window[name] = (action, delay, ...rest) => {
      const wait = Math.max(Number(delay) || 0, 4);
      const timer = {due: clock() + ahead + wait, run() {
        if (repeats) timer.due = clock() + ahead + wait;
        else clearTimeout(id);
        typeof action === 'function' ? action.apply(window, rest) : (0, eval)(String(action));
      }};
      const id = native(timer.run, delay);
      timers.set(id, timer);
      return id;
    };
  }
  window.clearTimeout = window.clearInterval = id => { timers.delete(id); cancel(id); };

  const begin = () => { waiting++; let open = 1; return () => { waiting -= open; open = 0; }; };
  const answer = Response.prototype;
  for (const [owner, name] of [[window, 'fetch'], [answer, 'json'], [answer, 'text']]) {
    const native = owner[name];
    owner[name] = function (...given) { return native.apply(this, given).finally(begin()); };
  }
  const send = XMLHttpRequest.prototype.send;
  XMLHttpRequest.prototype.send = function (...given) {
    const end = begin();
    this.addEventListener('loadend', end);
    try { return send.apply(this, given); } catch (error) { end(); throw error; }
  };
  window.open = () => null;
  delete window.RTCPeerConnection;
  delete window.webkitRTCPeerConnection;

  const busy = () => waiting > 0 || document.readyState !== 'complete';
  const pause = milliseconds => new Promise(resolve => later(resolve, milliseconds));
  const turn = () => new Promise(resolve => {
    const channel = new MessageChannel();
    channel.port1.onmessage = resolve;
    channel.port2.postMessage(0);
  });
  // Returns null while there is more to come, else a measure of the content.
  Object.defineProperty(window, '__opicStep', {value: async mayHurry => {
    await pause(30);
    const scripts = document.scripts.length;
    let ran = false;
    while (mayHurry && !busy() && budget > 0 && document.scripts.length === scripts) {
      let next = null;
      for (const timer of timers.values()) if (!next || timer.due < next.due) next = timer;
      if (!next || next.due > horizon) break;
      ahead = Math.max(ahead, next.due - clock());
      budget--;
      ran = true;
      try { next.run(); } catch {}
      await turn();
    }
    return ran || busy() ? null : `${document.documentElement?.textContent.length} ${document.links.length}`;
  }});
}
