"""Importing this sets Django up, which the `deskinlet` command knows nothing about."""

import os
import sys
from pathlib import Path

import django
from django.apps import apps
from django.conf import settings

from deskinlet.errors import SetupError

if not apps.loading:
    if not (settings.configured or os.environ.get("DJANGO_SETTINGS_MODULE")):
        raise SetupError("Set DJANGO_SETTINGS_MODULE to your helpdesk's settings, such as mysite.settings.")
    sys.path.insert(0, str(Path.cwd()))  # Find the project where manage.py would.
    try:
        django.setup()
    except ModuleNotFoundError as error:
        raise SetupError(
            f"Cannot load DJANGO_SETTINGS_MODULE: {error}. Run this beside manage.py, or set PYTHONPATH."
        ) from error

if not apps.is_installed("helpdesk"):
    raise SetupError('The settings that DJANGO_SETTINGS_MODULE names lack "helpdesk" in INSTALLED_APPS.')
