"""Which of a page's form fields a person cannot see, as far as the page's own markup says."""

import re

from lxml import html

_HIDING_STYLE = re.compile(
    r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden|(?:left|top|right)\s*:\s*-\d{3}"
    r"|(?:opacity|(?:max-)?(?:width|height))\s*:\s*0(?![.\d]))",
    re.IGNORECASE,
)
_SIMPLE_SELECTOR = re.compile(r"(?:input|div|span|p)?([.#][\w-]+)")
# Style sheets in other files are not read. These are their usual names for what is not shown.
_USUAL_SELECTORS = (".hidden", ".hide", ".d-none", ".sr-only", ".visually-hidden", ".invisible")


class HiddenFields:
    def __init__(self, root: html.HtmlElement) -> None:
        self._selectors = set(_USUAL_SELECTORS)
        self._known: dict[html.HtmlElement, bool] = {}
        for rule in "".join(root.xpath("//style/text()")).split("}"):
            selectors, _, declarations = rule.partition("{")
            if _HIDING_STYLE.search(declarations):
                found = (_SIMPLE_SELECTOR.fullmatch(one.strip()) for one in selectors.split(","))
                self._selectors.update(one[1] for one in found if one)

    def depth(self, field: html.HtmlElement) -> int:
        """How many of the field and the elements around it are hidden. A closed dialog adds one to all."""
        is_skipped: bool = field.get("tabindex", "").strip() == "-1"
        return is_skipped + sum(map(self._is_hidden, (field, *field.iterancestors())))

    def _is_hidden(self, element: html.HtmlElement) -> bool:
        if element not in self._known:
            names = [f"#{element.get('id')}", *(f".{name}" for name in element.get("class", "").split())]
            self._known[element] = (
                "hidden" in element.attrib
                or element.get("aria-hidden") == "true"
                or bool(_HIDING_STYLE.search(element.get("style", "")))
                or not self._selectors.isdisjoint(names)
            )
        return self._known[element]
