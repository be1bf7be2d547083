"""Installs lodserve from a built wheel and from git, and has each serve an op far from here."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ["ops", "models", "exporters", "service", ":(glob)*.py", "py.typed"]
REQUEST = {"inputs": {"x": {"sequences": [[[1], [2]], [[4]]]}}, "attrs": {"pool_type": "sum"}}


def run(*command, cwd=ROOT):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def build_wheel(folder):
    """By way of a source distribution, which so is checked too."""
    run("git", "clone", "--quiet", ROOT, clone := folder / "clone")
    run(sys.executable, "-m", "build", "--outdir", folder, clone, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    wanted = {f"lodserve/{name}" for name in run("git", "ls-files", *SOURCES, cwd=clone).split()}
    if packed != wanted:
        sys.exit(f"the wheel lacks {sorted(wanted - packed)}, and adds {sorted(packed - wanted)}")
    return wheel


def ask(server, port):
    url, body = f"http://127.0.0.1:{port}/v1/ops/sequence_pool", json.dumps(REQUEST).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 300
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return json.load(opener.open(url, body, timeout=300))
        except OSError:
            time.sleep(0.2)
    sys.exit("the installed server did not answer")


def check_serves(scripts, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [scripts / "lodserve", "serve", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, env=environment) as server:
        try:
            reply = ask(server, port)
        finally:
            server.terminate()
    if reply["outputs"]["out"]["data"] != [[3.0], [4.0]]:
        sys.exit(f"the installed server answered {reply}")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(sys.executable, "-m", "venv", folder / "venv")
        pip = [folder / "venv/bin/python", "-m", "pip"]
        for source in (build_wheel(folder), f"git+{ROOT.as_uri()}"):
            run(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", source, cwd=folder)
            check_serves(folder / "venv/bin", folder)
            run(*pip, "uninstall", "--yes", "lodserve", cwd=folder)
            print(f"serves when installed from {'git' if isinstance(source, str) else 'a wheel'}")


if __name__ == "__main__":
    main()
