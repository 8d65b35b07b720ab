"""What the storm's processes would otherwise import at every start. It opens nothing that they could share.

gunicorn is left out, since it reads the environment as it is imported.
"""

import gc
import os
from importlib import import_module

MODULES = (
    "contrib.storm.children",
    "contrib.storm.desk",
    "deskinlet.cli.relay",
    "deskinlet.cli.work",
    "deskinlet.transports.gmail.provider",
    "deskinlet.transports.imap.provider",
    "deskinlet.transports.microsoft.provider",
    "deskinlet.web.inbound",
    "django.db.models",
    "msal",
)

os.setpgrp()  # It reports their ends, so it must outlive a signal to the storm's group. It ends when they all have.
for module in MODULES:
    import_module(module)
gc.freeze()  # Or each process's first collection would copy every page.
