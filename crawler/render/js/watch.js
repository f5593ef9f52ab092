// Runs before the page's own scripts. While the page waits for nothing else its timers are run early, so
// content that is due in five seconds costs no five seconds.
horizon => {
  const ROUND_MILLISECONDS = 2000;  // within which the timers that a scroll or a press has set are run early
  const timers = new Map(), later = setTimeout.bind(window), cancel = clearTimeout.bind(window);
  const clock = performance.now.bind(performance), date = Date.now;
  let waiting = 0, ahead = 0, budget = 2000, lastOld = 0, heedsScrolling = false;
  performance.now = () => clock() + ahead;
  Date.now = () => date() + Math.round(ahead);

  for (const name of ['setTimeout', 'setInterval']) {
    const native = window[name].bind(window), repeats = name === 'setInterval';
    window[name] = (action, delay, ...rest) => {
      const wait = Math.max(Number(delay) || 0, 4);
      const timer = {due: clock() + ahead + wait, isPoll: repeats && wait <= 500, run() {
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
  history.back = history.forward = history.go = () => {};
  // An earlier page of the site may have had this tab.
  if (window === top) try { window.name = ''; sessionStorage.clear(); } catch {}
  delete window.RTCPeerConnection;
  delete window.webkitRTCPeerConnection;

  // What the page listens for tells whether to scroll, and what can be pressed.
  const clickable = new WeakSet(), observed = new Map(), listen = EventTarget.prototype.addEventListener;
  EventTarget.prototype.addEventListener = function (type, ...rest) {
    if (type === 'click' && this instanceof Element) clickable.add(this);
    heedsScrolling ||= type === 'scroll' || type === 'scrollend';
    return listen.call(this ?? window, type, ...rest);
  };
  const observer = IntersectionObserver.prototype, {observe, unobserve, disconnect} = observer;
  Object.assign(observer, {
    observe(target) { observe.call(this, target); observed.set(this, (observed.get(this) ?? new Set()).add(target)); },
    unobserve(target) { unobserve.call(this, target); observed.get(this)?.delete(target); },
    disconnect() { disconnect.call(this); observed.delete(this); },
  });

  const busy = () => waiting > 0 || document.readyState !== 'complete';
  const pause = milliseconds => new Promise(resolve => later(resolve, milliseconds));
  const nextFrame = requestAnimationFrame.bind(window);
  const turn = () => new Promise(resolve => {
    const channel = new MessageChannel();
    channel.port1.onmessage = resolve;
    channel.port2.postMessage(0);
  });
  const frame = () => Promise.race([new Promise(nextFrame), pause(500)]).then(turn);
  // Returns whether any timer has run.
  const hurry = async () => {
    const scripts = document.scripts.length;
    let ran = false;
    while (!busy() && budget > 0 && document.scripts.length === scripts) {
      let next = null;
      for (const [id, timer] of timers) if (id > lastOld && (!next || timer.due < next.due)) next = timer;
      if (!next || next.due > horizon) break;
      ahead = Math.max(ahead, next.due - clock());
      budget--;
      ran = true;
      try { next.run(); } catch {}
      await turn();
    }
    return ran;
  };

  Object.defineProperty(window, '__opic', {value: {
    busy, clickable, clock,
    // Returns null while there is more to come, else a measure of the content.
    async step(mayHurry) {
      await pause(30);
      const ran = mayHurry && await hurry();
      return ran || busy() ? null : `${document.documentElement?.textContent.length} ${document.links.length}`;
    },
    // From here on only new timers are run early.
    beginRound() { lastOld = later(() => {}); budget = 2000; },
    // Lets the page act on a scroll or a press.
    async pass() {
      ahead += ROUND_MILLISECONDS / 4;  // for a handler that does nothing twice in quick succession
      horizon = clock() + ahead + ROUND_MILLISECONDS;
      await frame();
      // Some libraries poll for a scroll.
      for (const [id, timer] of [...timers]) if (id <= lastOld && timer.isPoll && !busy()) try { timer.run(); } catch {}
      if (await hurry() || observed.size) await frame();
    },
    isObserving: () => observed.size > 0,
    heedsScrolling: () => heedsScrolling || observed.size > 0 || !!(window.onscroll ?? document.onscroll) ||
      [...timers.values()].some(timer => timer.isPoll) ||
      Array.prototype.some.call(document.querySelectorAll('*'), element => element.onscroll),
    // An observer reports only changes, and in so tall a window the end of a list may never leave the view.
    observeAgain() {
      for (const [one, targets] of observed)
        for (const target of targets) { unobserve.call(one, target); observe.call(one, target); }
    },
  }});
}
