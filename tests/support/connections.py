"""Where a command and all its descendants connect or send to, as the kernel sees it: native libraries included."""

import re
import subprocess
from pathlib import Path
from tempfile import NamedTemporaryFile

from tests.support.processes import program

_CALL = re.compile(r"(?P<process>\d+) +(?:<\.\.\. )?(?P<name>\w+)(?:\((?P<socket>\d+))?")
_INTERNET = re.compile(r'sin6?_port=htons\((\d+)\).*?"([^"]+)"')
_RESOLVER = re.compile(r'sun_path="(/run/systemd/resolve/[^"]+)"')  # elsewhere a look-up shows as port 53


def traced(command, **options):
    """The finished process, with `reached`: each address that it used, other than those that it bound itself."""
    calls = "connect,sendto,sendmsg,sendmmsg,bind,getsockname"
    with NamedTemporaryFile() as trace:
        strace = [program("strace"), "-f", "--seccomp-bpf", "-qq", "-e", f"trace={calls}", "-e", "signal=none"]
        done = subprocess.run([*strace, "-o", trace.name, *command], capture_output=True, check=False, **options)
        done.reached = _reached(Path(trace.name).read_text(errors="replace"))
    return done


def _reached(trace):
    reached, own, bound, sockets = set(), set(), set(), {}
    for line in trace.splitlines():
        if not (call := _CALL.match(line)):
            continue
        # A call that another process interrupts is continued on a later line, without its socket.
        socket = sockets[call["process"]] = call["socket"] or sockets.get(call["process"])
        addresses = {f"{host}:{port}" for port, host in _INTERNET.findall(line)} | set(_RESOLVER.findall(line))
        if call["name"] == "bind":
            bound.add((call["process"], socket))
        elif call["name"] != "getsockname":
            reached |= addresses
        elif (call["process"], socket) in bound:
            own |= addresses
    return reached - own
