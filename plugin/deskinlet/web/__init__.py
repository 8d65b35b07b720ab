"""The Flask blueprints."""

from deskinlet.web.inbound import blueprint, create_app
from deskinlet.web.oncall.mounting import console

__all__ = ["blueprint", "console", "create_app"]
