"""The manual names only what exists, and leaves nothing out."""

import inspect
import re
from operator import attrgetter

import click
import pytest

import deskinlet
import deskinlet_hostapi
from deskinlet.cli import main
from deskinlet.settings import Settings
from deskinlet.testing import GmailSimulator, MicrosoftSimulator
from tests.operations.test_health import TROUBLES
from tests.rig import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("specs/**/*.md")), *sorted(ROOT.glob("contrib/*/README.md"))]


def page(name):
    return (ROOT / "specs" / name).read_text()


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(group, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from commands(command, f"{prefix}{name} ") if isinstance(command, click.Group) else [prefix + name]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_link_leads_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_every_setting_command_and_alert_is_in_the_manual():
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in page("settings.md")] == []
    assert [name for name in commands(main) if f"`{name}" not in page("commands.md")] == []
    assert [code for code in TROUBLES if f"| `{code}` |" not in page("operations.md")] == []


def test_the_reference_gives_each_function_its_arguments(rig):
    names = {"inlet": rig.inlet, **{name: getattr(deskinlet, name) for name in deskinlet.__all__}}
    checked = 0
    for row in page("reference.md").partition("## `deskinlet_hostapi`")[0].splitlines():
        owner = re.match(r"\| `(inlet\.\w+)` \|", row)
        for name, listed in re.findall(r"`([\w.]+)\((.*?)\)`", row if owner else row.partition(" | ")[0]):
            first, _, rest = (f"{owner[1]}.{name}" if owner else name).partition(".")
            if first in names:
                parameters = inspect.signature(attrgetter(rest)(names[first])).parameters.keys()
                assert re.findall(r"\w+", listed) == [p for p in parameters if p not in ("progress", "settings")], name
                checked += 1

    assert checked > 40


def test_the_reference_has_every_exported_name():
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", page("reference.md")))))

    assert {*deskinlet.__all__, *deskinlet_hostapi.__all__} - words == set()


def test_the_simulators_have_what_the_reference_lists():
    both, gmail, quirks, microsoft = page("reference.md").partition("- Both [simulators]")[2].split("\n- ")

    def lacking(text, simulator):
        listed = [set(re.findall(r"`([a-z]\w+)`", part)) for part in re.split(r"(?:Their|Its)\s+mailbox", text)]
        return (listed[0] - set(dir(simulator))) | (listed[1] - set(dir(simulator.mailbox("support@example.com"))))

    assert lacking(both, GmailSimulator()) | lacking(gmail, GmailSimulator()) == set()
    assert lacking(both, MicrosoftSimulator()) | lacking(microsoft, MicrosoftSimulator()) == set()
    assert set(re.findall(r"`(\w+)`", quirks)) == {"quirks", *GmailSimulator().quirks.__slots__}
