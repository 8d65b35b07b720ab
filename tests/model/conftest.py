import httplib2
import pytest

from tests.imap.conftest import dovecot  # noqa: F401
from tests.model.workers import stepping_request


@pytest.fixture(autouse=True)
def _simulated_google(monkeypatch):
    monkeypatch.setattr(httplib2.Http, "request", stepping_request)
    monkeypatch.setenv("OAUTHLIB_INSECURE_TRANSPORT", "1")
