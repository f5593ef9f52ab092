// Rows: three or more siblings of one kind. `keep` gives a newer copy of a page the rows that it has dropped.
() => {
  const LEAST_ROWS = 3, MOST_CHANGED = 2;
  const kindOf = element =>
    `${element.localName} ${element.getAttribute('id') ?? ''} ${element.classList[0] ?? ''}`.replace(/\d+/g, '');
  const byKind = elements => Map.groupBy(elements, kindOf);

  const contents = new WeakMap();
  const contentOf = element => {
    if (!contents.has(element)) {
      const named = [element, ...element.querySelectorAll('a[href], img')];
      const addresses = named.map(one => one.getAttribute('href') ?? one.getAttribute('alt') ?? '');
      contents.set(element, element.textContent.trim() + addresses.join(''));
    }
    return contents.get(element);
  };
  const filled = parent => [...parent.children].filter(child => child.localName !== 'script' && contentOf(child));

  // Between two children that both copies have, a few that differ have changed, and more have been replaced.
  const keep = (older, newer) => {
    const before = filled(older), after = filled(newer), kinds = byKind(before);
    const had = new Set(before.map(contentOf)), places = new Map(after.map((child, at) => [contentOf(child), at]));
    let missing = [], next = 0;
    const closeGap = end => {
      const fresh = missing.length ? after.slice(next, end).filter(child => !had.has(contentOf(child))) : [];
      const dropped = byKind(missing), added = byKind(fresh);
      const following = fresh[0] ?? after[end];
      let last = after.at(-1);
      for (const child of missing) {
        const kind = kindOf(child), isFew = dropped.get(kind).length <= MOST_CHANGED || child.localName === 'td';
        const twin = isFew && (added.get(kind)?.shift() ?? (fresh.length === 1 && missing.length === 1 && fresh[0]));
        if (twin && twin.localName === child.localName) keep(child, twin);
        else if (kinds.get(kind).length >= LEAST_ROWS) {
          if (following) following.before(child);
          else last ? last.after(child) : newer.append(child);
          last = child;
        }
      }
      missing = [];
    };
    for (const child of before) {
      const at = places.get(contentOf(child));
      if (at === undefined) missing.push(child);
      else if (at >= next) { closeGap(at); next = at + 1; }
    }
    closeGap(after.length);
    contents.delete(newer);
  };
  return {LEAST_ROWS, kindOf, byKind, keep};
}
