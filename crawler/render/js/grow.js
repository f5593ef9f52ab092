// Scrolls a page and presses its controls, and keeps a copy of the document with all that they have shown.
// Each round is `plan`, `act` and, once the page has settled, `look`.
(watch, copy, rows, findControls) => {
  const STEPS = 40, STEP_MILLISECONDS = 2000, LOST_SHARE = 0.25, MOST_SCROLLERS = 6;
  const page = document.scrollingElement ?? document.documentElement;
  const barren = new Set(), ended = new Set();  // the names of controls; scrollers
  let kept = watch.loaded, seen = null, pressed = null, before = null, gain = 0, isChanged = false, isLost = false;
  const sizeIn = root => root?.getElementsByTagName('*').length;
  let elements = sizeIn(kept), hasMoved = false;

  const piecesOf = root => {
    const pieces = new Set(), walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    for (let node; (node = walker.nextNode());)
      if (!['script', 'style', 'noscript', 'title'].includes(node.parentNode.localName)) pieces.add(node.data.trim());
    for (const link of root.querySelectorAll('a[href]')) pieces.add(' ' + link.getAttribute('href'));
    return pieces;
  };
  const sizeOf = pieces => [...pieces].reduce((sum, piece) => sum + piece.length, 0);
  // A clock or a counter is no gain, and rows that differ only in a number are.
  const isGain = fresh => fresh.length >= 3 || fresh.some(piece => piece[0] === ' ' || piece.replace(/\d/g, '').length >= 30);
  const mostRows = root => [...root.querySelectorAll(':has(> :nth-child(3))')].reduce((most, parent) =>
    Math.max(most, ...[...rows.byKind(parent.children).values()].map(group => group.length)), 0);
  const place = () => [location.pathname + location.hash, document.querySelector('h1')?.textContent.replace(/\d/g, '')];

  new MutationObserver(() => { isChanged = true; })
    .observe(document, {subtree: true, childList: true, characterData: true});
  addEventListener('submit', event => { event.preventDefault(); event.stopImmediatePropagation(); }, true);

  const absorb = () => {
    isChanged = false;
    seen ??= piecesOf(kept);
    const now = copy(), fresh = [...piecesOf(now)].filter(piece => !seen.has(piece));
    for (const piece of fresh) seen.add(piece);
    const earlier = elements;
    elements = sizeIn(now);
    const hasRow = () => fresh.length > 0 && mostRows(now) > mostRows(kept);  // a list's last part may be short
    // What changes in place and by itself, as prices do, is no list.
    if (!(isGain(fresh) || hasRow()) || !(pressed || hasMoved || elements > earlier)) return;
    const had = pressed && piecesOf(kept);
    rows.keep(pressed ? kept.cloneNode(true) : kept, now);
    const shown = pressed && piecesOf(now);
    // A press that leads to another page, or hides this one, is taken back.
    isLost = pressed && (place().every((part, at) => part !== before[at]) ||
      sizeOf([...had].filter(piece => !shown.has(piece))) > LOST_SHARE * sizeOf(had) + 100);
    if (isLost) return;
    kept = now;
    gain++;
    ended.clear();
  };

  const scrollers = () => {
    if (!watch.heedsScrolling()) return [];
    const inner = [...document.body.querySelectorAll('*')].filter(element =>
      element.clientHeight >= 50 && element.scrollHeight > element.clientHeight + 1 &&
      /auto|scroll/.test(getComputedStyle(element).overflowY) && !element.matches('textarea, select, pre'));
    return [...inner.sort((a, b) => b.scrollHeight - a.scrollHeight).slice(0, MOST_SCROLLERS), page];
  };
  // A virtual list has rows only near what is in view, so a step must not pass the last of them.
  const stepOf = scroller => {
    if (scroller === page) return innerHeight * 0.9;
    const range = document.createRange(), walker = document.createTreeWalker(scroller, NodeFilter.SHOW_TEXT);
    const top = scroller.getBoundingClientRect().top, bottoms = [];
    for (let node; (node = walker.nextNode());) {
      range.selectNode(node);
      if (node.data.trim()) bottoms.push(range.getBoundingClientRect().bottom - top);
    }
    let reach = scroller.clientHeight;
    for (const bottom of bottoms.sort((a, b) => a - b))
      if (bottom > reach && bottom - reach < scroller.clientHeight) reach = bottom;
    return reach - scroller.clientHeight * 0.1;
  };
  const scroll = async scroller => {
    const until = watch.clock() + STEP_MILLISECONDS;
    let still = 0;
    for (let step = 0; !step || (step < STEPS && watch.clock() < until && !watch.busy()); step++) {
      const from = scroller.scrollTop, height = scroller.scrollHeight;
      // Past a long stretch in which nothing has changed, only the end is of interest.
      scroller.scrollTo({top: from + (still >= (watch.isObserving() ? 10 : 2) ? height : stepOf(scroller)), behavior: 'instant'});
      const isAtEnd = scroller.scrollTop + scroller.clientHeight >= height - 1;
      hasMoved ||= scroller.scrollTop !== from;
      if (scroller.scrollTop === from) {  // it is too short to scroll, or at its end already
        (scroller === page ? document : scroller).dispatchEvent(new Event('scroll', {bubbles: scroller === page}));
        watch.observeAgain();
      }
      await watch.pass();
      still = isChanged ? 0 : still + 1;
      if (isChanged) absorb();
      if (isAtEnd || scroller.scrollTop === from) return void (scroller.scrollHeight > height || ended.add(scroller));
    }
  };

  return {
    // What comes next: a scroll, a press after rows with or without links, or nothing.
    plan() {
      if (isLost || !document.body) return '';
      this.scroller = scrollers().find(one => !ended.has(one));
      pressed = !this.scroller && findControls().find(control => !barren.has(control.name));
      return this.scroller ? 'scroll' : !pressed ? '' : pressed.isLinked ? 'press' : 'doubtful_press';
    },
    // Returns whether the page may have more to do.
    async act() {
      watch.beginRound();
      before = place();
      hasMoved = false;
      if (pressed) pressed.element.click();
      await (pressed ? watch.pass() : scroll(this.scroller));
      return isChanged || gain > 0 || watch.busy();
    },
    // The document, if it has gained since the last look. No observer sees into a shadow tree.
    look(hasAsked) {
      if (isChanged || hasAsked) absorb();
      if (pressed && !gain) barren.add(pressed.name);
      const found = gain ? kept : null;
      gain = 0;
      return found;
    },
  };
}
