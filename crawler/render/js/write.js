// A copy of the document as text, or null if it is longer than `most`. `base` is for a page that has moved.
(root, most, base) => {
  if (!root) return '';
  if (base && !root.querySelector('base[href]'))
    root.querySelector('head')?.prepend(Object.assign(root.ownerDocument.createElement('base'), {href: base}));
  for (const meta of root.querySelectorAll('meta[charset]')) meta.setAttribute('charset', 'utf-8');
  for (const meta of root.querySelectorAll('meta[http-equiv="content-type" i]'))
    meta.content = document.contentType + '; charset=utf-8';
  const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : '';
  const text = doctype + root.outerHTML;
  return text.length > most ? null : text;
}
