"""Runs code in a new process."""

import os
import subprocess
import sys
import textwrap


def run(code, **environment):
    program = "import os, sys\nimport numpy as np\n" + textwrap.dedent(code)
    done = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    return (done.stdout + done.stderr).strip()
