// The document as text, or null if it is longer than `most`. Open shadow trees are written into their hosts.
([most, moved]) => {
  const inert = document.cloneNode(false);
  const copy = node => {
    if (node.localName === 'template' || node.localName === 'noscript') return inert.importNode(node, true);
    const twin = inert.importNode(node, false);
    for (const parent of [node.shadowRoot, node])
      for (const child of parent?.childNodes ?? []) twin.append(copy(child));
    return twin;
  };
  let root = document.documentElement;
  if (!root) return '';
  if (moved && document.head && !root.querySelector('base[href]'))
    document.head.prepend(Object.assign(document.createElement('base'), {href: location.href}));
  for (const meta of root.querySelectorAll('meta[charset]')) meta.setAttribute('charset', 'utf-8');
  for (const meta of root.querySelectorAll('meta[http-equiv="content-type" i]'))
    meta.content = document.contentType + '; charset=utf-8';
  if (Array.prototype.some.call(root.querySelectorAll('*'), element => element.shadowRoot)) root = copy(root);
  const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : '';
  const text = doctype + root.outerHTML;
  return text.length > most ? null : text;
}
