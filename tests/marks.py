"""Marks that run a test on more than SQLite and peewee."""

from itertools import product

import pytest

DATABASES = ("sqlite", "postgresql", "mariadb")
FLAVOURS = ("peewee", "django", "sqlalchemy")

on_every_database = pytest.mark.parametrize("database", DATABASES)
on_every_host = pytest.mark.parametrize(("flavour", "database"), list(product(FLAVOURS, DATABASES)))
