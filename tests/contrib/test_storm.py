"""The small storm: every kind of fault, against real servers."""

import json
import subprocess
import sys

import pytest

from contrib.storm.customers import Sent, count_harm
from contrib.storm.sizes import SIZES
from tests import servers
from tests.rig import ROOT

HARMLESS = dict.fromkeys(("lost", "doubled", "misplaced", "never_sent"), 0)
SENT = {"question": Sent("desk", 1), "follow-up": Sent("desk", 1), "stranger": Sent("desk", 2)}


def test_a_small_storm_loses_doubles_and_misplaces_nothing(tmp_path):
    try:
        for name in ("postgres", "redis-server"):
            servers.program(name)
    except servers.NotInstalled as missing:
        pytest.skip(str(missing))
    command = [sys.executable, "-m", "contrib.storm", "--size=small", "--json", f"--logs={tmp_path}"]

    storm = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert storm.returncode == 0, storm.stdout + storm.stderr
    expected = {"mails": SIZES["small"].mails, **SIZES["small"].faults, **HARMLESS, "dead": 0}
    assert expected.items() <= json.loads(storm.stdout).items()


@pytest.mark.parametrize(
    ("tickets", "harm"),
    [
        ([["question", "follow-up"], ["stranger"]], {}),
        ([["question"], ["stranger"]], {"lost": 1}),
        ([["question", "follow-up", "follow-up"], ["stranger"]], {"doubled": 1}),
        ([["question"], ["follow-up"], ["stranger"]], {"misplaced": 1}),
        ([["question", "follow-up", "stranger"]], {"misplaced": 1}),
        ([["question", "follow-up", "our answer"], ["stranger"]], {"never_sent": 1}),
    ],
)
def test_the_count_sees_each_kind_of_harm(tickets, harm):
    comments = [(f"ticket{number}", "desk", digest) for number, digests in enumerate(tickets) for digest in digests]

    assert count_harm(SENT, comments) == HARMLESS | harm
