"""The Flask blueprints."""

from deskinlet.web.inbound import blueprint, create_app

__all__ = ["blueprint", "create_app"]
