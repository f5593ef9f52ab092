import pytest


@pytest.fixture
def project(tmp_path):
    (tmp_path / "shop/spiders").mkdir(parents=True)
    (tmp_path / "shop/__init__.py").touch()
    (tmp_path / "shop/spiders/__init__.py").touch()
    (tmp_path / "scrapy.cfg").write_text("[settings]\ndefault = shop.settings\n")
    (tmp_path / "shop/settings.py").write_text(
        'SPIDER_MODULES = ["shop.spiders"]\nNEWSPIDER_MODULE = "shop.spiders"\n'
        'DOWNLOAD_DELAY = 0\nLOG_LEVEL = "WARNING"\n'
    )
    return tmp_path
