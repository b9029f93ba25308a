"""Runs the real command."""

import subprocess

from harness.machine import IFAC


def ifac(*arguments, status=0, **options):
    """Runs the real command, and checks its exit status and that it printed no traceback."""
    command = [IFAC, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done
