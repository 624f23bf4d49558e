"""Each built-in template through `transformers serve` with a small real model, and on into `run` or a classifier."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer

from cs336_data import generate, run
from cs336_data.generation.template import BUILT_IN
from tests.corpora import write_jsonl
from tests.network import exit_status

pytestmark = pytest.mark.slow
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LESSON = "The Moon pulls on the sea, and so the water rises and falls twice a day. These movements are called tides."
SPAM = "BUY NOW!!! cheap pills casino bonus click here"


@pytest.fixture(scope="module")
def served():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"serve {MODEL} --host 127.0.0.1 --port {port} --device cpu --dtype float32 --default-seed 0"
    command, said = [Path(sys.executable).with_name("transformers"), *options.split()], ""
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    ) as server:
        try:
            while "running on" not in said:
                line = server.stderr.readline()
                assert line, said
                said += line
            yield {"server": f"http://127.0.0.1:{port}/v1", "model": MODEL, "concurrency": 1}
        finally:
            server.terminate()


def test_written_pages_go_through_a_run(served, tmp_path):
    templates, pages = (
        shutil.copytree(BUILT_IN, tmp_path / "templates"),
        write_jsonl(tmp_path / "p.jsonl", [("", LESSON)]),
    )
    for name, inputs in {"stories": (), "textbook": pages, "rephrase": pages}.items():
        # So small a model rambles, so the server is told to stop it after a sentence.
        path = templates / f"{name}.toml"
        path.write_text('request.stop = ["."]\n' + path.read_text())
        totals = generate(
            path, tmp_path / f"written/{name}.jsonl", inputs=inputs, count=1, temperature=0, max_tokens=100, **served
        )
        assert totals.written == 1 and totals.completion_tokens > 5, (name, totals)
    assert generate("stories", tmp_path / "cut.jsonl", count=1, max_tokens=4, **served).rejected == {"cut": 1}

    result = run(tmp_path / "written", tmp_path / "run", recipe="tokenize-only", workers=1)
    assert result.summary["documents_out"] == 3
    assert pq.read_table(result.folder / "ledger")["generated_by_model"].to_pylist() == [MODEL] * 3


def test_ratings_train_a_classifier(served, tmp_path):
    # This model gives every page a 4. To get both labels, the server is told which digits it may not write.
    tokenizer = Tokenizer.from_pretrained(MODEL)
    for label, page, banned in (("high", LESSON, "0126789"), ("low", SPAM, "3456789")):
        bias = "".join(f"request.logit_bias.{tokenizer.token_to_id(digit)} = -100.0\n" for digit in banned)
        (template := tmp_path / "rate.toml").write_text(bias + (BUILT_IN / "rate.toml").read_text())
        pages = write_jsonl(tmp_path / "p.jsonl", [("", f"{page} {number}") for number in range(3)])
        generate(template, out := tmp_path / f"rated/{label}.jsonl", inputs=pages, max_tokens=10, **served)
        assert {json.loads(line)["label"] for line in out.read_bytes().splitlines()} == {label}
    assert exit_status("train-classifier", "--labelled", tmp_path / "rated", "--out", tmp_path / "rater.bin") == 0
