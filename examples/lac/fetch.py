"""Downloads Baidu's LAC package and unpacks its three models, and none of its code, into data/."""

import subprocess
import sys
import tarfile
import tempfile
import venv
from pathlib import Path, PurePosixPath

DATA = Path(__file__).with_name("data")
MODELS = {"seg_model": "seg", "lac_model": "lac", "rank_model": "rank"}
SHA256 = "22fcde0d5082d2044205ea6f6a7a9cd1f0d63e7b21b2dd5c9c73f27e7c0a3ef1"


def download(folder: Path) -> Path:
    """pip runs the package's setup.py, which needs an old setuptools, so it gets its own venv."""
    venv.create(folder / "venv", with_pip=True)
    pip = [folder / "venv/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    wanted = folder / "requirements.txt"
    wanted.write_text(f"lac==2.1.2 --hash=sha256:{SHA256}\n")
    subprocess.run([*pip, "install", "setuptools<80", "wheel"], check=True)
    options = ["--no-deps", "--no-build-isolation", "--requirement", wanted, "--dest", folder]
    subprocess.run([*pip, "download", *options], check=True)
    return next(folder.glob("*.tar.gz"))


def unpack(archive: Path, data: Path) -> None:
    """Write each model's files to NAME/model/, and its dictionaries beside that folder."""
    with tarfile.open(archive) as package:
        for member in package:
            match PurePosixPath(member.name).parts:
                case [_, "LAC", model, "model", name] if model in MODELS and member.isfile():
                    target = data / MODELS[model] / "model" / name
                case [_, "LAC", model, "conf", "q2b.dic" | "tag.dic" | "word.dic" as name]:
                    target = data / MODELS[model] / name
                case _:
                    continue
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(package.extractfile(member).read())


def main() -> None:
    if DATA.exists():
        print(f"{DATA} is there already; remove it to download again")
        return
    print("Downloading lac 2.1.2 (65 MB)...", flush=True)
    # Beside data/, so that one rename makes it appear whole.
    with tempfile.TemporaryDirectory(dir=DATA.parent, prefix="data.") as scratch:
        try:
            archive = download(Path(scratch))
        except subprocess.CalledProcessError:
            sys.exit("error: pip could not download the package; its message is above")
        unpack(archive, Path(scratch, "data"))
        Path(scratch, "data").rename(DATA)
    print(f"The models are in {DATA}")


if __name__ == "__main__":
    main()
