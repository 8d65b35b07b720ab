"""A group that loads each module only for its own commands, so that `relay send` starts fast."""

from importlib import import_module
from typing import Any

import click


class LazyGroup(click.Group):
    def __init__(self, *arguments: Any, modules: dict[str, str], **options: Any) -> None:
        """`modules` names, for each command, the module of `deskinlet.cli` that holds it."""
        super().__init__(*arguments, **options)
        self._modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = self._modules.get(cmd_name)
        return getattr(import_module(f"deskinlet.cli.{module}"), cmd_name) if module else None
