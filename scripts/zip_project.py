"""Zip the project without its downloads, run folders, audits, checkpoints and environments. Needs no package."""

import argparse
import json
import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Any other hidden name is a cache, a tool's state or a secret.
HIDDEN = {".ci", ".github", ".gitignore", ".gitattributes", ".editorconfig", ".python-version"}
SCRATCH_AT_TOP = {"build", "data", "dist", "runs"}
SCRATCH = {"__pycache__", "audits", "node_modules", "output", "outputs", "wandb"}
# A file that marks its folder as an environment, a run, a download or the assets.
MARKERS = {"pyvenv.cfg", "conda-meta", ".cs336-data", ".downloaded", "gpt2-tokenizer.json"}
DATA = re.compile(
    r"(?i)\.(bin|ftz|pth?|ckpt|safetensors|np[yz]|parquet|jsonl|warc|wet|wat|gz|xz|zst|bz2|zip|tar|part|tmp)$"
)
MAX_FILE_BYTES = 10 << 20
OWN_CLASSIFIERS = ROOT / "tests/quality.ftz", ROOT / "tests/quality.bin"
SNAPSHOT = "snapshot/snapshot.json"


def is_generated(folder: Path) -> bool:
    summary = folder / "summary.json"
    is_run = summary.is_file() and all(key in summary.read_bytes() for key in (b'"format_version"', b'"documents_in"'))
    return is_run or any((folder / marker).exists() for marker in MARKERS)


def is_data(file: Path) -> bool:
    is_bundled = ROOT / "cs336_data/models" in file.parents and file.suffix != ".bin"
    if is_bundled or ROOT / "tests/fixtures" in file.parents:
        return False
    return bool(DATA.search(file.name)) or file.stat().st_size > MAX_FILE_BYTES or is_audit(file)


def is_audit(file: Path) -> bool:
    """Under any name. An audit holds raw pages, with their contact details."""
    try:
        return {"format_version", "filter", "fate", "pages"} <= json.loads(file.read_bytes()).keys()
    except (ValueError, AttributeError, RecursionError):
        return False


def is_our_zip(file: Path) -> bool:
    if not zipfile.is_zipfile(file):
        return False
    with zipfile.ZipFile(file) as archive:
        return "scripts/zip_project.py" in archive.namelist()


def project_files(folder: Path, left_out: list[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name == "__pycache__" or (path.name.startswith(".") and path.name not in HIDDEN):
            continue
        scratch = path.name in SCRATCH or (folder == ROOT and path.name in SCRATCH_AT_TOP)
        if path.is_dir() and not (path.is_symlink() or scratch or is_generated(path)):
            yield from project_files(path, left_out)
        elif path.is_file() and (path in OWN_CLASSIFIERS or not (path.is_symlink() or is_data(path))):
            yield path
        else:
            left_out.append(path)


def submissions() -> list[Path]:
    """The folders that `cs336-data submission` wrote, also inside runs, which are otherwise left out."""
    snapshots = (path for depth in range(1, 5) for path in ROOT.glob("[!.]*/" * depth + SNAPSHOT))
    return sorted(path.parent.parent for path in snapshots)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zip", type=Path)
    destination = parser.parse_args().zip
    if destination.suffix != ".zip":
        parser.error("the name must end in .zip")
    if destination.exists() and not is_our_zip(destination):
        parser.error(f"{destination} exists, and is not a zip of this project")
    left_out: list[Path] = []
    written = submissions()
    files = sorted({file for folder in (ROOT, *written) for file in project_files(folder, left_out)})
    temporary = destination.with_name(f".{destination.name}.{os.getpid()}.tmp")
    try:
        with zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for file in files:
                archive.write(file, file.relative_to(ROOT))
        temporary.replace(destination)
    finally:
        temporary.unlink(missing_ok=True)
    for path in dict.fromkeys(left_out):
        if path != destination.resolve():
            print(f"left out: {path.relative_to(ROOT)}")
    for path in (*written, *filter(Path.is_file, OWN_CLASSIFIERS)):
        print(f"included: {path.relative_to(ROOT)}")
    if not written:
        print("No write-up or snapshot is in the zip. For them: cs336-data submission RUN --out submission")
    print(f"{destination}: {len(files)} files, {destination.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
