"""Watches a command and its children with strace, for connections that leave the machine."""

import re
from ipaddress import ip_address

from harness.machine import program


def traced(trace, *command):
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    options = ["-f", "--seccomp-bpf", "-qq", "-e", calls, "-o", trace]
    # The command must opt out by itself, and not inherit that from the tests' own import of ifac.
    return [program("strace"), *options, "-E", "ORT_DISABLE_TELEMETRY", *command]


def peers(trace):
    found = re.findall(r'AF_INET6?, sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"', trace.read_text())
    return {(host, int(port)) for port, host in found}


def outbound(trace):
    """A look-up of a name counts too, also where the resolver is on loopback."""
    return {(h, port) for h, port in peers(trace) if port == 53 or not ip_address(h).is_loopback}
