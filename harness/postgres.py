"""A real PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.machine import lacking
from harness.servers import free_port


class Postgres:
    """A cluster on loopback. As root it runs as `nobody`, since PostgreSQL refuses root."""

    def __init__(self):
        found = shutil.which("initdb") or max(
            Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
        )
        self.bin = Path(found or lacking("PostgreSQL")).resolve().parent
        self.folder, self.port, self.count = tempfile.mkdtemp(), free_port(), 0
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "-D", "data", "-U", "ifac", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def run(self, name, *arguments):
        command = [self.bin / name, *map(str, arguments)]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        self.run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def database(self):
        """The URL of a new, empty database."""
        self.count += 1
        self.run("createdb", "-h", "127.0.0.1", "-p", self.port, "-U", "ifac", f"db{self.count}")
        return f"postgresql://ifac@127.0.0.1:{self.port}/db{self.count}"

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)
