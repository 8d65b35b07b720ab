"""Finds the host's plugins, and refuses any that would fail silently."""

import inspect
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import entry_points

import pluggy

from deskinlet.errors import SetupError
from deskinlet_hostapi import hookspecs

HOOKS = tuple(name for name, value in vars(hookspecs).items() if inspect.isfunction(value))


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        """Pass over Python's special names. They are most of a plugin's attributes, and each is slow to inspect."""
        return None if name.startswith("__") else super().parse_hookimpl_opts(plugin, name)


def installed_plugins() -> list[object]:
    return [point.load() for point in entry_points(group="deskinlet")]


def register(plugins: Iterable[object]) -> pluggy.PluginManager:
    """Check and register the plugins. Each is a module, a module's name, or any object with hooks."""
    manager = _Manager("deskinlet")
    manager.add_hookspecs(hookspecs)
    for position, given in enumerate(plugins, 1):
        plugin = _import(given) if isinstance(given, str) else given
        if inspect.isclass(plugin):
            raise SetupError(f"The plugin {_name(plugin)} is a class. Pass an instance of it.")
        if not manager.is_registered(plugin):
            _check_hooks(manager, plugin)
            try:
                manager.register(plugin, name=f"{_name(plugin)} ({position})")
            except pluggy.PluginValidationError as error:
                raise SetupError(str(error)) from None
    if not implementers(manager, "store_conversation"):
        raise SetupError(
            "No plugin implements store_conversation. Install the host's package, "
            "or name the module that holds your hooks in DESKINLET_PLUGINS."
        )
    for hook in ("store_conversation", "store_sent", "ledger_database"):
        if len(names := implementers(manager, hook)) > 1:
            raise SetupError(f"Only one plugin may implement {hook}, but {' and '.join(names)} do.")
    return manager


def implementers(manager: pluggy.PluginManager, hook: str) -> list[str]:
    return [_name(plugin) for plugin in _implementing(manager, hook)]


def one_by_one(manager: pluggy.PluginManager, hook: str) -> list[pluggy.HookCaller]:
    """Return a separate caller for each plugin's implementation of a hook, in pluggy's order."""
    every = _implementing(manager, hook)
    return [manager.subset_hook_caller(hook, [other for other in every if other is not one]) for one in reversed(every)]


def _implementing(manager: pluggy.PluginManager, hook: str) -> list[object]:
    implementations = getattr(manager.hook, hook).get_hookimpls()
    return list(
        {id(each.plugin): each.plugin for each in implementations if not (each.wrapper or each.hookwrapper)}.values()
    )


def _check_hooks(manager: pluggy.PluginManager, plugin: object) -> None:
    for attribute in dir(plugin):
        options = manager.parse_hookimpl_opts(plugin, attribute)
        where = f"{attribute} in {_name(plugin)}"
        if options is None:
            if attribute in HOOKS and inspect.isroutine(getattr(plugin, attribute)):
                raise SetupError(f"{where} would never be called. Mark it with @deskinlet_hostapi.hookimpl.")
            continue
        if (options.get("specname") or attribute) not in HOOKS and not options.get("optionalhook"):
            raise SetupError(f"{where} is no hook of Deskinlet's. The hooks are {', '.join(HOOKS)}.")
        function = inspect.unwrap(getattr(plugin, attribute), stop=inspect.iscoroutinefunction)
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise SetupError(f"{where} is async, and nothing would await it. Make it a plain function.")


def _import(name: str) -> object:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise SetupError(f"Cannot import the plugin {name}: {error}. Install it, or put it on PYTHONPATH.") from error


def _name(plugin: object) -> str:
    return getattr(plugin, "__name__", type(plugin).__name__)
