"""For `scrapyd-deploy`, which runs this file to build an egg. Everything else reads pyproject.toml."""

import sys
import tempfile
import tomllib
from pathlib import Path

from setuptools import Distribution, find_packages, setup


class Egg(Distribution):
    def parse_config_files(self, *_: object, **__: object) -> None:
        """The setuptools that scrapyd brings may be too old to read pyproject.toml."""


if {"bdist_egg", "bdist_uberegg", "clean"}.isdisjoint(sys.argv):
    setup()
else:
    config = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
    # Built in a fresh directory, so that the checkout stays clean and no deleted file lingers in the egg.
    with tempfile.TemporaryDirectory() as scratch:
        sys.dont_write_bytecode = True  # scrapyd may run another version of Python
        setup(
            distclass=Egg,
            name="opic-crawler-egg",
            version="1",  # scrapyd numbers the versions itself
            packages=find_packages(include=["crawler", "crawler.*"]),
            package_data=config["tool"]["setuptools"]["package-data"],
            entry_points={
                "scrapy": [f"settings = {config['project']['entry-points']['scrapy']['settings']}"]
            },
            zip_safe=True,
            options={"build": {"build_base": f"{scratch}/build"}, "egg_info": {"egg_base": scratch}},
        )
