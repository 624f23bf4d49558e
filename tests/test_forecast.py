import json
import random
import tempfile

import pytest

from cs336_data import UsageError, run
from cs336_data.demo import article
from cs336_data.forecast import _draw, forecast
from cs336_data.formats import Source
from cs336_data.pipeline.folder import bytes_in
from tests.corpora import numbered, write_jsonl, write_wet
from tests.network import exit_status


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    """Files of very different sizes."""
    folder, pages = tmp_path_factory.mktemp("crawl"), numbered(map(article, range(300)))
    for number, (start, stop) in enumerate([(0, 1), (1, 3), (3, 40), (40, 100), (100, 200), (200, 300)]):
        write_wet(folder / f"{number}.warc.wet.gz", pages[start:stop])
    return folder


def test_a_sample_predicts_the_run_and_leaves_nothing_behind(crawl, tmp_path, monkeypatch):
    actual = run(crawl, tmp_path / "run")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    result = forecast(crawl, workers=50)
    given, course, whole = result.estimates
    assert result.sample_files == 2 and [each.files for each in result.estimates] == [6, 5000, 100_000]
    assert given.pages == pytest.approx(300, rel=0.15)
    assert given.tokens == pytest.approx(actual.summary["tokens"], rel=0.15)
    assert given.disk_bytes == pytest.approx(bytes_in(actual.folder), rel=0.5)
    assert whole.tokens == pytest.approx(20 * course.tokens, rel=0.05) and whole.wall_seconds < whole.cpu_seconds / 40
    assert not list(scratch.iterdir())


def test_the_command_takes_a_runs_options(crawl, tmp_path, capsys):
    target = write_jsonl(tmp_path / "target.jsonl", numbered(map(article, range(900, 930))))
    assert exit_status("forecast", crawl, "--files=9", "--target", target, "--tokens=2k", "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert result["sample_files"] == 6 and result["estimates"][0]["pages"] == 300
    assert result["estimates"][0]["tokens"] > 20_000  # The pool, not the selection.
    assert exit_status("forecast", crawl, "--recipe=tokenize-only") == 0
    output = capsys.readouterr().out
    assert "100,000" in output and "Deduplication" in output and "extrapolations" in output


def test_duplicates_between_files_are_foreseen(tmp_path):
    rng = random.Random(0)
    for number in range(8):  # Half of each file is drawn from pages of which a few are common and many are rare.
        numbers = [*range(1000 + 20 * number, 1020 + 20 * number), *(int(400 ** rng.random()) for _ in range(20))]
        write_jsonl(tmp_path / f"in/{number}.jsonl", numbered(map(article, numbers)))
    options = {"recipe": "curated", "overrides": {"select.input_weights": {f"{n}.jsonl": 1 for n in range(8)}}}
    actual = run(tmp_path / "in", tmp_path / "run", workers=1, **options).summary
    given = forecast(tmp_path / "in", workers=1, **options).estimates[0]
    assert actual["documents_out"] < 260 and given.tokens == pytest.approx(actual["tokens"], rel=0.08)


def test_the_sample_is_seeded_bounded_and_counts_files_of_unknown_size():
    listed = [Source(f"https://host.example/{number}", 0, number, "listed") for number in range(5000)]
    sample, scale = _draw(listed, None, 0)
    assert len(sample) * scale == 5000 and len(sample) == 8 and sample == _draw(listed, None, 0)[0]
    assert sample != _draw(listed, None, 1)[0]
    stored = [Source(f"/crawl/{number}", 75_000_000, number, "") for number in range(5000)]
    assert len(_draw(stored, None, 0)[0]) == 14
    with pytest.raises(UsageError, match="at least 1"):
        forecast("anything", files=0)
