// Building and updating elements. Text only ever becomes a text node: no markup is made from strings.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const span = (className, ...children) => element("span", { className }, ...children);
export const note = (...children) => element("p", { className: "quiet" }, ...children);
export const link = (href, ...children) => element("a", { href }, ...children);
export const button = (text, onclick, title = "") => element("button", { className: "link", onclick, title }, text);
export const section = (title, ...children) => element("section", {}, element("h2", {}, title), ...children);
export const pairs = (list) => list.flatMap(([label, ...value]) => [element("dt", {}, label), element("dd", {}, ...value)]);
export const separated = (nodes, separator = ", ") => nodes.flatMap((node, at) => (at ? [separator, node] : [node]));

// Pieces of text, each with whether a search has marked it.
export const marked = (pieces) => pieces.map(([text, isMarked]) => (isMarked ? element("mark", {}, text) : text));
export const paragraphs = (list) => list.map((pieces) => element("p", { dir: "auto" }, marked(pieces)));

export function tabs(choices) {
  const tab = ([href, text, current]) => element("a", { href, ariaCurrent: current ? "page" : null }, text);
  return element("div", { className: "tabs" }, choices.map(tab));
}

// A column is [heading, class, the cell's content for a row]. `key` gives a row's identity.
export function table(columns, rows, key, ifEmpty) {
  if (!rows.length) return note(ifEmpty);
  const line = (row) => {
    const cells = columns.map(([heading, className, content]) => {
      const cell = element("td", { className }, content(row));
      cell.dataset.heading = heading;
      return cell;
    });
    const node = element("tr", {}, cells);
    node.dataset.key = key(row);
    return node;
  };
  const headings = columns.map(([heading, className]) => element("th", { className }, heading));
  return element("table", {}, element("thead", {}, element("tr", {}, headings)), element("tbody", {}, rows.map(line)));
}

// Makes a parent's children equal to `nodes` by changing the old ones, so that the focus and a selection stay.
export function fill(parent, ...nodes) {
  const focused = document.activeElement;
  update(parent, [...element("div", {}, ...nodes).childNodes]);
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

function update(parent, nodes) {
  const keyed = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  // Rows keep their order under the pointer, or a click could block the wrong site.
  const place = (node) => keyed.get(node.dataset.key)?.sectionRowIndex ?? keyed.size;
  if (parent.matches("tbody:hover")) nodes.sort((one, other) => place(one) - place(other));
  nodes.forEach((node, at) => {
    const here = parent.childNodes[at] ?? null;
    const old = node.dataset?.key ? keyed.get(node.dataset.key) : here;
    const fits = old?.nodeName === node.nodeName && old.dataset?.key === node.dataset?.key;
    if (!fits || old !== here) parent.insertBefore(fits ? old : node, here);
    if (fits) copy(old, node);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

function copy(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const { name } of [...old.attributes]) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = node.onclick;
  update(old, [...node.childNodes]);
}

export const failure = (error) => element("p", { className: "bad" }, error.message);

// A box that shows what `load` gives, or why it failed.
export function later(load) {
  const box = element("div", {}, note("Loading…"));
  load(box)
    .catch(failure)
    .then((nodes) => box.replaceChildren(...element("div", {}, nodes).childNodes));
  return box;
}

export function onSubmit(form, send) {
  form.onsubmit = (event) => {
    event.preventDefault();
    send(Object.fromEntries(new FormData(form)), event.submitter);
  };
  return form;
}
