// A copy of the document, in which no script runs. Open shadow trees are written into their hosts.
() => {
  const inert = document.cloneNode(false), root = document.documentElement;
  const copy = node => {
    if (node.localName === 'template' || node.localName === 'noscript') return inert.importNode(node, true);
    const twin = inert.importNode(node, false);
    for (const parent of [node.shadowRoot, node])
      for (const child of parent?.childNodes ?? []) twin.append(copy(child));
    return twin;
  };
  if (!root) return null;
  const hasShadows = Array.prototype.some.call(root.querySelectorAll('*'), element => element.shadowRoot);
  return hasShadows ? copy(root) : inert.importNode(root, true);
}
