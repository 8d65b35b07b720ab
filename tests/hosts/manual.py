"""The manual's code blocks, as the project that a reader would make of them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.rig import KEY, ROOT

SPECS = ROOT / "specs"


def copy_out(page, project):
    """A Python block is added to the file that its first line names. A shell block becomes PAGE-N.sh."""
    scripts = 0
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", (SPECS / f"{page}.md").read_text(), re.M | re.S):
        if language == "sh":
            scripts += 1
            path = project / f"{page}-{scripts}.sh"
        else:
            named = re.match(r"# (\S+\.py)\n", code)
            assert named, f"A block in {page}.md names no file, so nothing would run it."
            path = project / named[1]
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            file.write(code)


def run(*command, cwd=None):
    """Run a command as a reader would: in the project, with this Python and a secret key."""
    environment = {
        "DESKINLET_SECRET_KEYS": KEY,
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
    }
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def run_script(name):
    return run("bash", "-e", f"{name}.sh")
