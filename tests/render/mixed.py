"""A web of static, client-rendered and half-rendered pages. Each page has a word that no other has."""

import json
from base64 import b64encode

from tests.support.replies import Reply, page

SHELL = '<!doctype html><title>App</title><div id="root"></div><script src="/app.js"></script>'
FILL = """fetch('/api' + location.pathname).then(r => r.json()).then(data => {
  document.getElementById('%s').innerHTML = data.html })"""
MENU = "document.querySelector('p').addEventListener('click', e => { e.target.textContent = 'open' })"
COUNTER = "<script>window.visits = [%d]</script>"


def script(code):
    return Reply(code, headers={"Content-Type": "text/javascript"})


def data(html, **options):
    return Reply(json.dumps({"html": html}), headers={"Content-Type": "application/json"}, **options)


def mixed_web(static=8, each=2):
    """Return the routes, each page's word, and the paths of the static pages."""
    routes = {"/app.js": script(FILL % "root"), "/more.js": script(FILL % "more"), "/menu.js": script(MENU)}
    words, plain, listed = {}, [], []

    def add(path, html, word=None):
        routes[path], words[path] = html, word or "</p>"
        if not word:
            plain.append(path)

    def late(path):
        """Content with a link that is nowhere else."""
        add(f"/found{path}", page())
        word = "word" + path.replace("/", "")
        return word, f"<p>{word}</p><a href='/found{path}'>on</a>"

    menu = '<script src="/menu.js"></script>'
    for n in range(static):
        listed.append(f"/{['docs', 'blog', 'news'][n % 3]}/{n}")
        add(listed[-1], page(head=COUNTER % n) + menu)
    for n in range(each):
        word, html = late(path := f"/app/{n}")
        add(path, SHELL, word)
        routes[f"/api{path}"] = data(html, delay=0.7 * (n == 0))
        word, html = late(half := f"/blog/half{n}")  # among static pages, and as complete as they look
        add(half, page() + menu + '<div id="more"></div><script src="/more.js"></script>', word)
        routes[f"/api{half}"] = data(html)
        word, html = late(timed := f"/news/timed{n}")
        code = f"setTimeout(() => document.body.insertAdjacentHTML('beforeend', atob('{_b64(html)}')), 4000)"
        add(timed, page() + f"<script>{code}</script>", word)
        listed += [path, half, timed]
    add("/", page(*listed))
    return routes, words, plain


def _b64(text):
    return b64encode(text.encode()).decode()
