"""Two ways to build the image and run containers of it: Docker, and buildah where no engine runs.

Both offer `build()`, `config`, `size()` and `start(...)`. Every container has a
read-only root, and can be reached on loopback only.
"""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from functools import cached_property
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
PEERS = ROOT / ".peers"
TAG = "lodserve:test"


def choose_engine():
    name = os.environ.get("ENGINE") or ("docker" if _docker_runs() else "buildah")
    return {"docker": Docker, "buildah": Buildah}[name]()


def _docker_runs():
    command = ["docker", "info"]
    return shutil.which("docker") and subprocess.run(command, capture_output=True).returncode == 0


def _output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Container:
    def __init__(self, command, port, **popen_options):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log, **popen_options
        )

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def remove(self):
        if self.process.poll() is None:
            self.send_signal(signal.SIGKILL)
        self.process.wait(60)
        self._log.close()


class Docker:
    def build(self):
        subprocess.run(["docker", "build", "--tag", TAG, ROOT], check=True)

    @cached_property
    def config(self):
        return self._inspect()["Config"]

    def size(self):
        return self._inspect()["Size"]

    def start(self, command=None, *, env=None, volumes=None, cpus=None, tmp=False):
        port, name = free_port(), f"lodserve-test-{uuid.uuid4().hex}"
        options = ["--rm", "--read-only", "--cap-drop=ALL", f"--name={name}"]
        options += [f"--publish=127.0.0.1:{port}:{port}", f"--env=LODSERVE_PORT={port}"]
        options += [f"--env={key}={value}" for key, value in (env or {}).items()]
        options += [f"--volume={path}:{inner}:ro" for inner, path in (volumes or {}).items()]
        options += [f"--cpus={cpus}"] * bool(cpus) + ["--tmpfs=/tmp"] * tmp
        image = [f"--entrypoint={command[0]}", TAG, *command[1:]] if command else [TAG]
        return _DockerContainer(["docker", "run", *options, *image], port, name)

    def _inspect(self):
        return json.loads(_output("docker", "image", "inspect", TAG))[0]


class _DockerContainer(Container):
    def __init__(self, command, port, name):
        super().__init__(command, port)
        self._name = name

    def send_signal(self, number):
        _output("docker", "kill", f"--signal={number.name}", self._name)

    def execute(self, command):
        return subprocess.run(["docker", "exec", self._name, *command], capture_output=True)


class Buildah:
    """Pulls nothing: the base is made with debootstrap.

    `buildah run` has no read-only root and no process 1, so containers are made with unshare.
    """

    _BASE, _STORE = PEERS / "image-base", PEERS / "image-store"

    def __init__(self):
        missing = [tool for tool in ("buildah", "debootstrap") if not shutil.which(tool)]
        if missing or os.geteuid():
            raise RuntimeError("with no Docker engine, this needs root, buildah and debootstrap")
        store = [f"--root={self._STORE}/images", f"--runroot={self._STORE}/run"]
        self._buildah = ["buildah", "--storage-driver=vfs", *store]

    def build(self):
        if not self._BASE.exists():
            subprocess.run(["sh", Path(__file__).with_name("make_base.sh"), self._BASE], check=True)
        shutil.rmtree(self._STORE, ignore_errors=True)
        base = self._call("from", "scratch")
        self._call("add", "--quiet", base, self._BASE, "/")
        self._call("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", base)
        self._call("commit", "--quiet", "--rm", "--format=docker", base, "lodserve-base")
        options = ["--isolation=chroot", "--pull-never", "--format=docker", f"--tag={TAG}"]
        options += ["--build-arg=BASE=localhost/lodserve-base"]
        subprocess.run([*self._buildah, "build", *options, ROOT], check=True)

    @cached_property
    def config(self):
        return json.loads(self._call("inspect", "--type=image", TAG))["Docker"]["config"]

    def size(self):
        return int(_output("du", "--summarize", "--bytes", self._root).split()[0])

    def start(self, command=None, *, env=None, volumes=None, cpus=None, tmp=False):
        root, port = self._root, free_port()
        mounts = [["--bind", "--read-only", root, root], ["--rbind", "/dev", f"{root}/dev"]]
        for inner, path in (volumes or {}).items():
            mounts.append(["--bind", "--read-only", str(path), root + inner])
        for inner in ["/sys"] + ["/tmp"] * tmp:
            mounts.append(["--types=tmpfs", "tmpfs", root + inner])
        steps = [shlex.join(["mount", *mount]) for mount in mounts]
        if cpus:  # the file that a cgroup would show; nothing enforces it
            cgroup = shlex.quote(f"{root}/sys/fs/cgroup")
            steps += [f"mkdir -p {cgroup}", f"echo {cpus * 100_000} 100000 >{cgroup}/cpu.max"]
        user, group = self.config["User"].split(":")
        enter = [f"--root={root}", f"--setuid={user}", f"--setgid={group}"]
        init = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", *enter]
        command = command or [*self.config["Entrypoint"], *self.config["Cmd"]]
        script = "; ".join(["umask 022", *steps, f"exec {shlex.join([*init, *command])}"])
        # The network is this machine's own.
        listening = {"LODSERVE_HOST": "127.0.0.1", "LODSERVE_PORT": str(port)}
        env = dict(each.split("=", 1) for each in self.config["Env"]) | listening | (env or {})
        return _UnsharedContainer(["unshare", "--mount", "sh", "-ec", script], port, env, enter)

    @cached_property
    def _root(self):
        folder = self._call("mount", self._call("from", "--pull-never", TAG))
        for mount_point in ("dev", "proc", "sys"):
            Path(folder, mount_point).mkdir(exist_ok=True)
        return folder

    def _call(self, *arguments):
        return _output(*self._buildah, *arguments)


class _UnsharedContainer(Container):
    def __init__(self, command, port, env, enter):
        super().__init__(command, port, env=env, start_new_session=True)
        self._env, self._enter = env, enter

    def send_signal(self, number):
        (first_process,) = psutil.Process(self.process.pid).children()
        first_process.send_signal(number)

    def execute(self, command):
        beside = ["nsenter", "--mount", f"--target={self.process.pid}", "unshare", *self._enter]
        return subprocess.run([*beside, *command], env=self._env, capture_output=True)
