"""Gives a command the host's Inlet, and the options that several commands share."""

import logging
import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from deskinlet.errors import NotFound
from deskinlet.inlet import Inlet, load_inlet
from deskinlet.operations.tenants import NO_SUCH_TENANT

TABLE_ROWS = 50
key_argument = click.argument("key")
limit_option = click.option(
    "--limit", type=click.IntRange(1, 2**31), help=f"By default {TABLE_ROWS}, or all with --json."
)
ours_option = click.option(
    "--ours", multiple=True, metavar="ADDRESS-OR-DOMAIN", help="Another desk address, or a domain of ours. Repeatable."
)


def open_inlet() -> Inlet:
    if os.environ.get("DESKINLET_APP") or os.environ.get("DESKINLET_PLUGINS"):
        sys.path.insert(0, str(Path.cwd()))  # As `flask` and `rq` do, find the host's modules in the working directory.
    quieten_logs()
    return load_inlet()


def quieten_logs() -> None:
    """Keep log records off the terminal. With no handler, Python prints every warning."""
    logging.getLogger("deskinlet").addHandler(logging.NullHandler())


def for_tenant(command: Callable[..., None]) -> Callable[..., None]:
    """Add --tenant, and give the command the operations of that tenant, or of all."""

    @click.option("--tenant", metavar="NAME", help="Only this tenant's. The default tenant is ''.")
    @with_inlet
    @wraps(command)
    def run(inlet: Inlet, tenant: str | None, **options: Any) -> None:
        # Under a mistyped name, all would be well and there would be nothing to erase.
        if tenant is not None and tenant not in inlet.tenants.list():
            raise NotFound(NO_SUCH_TENANT)
        command(inlet.operations if tenant is None else inlet.for_tenant(tenant), **options)

    return run


def with_inlet(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: Any) -> None:
        inlet = open_inlet()
        with inlet.working():
            command(inlet, **options)

    return run
