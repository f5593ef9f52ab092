// The controls that may load more of a list: those that stand just after its last row, and that are no link,
// submit no form, belong to no single row and do not look as if they act.
(rows, watch, acting) => {
  const MOST_CONTROLS = 8, NEAR_CHARACTERS = 120, NEAR_ELEMENTS = 60, NEAR_LEVELS = 7;
  const LONGEST_LABEL = 80, LEAST_PLAIN_ROWS = 5;
  const CONTROL = 'button, input[type=button], a, [role=button], [onclick], [hx-get], [data-hx-get]';
  const MARGIN = 'nav, header, footer, aside, [role=navigation], [role=menu]';
  const DIALOG = 'dialog, [role=dialog], [role=alertdialog], [aria-modal=true]';
  const NO_LIST = `${MARGIN}, ${DIALOG}, pre, code, select, svg, p, tr`;
  const ACTS = '[hx-post], [hx-put], [hx-patch], [hx-delete], [hx-confirm], [data-confirm], [data-method], [formaction]';
  const acts = new RegExp(acting);

  const labelOf = element =>
    [element.textContent, ...['value', 'aria-label', 'title'].map(name => element.getAttribute(name))]
      .join(' ').replace(/\s+/g, ' ').trim();
  const isLink = element => {
    const href = element.localName === 'a' ? element.getAttribute('href')?.trim() : null;
    if (href == null || /^javascript:/i.test(href)) return false;
    return href[0] !== '#' || /^#[!/]./.test(href) || !!document.getElementById(href.slice(1));
  };
  const isPointer = element => getComputedStyle(element).cursor === 'pointer';
  const isControl = element => element.matches(CONTROL) || element.onclick || watch.clickable.has(element) ||
    (isPointer(element) && !isPointer(element.parentElement));
  const hasLink = row => isLink(row) || Array.prototype.some.call(row.querySelectorAll('a[href]'), isLink);
  const ancestors = function* (element) { for (; element?.parentElement; element = element.parentElement) yield element; };

  const isNear = (one, other) => [...ancestors(one)].slice(0, NEAR_LEVELS).some(above => above.contains(other));
  const isPerRow = control => {
    const kind = rows.kindOf(control);
    const holdsOne = row => [...row.getElementsByTagName(control.localName)]
      .some(one => rows.kindOf(one) === kind && row.textContent.trim() !== one.textContent.trim());
    return [...ancestors(control.parentElement)].some(row => holdsOne(row) &&
      rows.byKind(row.parentElement.children).get(rows.kindOf(row)).filter(holdsOne).length >= rows.LEAST_ROWS);
  };
  const mayPress = (control, row) => {
    const label = labelOf(control), form = control.form ?? control.closest('form');
    if (label.length > LONGEST_LABEL || acts.test(label.toLowerCase().replace(/[-_]/g, ' '))) return false;
    if (form && (!form.contains(row) || ['submit', 'reset', 'image'].includes(control.type))) return false;
    if (control.matches(`${ACTS}, input:not([type=button]), label, select, :disabled, [aria-haspopup]`)) return false;
    if ([...ancestors(control)].some(isLink) || control.querySelector('a[href], button, input, select')) return false;
    if (!isNear(control, row) || !isNear(row, control) || control.closest('header, aside')) return false;
    const isOverlay = element => !element.contains(row) && getComputedStyle(element).position === 'fixed';
    if (control.closest(DIALOG) || [...ancestors(control)].some(isOverlay)) return false;
    return control.checkVisibility() && !isPerRow(control);
  };

  function* lists() {
    for (const parent of [document.body, ...document.body.querySelectorAll(':has(> :nth-child(3))')]) {
      if (parent.closest(NO_LIST)) continue;
      for (const group of rows.byKind(parent.children).values()) {
        if (group.length < rows.LEAST_ROWS || group[0].matches('script, style, button, br, hr')) continue;
        const isLinked = group.slice(-2 * rows.LEAST_ROWS).filter(hasLink).length >= rows.LEAST_ROWS;
        if (isLinked || group.length >= LEAST_PLAIN_ROWS) yield {group, isLinked};
      }
    }
  }
  // The last row may itself be the control's.
  function* near(group) {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT);
    const last = group.at(-1), inner = last.querySelector(CONTROL);
    if (inner && inner.textContent.trim() === last.textContent.trim()) yield inner;
    for (walker.currentNode = last; walker.lastChild(););
    for (let text = 0, count = 0, node; text < NEAR_CHARACTERS && count < NEAR_ELEMENTS && (node = walker.nextNode());) {
      if (node instanceof Text) text += node.parentElement.matches('script, style, noscript') ? 0 : node.data.trim().length;
      else if (count++, isControl(node)) yield node;
    }
  }

  // Each with a name that lasts if the page builds it anew. Those of the longest lists come first.
  return () => {
    const found = new Map();
    for (const {group, isLinked} of [...lists()].sort((a, b) => b.isLinked - a.isLinked || b.group.length - a.group.length).slice(0, 50))
      for (const element of near(group))
        if (found.size < MOST_CONTROLS && !found.has(element) && mayPress(element, group[0])) {
          const name = [group[0].parentElement, element].map(rows.kindOf) + labelOf(element).replace(/\d+/g, '');
          found.set(element, {element, isLinked, name});
        }
    return [...found.values()];
  };
}
