"""`scrapy genspider`, with the template `opic` beside Scrapy's own."""

from pathlib import Path

from scrapy.commands import genspider

_TEMPLATE = Path(__file__).parent.parent / "templates" / "opic.tmpl"


class Command(genspider.Command):
    def _find_template(self, template: str) -> Path | None:
        return _TEMPLATE if template == _TEMPLATE.stem else super()._find_template(template)

    def _list_templates(self) -> None:
        super()._list_templates()
        print(f"  {_TEMPLATE.stem}")
