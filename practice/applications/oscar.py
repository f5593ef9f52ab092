"""A shop on django-oscar, set up as its guide says: on SQLite, with its own templates and Whoosh."""

import json
import random
import re
import secrets
from urllib.parse import urlsplit

from practice.applications.application import run
from practice.applications.articles import entries
from practice.applications.python import PythonApplication

_PRODUCT = re.compile(r"/catalogue/[\w-]*_(\d+)/")
_CATEGORIES = [
    f"{first} > {second}"
    for first in ("Books", "Courses", "Cards")
    for second in ("Queries", "Servers", "Clients")
]
_SETTINGS = """
from pathlib import Path
import oscar
from oscar.defaults import *

HERE = Path(__file__).parent
ALLOWED_HOSTS = ["127.0.0.1"]
SITE_ID = 1
ROOT_URLCONF = "urls"
STATIC_URL, MEDIA_URL, MEDIA_ROOT = "/static/", "/media/", HERE / "media"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": HERE / "shop.db"}}
INSTALLED_APPS = [*oscar.INSTALLED_APPS, "sorl.thumbnail"]
EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
SEARCH = "haystack.backends.whoosh_backend.WhooshEngine"
HAYSTACK_CONNECTIONS = {"default": {"ENGINE": SEARCH, "PATH": str(HERE / "index")}}
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "oscar.apps.basket.middleware.BasketMiddleware",
]
PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
    "oscar.apps.search.context_processors.search_form",
    "oscar.apps.checkout.context_processors.checkout",
    "oscar.core.context_processors.metadata",
]
ENGINE = "django.template.backends.django.DjangoTemplates"
TEMPLATES = [{"BACKEND": ENGINE, "APP_DIRS": True, "OPTIONS": {"context_processors": PROCESSORS}}]
"""
_URLS = """
from django.apps import apps
from django.urls import include, path

urlpatterns = [
    path("i18n/", include("django.conf.urls.i18n")),
    path("", include(apps.get_app_config("oscar").urls[0])),
]
"""
_FILL = """
import json, sys
from oscar.apps.catalogue.categories import create_from_breadcrumbs
from oscar.apps.catalogue.models import Product, ProductClass
from oscar.apps.partner.models import Partner

kind, partner = ProductClass.objects.create(name="Guide"), Partner.objects.create(name="Press")
for number, (title, text, category, price) in enumerate(json.load(sys.stdin)):
    product = Product.objects.create(product_class=kind, title=title, description=text, upc=9000 + number)
    product.categories.add(create_from_breadcrumbs(category))
    stock = number % 20 + 1
    product.stockrecords.create(partner=partner, partner_sku=number, price=price, num_in_stock=stock)
"""


class Oscar(PythonApplication):
    requirements = ("django-oscar[sorl-thumbnail]==4.2.1", "django==5.2.*", "whoosh==2.7.4")
    count = 200
    listings = r"/catalogue/(category/.*/)?(\?.*)?"

    @staticmethod
    def article(url: str) -> str | None:
        parts = urlsplit(url)
        return match[1] if (match := _PRODUCT.fullmatch(parts.path)) and not parts.query else None

    def build(self) -> None:
        (self.directory / "settings.py").write_text(f"{_SETTINGS}SECRET_KEY = {secrets.token_hex()!r}\n")
        (self.directory / "urls.py").write_text(_URLS)
        chance = random.Random(0)
        products = [
            (one.title, " ".join(one.paragraphs), chance.choice(_CATEGORIES), f"{chance.uniform(5, 60):.2f}")
            for one in entries(self.count)
        ]
        run(self._manage("migrate"), {})
        run(self._manage("shell", "--command", _FILL), {}, json.dumps(products))
        run(self._manage("rebuild_index", "--noinput"), {})

    def command(self, port: int) -> list[object]:
        return self._manage("runserver", "--noreload", "--insecure", f"127.0.0.1:{port}")

    def _manage(self, *words: str) -> list[object]:
        return [self.program("django-admin"), *words, "--settings=settings", f"--pythonpath={self.directory}"]
