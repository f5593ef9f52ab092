"""The code that runs in a page, put together from the functions in `js/`."""

import json
from importlib.resources import files

from crawler.web.acting import ACTING

_WATCH, _COPY, _WRITE, _ROWS, _CONTROLS, _GROW = (
    f"({files('crawler.render').joinpath(f'js/{name}.js').read_text()})"
    for name in ("watch", "copy", "write", "rows", "controls", "grow")
)

STEP = "mayHurry => window.__opic ? window.__opic.step(mayHurry) : ''"
READ = f"([most, base]) => {_WRITE}((window.__opic ?? {{}}).loaded = {_COPY}(), most, base)"
FIRST_PLAN = f"""() => {{
  const watch = window.__opic, rows = {_ROWS}();
  watch.grow = {_GROW}(watch, {_COPY}, rows, {_CONTROLS}(rows, watch, {json.dumps(ACTING)}));
  return watch.grow.plan();
}}"""
ACT = "() => window.__opic.grow.act()"
LOOK = f"""([most, base, hasAsked]) => {{
  const grow = window.__opic.grow;
  return [{_WRITE}(grow.look(hasAsked), most, base), grow.plan()];
}}"""


def watch(seconds: float) -> str:
    """To run before the page's own scripts."""
    return f"{_WATCH}({seconds * 1000:.0f});"
