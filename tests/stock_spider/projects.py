"""A Scrapy project of the user's own."""

import re
import shutil
from pathlib import Path

from tests.support.product import ROOT

# The very line that the guide gives.
ADDON = re.search(r"^ADDONS = .*", (ROOT / "docs/existing-projects.md").read_text(), re.MULTILINE)[0]


class Project:
    def __init__(self, opic, directory):
        self._opic, self.directory = opic, directory
        shutil.copy(Path(__file__).parent / "project/spiders.py", directory)
        (directory / "scrapy.cfg").write_text("[settings]\ndefault = settings\n")
        self.configure(ADDON)

    def configure(self, line):
        settings = 'SPIDER_MODULES = ["spiders"]\nROBOTSTXT_OBEY = True\nLOG_LEVEL = "WARNING"\n'
        (self.directory / "settings.py").write_text(
            f"{settings}TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False\n{line}\n"
        )

    def start(self, spider, settings=None, extra=("-o", "items.jsonl"), **arguments):
        settings = {"OPIC_STORE": self._opic.store, "OPIC_RETRY_DELAY": 0.1, **(settings or {})}
        options = {"spider": spider, "store": None, "cwd": self.directory, "extra": extra}
        return self._opic.start(settings=settings, **options, **arguments)

    def take_items(self):
        lines = (self.directory / "items.jsonl").read_text().splitlines()
        (self.directory / "items.jsonl").unlink()
        return sorted(lines)
