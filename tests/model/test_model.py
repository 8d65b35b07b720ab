"""For a longer run, set DESKINLET_TEST_MODEL_RUNS; for other runs, DESKINLET_TEST_MODEL_SEED."""

import os
from collections import Counter

import httplib2
import hypothesis
import pytest
from hypothesis.stateful import run_state_machine_as_test

from tests.model.moves import Moves
from tests.model.workers import FATES, stepping_request

RUNS = int(os.environ.get("DESKINLET_TEST_MODEL_RUNS", 10))
SEED = int(os.environ.get("DESKINLET_TEST_MODEL_SEED", 0))


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_whatever_happens_each_mail_is_stored_once_or_accounted_for(database, database_url, monkeypatch):
    monkeypatch.setattr(httplib2.Http, "request", stepping_request)
    monkeypatch.setenv("OAUTHLIB_INSECURE_TRANSPORT", "1")
    seen = Counter()
    settings = hypothesis.settings(
        max_examples=RUNS,
        stateful_step_count=40,
        phases=["generate"],  # Shrinking would take minutes, and the steps of a failed run are printed.
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        report_multiple_bugs=False,
    )

    run_state_machine_as_test(
        hypothesis.seed(f"{SEED} {database}")(lambda: Moves(database_url, seen)), settings=settings
    )

    print(dict(seen))
    assert all(seen[each] for each in (*FATES, "stored", "suppressed"))
