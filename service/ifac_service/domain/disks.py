"""How much of a disk jobs may fill."""

import shutil
from pathlib import Path

#: Jobs leave this much free, so that requests are still logged and a purge can run.
RESERVE = 32 << 20


def spare_bytes(path: Path) -> int:
    """The free space at a path beyond the reserve, which on a small disk is a quarter of it."""
    usage = shutil.disk_usage(path)
    return usage.free - min(RESERVE, usage.total // 4)
