import os
import subprocess
import sys

import pytest

# Brings loopback up, then runs the commands and prints each use of a socket that could leave the machine.
WATCHED = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x1))  # SIOCSIFFLAGS, IFF_UP
assert [name for _, name in socket.if_nameindex()][0] == "lo"

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        print("NETWORK", event, arguments)

sys.addaudithook(watch)
from pictier.pipeline.commands.cli import app
from pictier.pipeline.runtime.console import as_command

with as_command():
    app(["run", "dataset.subset=150"], standalone_mode=False)
    app(["build", "photos", "saved"], standalone_mode=False)
print(open("/proc/net/snmp").read())
"""
NAMESPACE = ["unshare", "--net", "--map-root-user"]


@pytest.mark.slow
def test_a_default_run_and_a_build_try_no_connection(photos):
    if sys.platform != "linux" or subprocess.run([*NAMESPACE, "true"]).returncode:
        pytest.skip("needs a network namespace")
    # MLflow keeps its telemetry off by itself under pytest and in CI, which would hide a leak.
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "PICTIER_CACHE_DIR")}
    done = subprocess.run(
        [*NAMESPACE, sys.executable, "-c", WATCHED], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and "holds 36 images" in done.stderr, done.stderr
    assert "NETWORK" not in done.stdout
    # The kernel's own counters also see native code and child processes.
    names, counts = (line.split() for line in done.stdout.splitlines() if line.startswith("Ip:"))
    assert (counts[names.index("OutRequests")], counts[names.index("OutNoRoutes")]) == ("0", "0")
