"""Installs lodserve from a built wheel and from git, and has each serve far from here."""

import json
import math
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
TEXT_MODEL = ROOT / "tests/data/hub/bert_embed"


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


def ask(server, url, request):
    body = json.dumps(request).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 300
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return json.load(opener.open(url, body, timeout=300))
        except OSError:
            time.sleep(0.2)
    sys.exit("the installed server did not answer")


def check_op(server, url):
    request = {"inputs": {"x": {"sequences": [[[1], [2]], [[4]]]}}, "attrs": {"pool_type": "sum"}}
    reply = ask(server, f"{url}/v1/ops/sequence_pool", request)
    if reply["outputs"]["out"]["data"] != [[3.0], [4.0]]:
        sys.exit(f"the installed server answered {reply}")


def check_text_model(server, url):
    recorded = json.loads((TEXT_MODEL / "cases.json").read_bytes())
    reply = ask(server, f"{url}/v1/embeddings", {"input": recorded["texts"][0]})
    without_prompt = dict(recorded["vectors"])[None]
    if not math.dist(reply["data"][0]["embedding"], without_prompt[0]) <= 1e-4:  # or is NaN
        sys.exit(f"the installed server answered {reply}")


def check_serves(scripts, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [scripts / "lodserve", "serve", TEXT_MODEL, "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen(command, cwd=folder, env=environment) as server:
        try:
            check_op(server, f"http://127.0.0.1:{port}")
            check_text_model(server, f"http://127.0.0.1:{port}")
        finally:
            server.terminate()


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
