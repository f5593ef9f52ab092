"""The Scrapy project's settings. The crawler's own defaults are in `crawler.addon`."""

BOT_NAME = "opic"
SPIDER_MODULES = ["crawler.spiders"]
NEWSPIDER_MODULE = "crawler.spiders"
COMMANDS_MODULE = "crawler.commands"
ADDONS = {"crawler.addon.OpicAddon": 100}
LOG_LEVEL = "WARNING"
FEED_EXPORT_ENCODING = "utf-8"
