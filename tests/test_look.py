import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest

from cs336_data import demo, run
from cs336_data.demo import article
from cs336_data.report import browsing, drawing
from tests.corpora import decoded, numbered, rows_of, write_wet
from tests.inputs import member
from tests.inspection import as_json, command
from tests.inspection import demo_run as demo_run
from tests.inspection import hostile_run as hostile_run


def drawn(finished, *options):
    return as_json("look", finished.folder, *options)["pages"]


def test_pages_are_drawn_by_fate_step_and_domain(demo_run):
    ledger, texts = rows_of(demo_run), {(page.url, page.text) for page in demo.crawl.pages()}
    for options, wanted in {
        "--kept": lambda row: row["step"] is None,
        "--removed": lambda row: row["step"] is not None,
        "--step near_dedup": lambda row: row["step"] == "near_dedup",
        "--step gopher.min_words": lambda row: row["reason"] == "min_words",
        f"--domain https://www.{demo.crawl.DOMINANT_SITE}/x": lambda row: row["domain"] == demo.crawl.DOMINANT_SITE,
    }.items():
        pages = drawn(demo_run, "-n", 1000, *options.split())
        assert {page["id"] for page in pages} == {str(row["id"]) for row in ledger if wanted(row)} != set()
        assert all(page["text"] if options == "--kept" else (page["url"], page["raw_text"]) in texts for page in pages)
    assert all(page["kept"] and page["raw_text"] != page["text"] for page in drawn(demo_run, "--changed"))
    assert "Did you mean gopher?" in command("look", demo_run.folder, "--step", "gofer", status=2).stderr
    assert "min_words" in command("look", demo_run.folder, "--step", "gopher.min_word", status=2).stderr
    assert "does not apply" in command("look", demo_run.folder, "--record", 0, status=2).stderr


@pytest.mark.parametrize("enough", [1, 1000])
def test_the_seed_decides_the_draw(demo_run, monkeypatch, enough):
    monkeypatch.setattr(drawing, "ENOUGH", enough)
    first, again, other = ([page["id"] for page in drawn(demo_run, "--seed", seed)] for seed in (1, 1, 2))
    assert first == again != other and len(set(first)) == 5


def test_alone_gives_the_pages_that_only_one_filter_removes(demo_run):
    def objectors(pages):
        return {page["id"]: {rule["step"] for rule in page["rules"] if not rule["passed"]} for page in pages}

    sampled = {str(row["id"]) for row in rows_of(demo_run, "sample")}
    removed = objectors(page for page in drawn(demo_run, "--removed", "-n", 1000) if page["id"] in sampled)
    alone = objectors(drawn(demo_run, "--alone", "-n", 1000))
    assert alone == {page: steps for page, steps in removed.items() if len(steps - {"line_dedup"}) == 1} != {}


def test_a_removed_page_comes_from_its_input_only_while_that_is_unchanged(tmp_path):
    pages = write_wet(tmp_path / "pages.gz", numbered([article(0), "Too short."]))
    finished = run(pages, tmp_path / "run", overrides={"output.sample_pages": 0}, workers=1)
    assert drawn(finished, "--removed")[0]["raw_text"] == "Too short."
    write_wet(pages, numbered([article(0), "Other text."]))
    assert drawn(finished, "--removed")[0]["raw_text"] is None
    pages.unlink()
    assert "gone or changed" in command("look", finished.folder, "--removed").stdout
    assert drawn(finished, "--kept")[0]["text"] == decoded(finished.train_bin)[0]


def test_warc_wet_and_wat_records(tmp_path):
    urls = [f"http://site{number}.example/" for number in range(3)]
    html = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<html><body><p>Hello <b>there</b></p></body></html>"
    (warc := tmp_path / "a.warc.gz").write_bytes(
        b"".join(member("request", url, b"GET /") + member("response", url, html) for url in urls)
    )
    wet = write_wet(tmp_path / "a.wet.gz", [(urls[2], "Their text")])
    records = as_json("look", warc, "--record", 1, "--beside", wet)["records"]
    assert [(each["record"], each["extracted"], each["wet"]) for each in records] == [
        (1, "Hello there", None),
        (2, "Hello there", "Their text"),
    ]
    assert any(
        "Hello there" in line and "Their text" in line
        for line in command("look", warc, "--beside", wet).stdout.split("\n")
    )
    assert "<b>there</b>" in command("look", warc, "--url", "site1").stdout
    assert len(as_json("look", warc, "--all-records", "-n", 9)["records"]) == 6

    (wat := tmp_path / "a.wat.gz").write_bytes(
        member("metadata", urls[0], b'{"a":[1]}', Content_Type="application/json")
    )
    assert json.loads(as_json("look", wat)["records"][0]["text"]) == {"a": [1]}


def test_a_damaged_file_shows_its_whole_records_and_says_so(tmp_path):
    path = write_wet(tmp_path / "a.gz", numbered(map(article, range(3))))
    path.write_bytes(path.read_bytes()[:-200])
    result = command("look", path, "--json", status=3)
    assert len(json.loads(result.stdout)["records"]) == 2 and "damaged input" in result.stderr
    assert "its first file" in command("look", tmp_path, "-n", 1).stderr
    assert "No such file" in command("look", tmp_path / "absent.gz", status=1).stderr


@pytest.mark.parametrize("checked_whole", [0, 1 << 30])
def test_token_files(demo_run, tmp_path, monkeypatch, checked_whole):
    monkeypatch.setattr(browsing, "CHECKED_WHOLE", checked_whole)
    texts = decoded(demo_run.train_bin)
    assert [each["text"] for each in as_json("look", demo_run.train_bin, "-n", 1000)["documents"]] == texts
    assert all(each["text"] in texts for each in as_json("look", demo_run.train_bin, "--seed", 1)["documents"])
    np.array([1, 60000], "<u2").tofile(tmp_path / "other.bin")
    assert "another tokenizer" in command("look", tmp_path / "other.bin", status=1).stderr


def test_hostile_text_stays_text_in_the_terminal_and_in_csv(hostile_run):
    source = hostile_run.summary["inputs"][0]["location"]
    for arguments in ([hostile_run.folder], [source], [source, "--beside", source], [hostile_run.train_bin]):
        printed = command("look", *arguments, "-n", 20).output
        assert "[bold]loud[/bold]" in printed and "\x1b[2J" not in printed and "\x07" not in printed
    rows = list(csv.DictReader(io.StringIO(command("look", hostile_run.folder, "--csv", "-n", 20).stdout)))
    assert len(rows) == hostile_run.summary["documents_in"] and "'=HYPERLINK(1)" in {row["url"] for row in rows}
    assert not any(cell.startswith("=") or "\x1b" in cell for row in rows for cell in row.values())


def test_a_closed_pipe_ends_it_quietly(demo_run):
    arguments = [sys.executable, "-m", "cs336_data", "look", demo_run.folder, "-n", "500", "--full"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"\x1b" not in process.stdout.read(2000)
        process.stdout.close()
        assert process.stderr.read() == b""
