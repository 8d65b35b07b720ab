import pytest

from tests.console.operators import Operator, host_app


@pytest.fixture
def operator(rig):
    return Operator(host_app(rig))
