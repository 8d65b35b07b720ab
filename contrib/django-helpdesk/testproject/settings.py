"""The least django-helpdesk that runs. Its database and media go in the folder TESTPROJECT_DIR; it sends no mail."""

import os
from pathlib import Path

FOLDER = Path(os.environ["TESTPROJECT_DIR"])

SECRET_KEY = "for tests only"
DEBUG = bool(os.environ.get("TESTPROJECT_DEBUG"))
ALLOWED_HOSTS = ["127.0.0.1", "testserver"]
ROOT_URLCONF = "testproject.urls"
SITE_ID = 1
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": FOLDER / "helpdesk.db"}}
STATIC_URL = "/static/"
MEDIA_URL = "/media/"
MEDIA_ROOT = FOLDER / "media"

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.sites",
    "django.contrib.staticfiles",
    "rest_framework",
    "helpdesk",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
HELPDESK_TEAMS_MODE_ENABLED = False

EMAIL_BACKEND = os.environ.get("TESTPROJECT_EMAIL_BACKEND", "deskinlet_helpdesk.backend.EmailBackend")
DESKINLET_HELPDESK_EMAIL_BACKEND = "django.core.mail.backends.locmem.EmailBackend"
