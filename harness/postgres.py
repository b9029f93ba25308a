"""A real PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from harness.machine import lacking, program
from harness.servers import free_port, wait_for


class Postgres:
    """A cluster on loopback. As root it runs as `nobody`, since PostgreSQL refuses root."""

    def __init__(self, primary=None):
        """With a `primary`, this is its standby."""
        found = shutil.which("initdb") or max(
            Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
        )
        self.bin = Path(found or lacking("PostgreSQL")).resolve().parent
        self.folder, self.port, self.count = tempfile.mkdtemp(), free_port(), 0
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        if primary:
            self.run("pg_basebackup", *primary.address, "-D", "data", "-R", "-c", "fast", "-N")
        else:
            self.run("initdb", "-D", "data", "-U", "ifac", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def run(self, name, *arguments):
        command = [self.bin / name, *map(str, arguments)]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self, mode="immediate"):
        self.run("pg_ctl", "-D", "data", "-m", mode, "-w", "stop")

    @property
    def address(self):
        return "-h", "127.0.0.1", "-p", self.port, "-U", "ifac"

    def sql(self, *statements, database="postgres"):
        self.run("psql", *self.address, "-d", database, *(f"-c{each}" for each in statements))

    @contextmanager
    def frozen(self):
        """Its sockets stay open, and nothing answers."""
        main = psutil.Process(int(Path(self.folder, "data/postmaster.pid").read_text().split()[0]))
        main.suspend()
        family = [*main.children(), main]
        try:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    @contextmanager
    def pooled(self, url):
        """The URL of the same database behind PgBouncer, in transaction mode."""
        port, folder = free_port(), Path(self.folder)
        (folder / "users").write_text('"ifac" ""')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = trust\n"
            "auth_file = users\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        command = [program("pgbouncer"), "--quiet", "pgbouncer.ini"]
        with subprocess.Popen(command, cwd=folder, user=self.user) as process:
            try:
                wait_for(lambda: psutil.Process(process.pid).net_connections())
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

    def database(self):
        """The URL of a new, empty database."""
        self.count += 1
        self.run("createdb", *self.address, f"db{self.count}")
        return f"postgresql://ifac@127.0.0.1:{self.port}/db{self.count}"

    def close(self):
        with suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self.folder)
