import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from cs336_data.core import assets, pins
from cs336_data.core.errors import DataError, UsageError
from tests.network import exit_status, loopback_server  # noqa: F401
from tests.server import Reply, redirect

BODY = bytes(range(256)) * 40
MODEL = assets.BUNDLED / "language.ftz"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CS336_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(assets, "COURSE_FOLDERS", ())
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def asset(server):
    """lid.176.bin, as if it were small and on the loopback server."""
    (real,) = assets.named(["lid.176.bin"])
    return replace(real, url=server.serve("/model", BODY), size=len(BODY), sha256=hashlib.sha256(BODY).hexdigest())


def test_auto_moves_to_the_published_model_and_a_pin_does_not(asset):
    before = assets.pin_model("language", "auto")
    assert before == f"bundled@sha256:{pins.sha256(MODEL)}"
    assets.fetch(asset, folders=())
    assert assets.pin_model("language", "auto") == f"lid.176.bin@sha256:{asset.sha256}"
    assert assets.model_path("language", "auto") == asset.path
    assert assets.pin_model("language", before) == before and assets.model_path("language", before) == MODEL


@pytest.mark.parametrize("resolve", [assets.pin_model, assets.model_path])
def test_a_missing_model_says_what_to_do(resolve):
    for reference in ("dolma-nsfw", "dolma-nsfw@sha256:00"):
        with pytest.raises(DataError, match="cs336-data assets dolma-nsfw$"):
            resolve("nsfw", reference)
    with pytest.raises(UsageError, match="no such file.*auto, bundled, dolma-hatespeech"):
        resolve("toxic", "dolma-nsfw")


def test_a_large_model_is_hashed_once_for_each_change(tmp_path, monkeypatch):
    hashed, real = [], pins.sha256
    monkeypatch.setattr(pins, "sha256", lambda path: hashed.append(path) or real(path))
    monkeypatch.setattr(assets, "REMEMBER_HASH_FROM_BYTES", 100)
    monkeypatch.chdir(tmp_path)
    model = tmp_path / "mine.bin"
    model.write_bytes(BODY)
    os.utime(model, (1, 1))
    pin = assets.pin_model("quality", "mine.bin")
    assert pins.name_of(pin) == str(model) and assets.pin_model("quality", pin) == pin and len(hashed) == 1
    model.write_bytes(BODY[::-1])
    with pytest.raises(DataError, match="pins sha256"):
        assets.pin_model("quality", pin)


def test_eight_callers_fetch_once(server, asset):
    server.serve("/model", Reply(BODY, delay=0.1))
    with ThreadPoolExecutor(8) as pool:
        outcomes = sorted(pool.map(lambda _: assets.fetch(asset, folders=()), range(8)))
    assert outcomes == ["downloaded"] + ["present"] * 7
    assert len(server.requests) == 1 and asset.path.read_bytes() == BODY


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(BODY[::-1], "sha256"), (BODY[1:], "10,239 bytes"), (redirect("/model"), "redirects"), (Reply(status=404), "404")],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_download_leaves_nothing(server, asset, home, reply, cause):
    with pytest.raises(DataError, match=f"{server.serve('/model', reply)}: .*{cause}"):
        assets.fetch(asset, folders=())
    assert [path for path in home.iterdir() if path.suffix != ".lock"] == []


def test_only_a_good_copy_is_linked_and_the_source_is_never_written(server, asset, tmp_path):
    folders = [tmp_path / name for name in ("absent", "bad", "good")]
    for folder, content in zip(folders[1:], [BODY[::-1], BODY], strict=True):
        folder.mkdir()
        (folder / asset.file_name).write_bytes(content)
    with pytest.raises(DataError, match="bad/lid.176.bin: its sha256"):
        assets.fetch(asset, folders=folders[:2], offline=True)
    assert assets.fetch(asset, folders=folders) == "linked" and not server.requests
    source = asset.path.resolve()
    assert source.parent.name == "good"
    source.write_bytes(b"spoilt")
    assert assets.fetch(asset, folders=folders) == "downloaded"
    assert (asset.path.read_bytes(), source.read_bytes()) == (BODY, b"spoilt")


def test_the_command_gets_what_it_can(server, tmp_path, capsys):
    nsfw, hate = assets.named(["dolma-nsfw", "dolma-hatespeech"])
    (tmp_path / nsfw.file_name).write_bytes(MODEL.read_bytes()[:-1024])
    shutil.copy(MODEL, tmp_path / hate.file_name)
    server.serve(f"/{assets.VALIDATION.file_name}", bytes(assets.VALIDATION.size))
    assert exit_status("assets", "--from", tmp_path, "--mirror", server.url, "--json") == 1
    result = json.loads(capsys.readouterr().out)
    assert set(result["failed"]) == {"gpt2", "lid.176.bin", "dolma-nsfw"}
    rows = {(row["role"], row["name"]): (row["state"], row["in_use"]) for row in result["assets"]}
    assert rows["toxic", "dolma-hatespeech"] == ("linked", True) and not rows["toxic", "bundled"][1]
    assert rows["language", "bundled"] == ("present", True) and rows["nsfw", "dolma-nsfw"] == ("missing", False)
    assert rows["validation", "paloma"][0] == "present"

    server.requests.clear()
    assert exit_status("assets", "--list", "--mirror", server.url) == 0 and "linked" in capsys.readouterr().out
    assert exit_status("assets", "paloma", "dolma-hatespeech", "--mirror", server.url) == 0
    assert exit_status("assets", "palma", "--mirror", server.url) == 2
    assert not server.requests


@pytest.mark.parametrize("flags", [[], ["--assignment"]])
def test_only_the_assignment_downloads_dolmas_models(server, flags):
    exit_status("assets", *flags, "--mirror", server.url)
    assert ("dolma" in str(server.requests)) == bool(flags)


def test_the_script_passes_its_arguments_on(server, home):
    script = Path(__file__).resolve().parent.parent / "get_assets.sh"
    arguments = [script, "--list", "--json", "--mirror", server.url]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    printed = subprocess.check_output(arguments, cwd=home, env=os.environ | {"PATH": path, "UV_NO_SYNC": "1"})
    assert json.loads(printed)["folder"] == str(home)
