"""Two Ray nodes on one machine, in network namespaces that have no route out.

Ray listens on every interface and calls out by default, so it is never started anywhere else.
The head shares the test's own namespace, which `make test-cluster` makes.
"""

import contextlib
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import psutil

HEAD, WORKER = "10.77.0.1", "10.77.0.2"
RAY_ADDRESS = f"{HEAD}:6379"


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
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # or Ray reports that reports are off
        }
        own = {"ray": self._temporary, "hosts": "/etc/hosts", "resolv.conf": "/etc/resolv.conf"}
        steps = [shlex.join(["mount", "--bind", str(home / n), str(at)]) for n, at in own.items()]
        script = "; ".join([*steps, "hostname node", "echo ready", "exec sleep 3600"])
        self._spaces = ["--pid", "--uts", "--mount"] + ["--net"] * (address != HEAD)
        command = ["unshare", *self._spaces, "--mount-proc", "--kill-child", "sh", "-ec", script]
        self._holder = subprocess.Popen(command, stdout=subprocess.PIPE)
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
            self.run("ray", "start", *options, "--head", "--include-dashboard=false")
        else:
            self.run("ray", "start", *options, f"--address={RAY_ADDRESS}")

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
    """The head and the worker, joined by a veth pair, with `env` as their whole environment."""
    if socket.if_nameindex() != [(1, "lo")]:
        raise RuntimeError("this needs a new network namespace: run `make test-cluster`")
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
        head.start_ray()
        worker.start_ray()
        yield head, worker


def _ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)
