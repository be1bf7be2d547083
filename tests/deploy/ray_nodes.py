"""Two Ray nodes on one machine, in network namespaces that have no route out.

Ray listens on every interface and calls out by default, so it is never started anywhere else.
The head shares the test's own namespace, which `make test-cluster` makes.
"""

import contextlib
import os
import secrets
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import psutil

HEAD, WORKER = "10.77.0.1", "10.77.0.2"
RAY_ADDRESS = f"{HEAD}:6379"

# Even when told its address, Ray looks for it by connecting a socket to a public one. Only turning
# clusters off stops that, so they are off in every process but this, which is given the answer.
_RAY_COMMAND = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda *_: {address!r}
main()
"""


class Node:
    """A machine with one CPU. It has a process 1 of its own, whose end is the end of them all."""

    def __init__(self, address, scratch, env):
        self.address, self._temporary = address, scratch / "ray"
        self._temporary.mkdir(exist_ok=True)
        home = scratch / address
        (home / "ray").mkdir(parents=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks for cloud metadata
        (home / "hosts").write_text(f"127.0.0.1 localhost\n{address} node\n")
        (home / "resolv.conf").write_text("")
        self._env = env | {
            "HOME": str(home),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # see _RAY_COMMAND
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # or Ray reports that reports are off
        }
        own = {"ray": self._temporary, "hosts": "/etc/hosts", "resolv.conf": "/etc/resolv.conf"}
        steps = [shlex.join(["mount", "--bind", str(home / n), str(at)]) for n, at in own.items()]
        script = "; ".join([*steps, "hostname node", "echo ready", "exec sleep 3600"])
        self._spaces = ["--pid", "--uts", "--mount"] + ["--net"] * (address != HEAD)
        command = ["unshare", *self._spaces, "--mount-proc", "--kill-child", "sh", "-ec", script]
        self._holder = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        with self._holder.stdout as output:
            assert output.readline() == b"ready\n"
        (self.first_process,) = psutil.Process(self._holder.pid).children()

    def run(self, *command):
        enter = ["nsenter", f"--target={self.first_process.pid}", *self._spaces]
        subprocess.run([*enter, *command], env=self._env, check=True, timeout=600)

    def start_ray(self):
        options = [f"--node-ip-address={self.address}", f"--temp-dir={self._temporary}"]
        options += ["--num-cpus=1", "--num-gpus=0", "--object-store-memory=100000000"]
        if self.address == HEAD:
            options += ["--head", "--include-dashboard=false"]
        else:
            options += [f"--address={RAY_ADDRESS}"]
        self.run("python", "-c", _RAY_COMMAND.format(address=self.address), "start", *options)

    def attempts_to_leave(self):
        """How often the kernel found no route to an IPv4 address."""
        lines = Path(f"/proc/{self.first_process.pid}/net/snmp").read_text().splitlines()
        return int(dict(zip(*(line.split() for line in lines[:2]), strict=True))["OutNoRoutes"])

    def routes(self):
        """The IPv4 networks that can be reached, as /proc writes them."""
        lines = Path(f"/proc/{self.first_process.pid}/net/route").read_text().splitlines()
        return [line.split()[1] for line in lines[1:]]

    def replicas(self):
        found = []
        for process in self.first_process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if " ".join(process.cmdline()).startswith("ray::ServeReplica"):
                    found.append(process)
        return found

    def end(self):
        """Kill every process at once, as a power cut would."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self.first_process.kill()
        self._holder.wait(60)


@contextlib.contextmanager
def two_nodes(scratch, env):
    """The head and the worker, joined by a veth pair, which inherit no variable but `env`."""
    if socket.if_nameindex() != [(1, "lo")]:
        raise RuntimeError("this needs a new network namespace: run `make test-cluster`")
    env = env | {"RAY_AUTH_TOKEN": secrets.token_hex()}
    with contextlib.ExitStack() as nodes:
        head = Node(HEAD, scratch, env)
        nodes.callback(head.end)
        worker = Node(WORKER, scratch, env)
        nodes.callback(worker.end)
        peer = ["peer", "name", "cable", "netns", str(worker.first_process.pid)]
        _ip("link", "add", "cable", "type", "veth", *peer)
        _ip("address", "add", HEAD, "dev", "lo")  # since the cable goes when the worker does
        for node in (head, worker):
            node.run("ip", "address", "add", f"{node.address}/30", "dev", "cable")
            node.run("ip", "link", "set", "cable", "up")
            node.run("ip", "link", "set", "lo", "up")
            assert node.routes() == [socket.inet_aton("10.77.0.0")[::-1].hex().upper()]
        for node in (head, worker):
            node.start_ray()
            assert node.attempts_to_leave() == 0
        yield head, worker


def _ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)
