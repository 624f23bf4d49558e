"""`cs336-data train-classifier`, from files to figures."""

import gzip
import json

import pytest

from cs336_data.classifier import load_classifier
from cs336_data.classifier.training_set import TrainingSet
from cs336_data.cli import main
from cs336_data.quality import classify_quality

SCIENCE = "The survey of {} glaciers was published by the national institute last winter."
SALES = "Buy {} pairs of our shoes today and you will get a discount on your order."


def write_rows(path, texts, **fields):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt") as file:
        file.writelines(json.dumps({"text": text, **fields}) + "\n" for text in texts)
    return str(path)


def train(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["train-classifier", *map(str, arguments)])
    return stop.value.code, *capsys.readouterr()


@pytest.fixture
def sides(tmp_path):
    menu = "Sidebar\nHome\nNews"
    good = [
        f"{menu}\n{' '.join([SCIENCE.format(n)] * 3)}\nWrite to jane@glacier.org for the full report."
        for n in range(30)
    ]
    rest = [*map(SALES.format, range(60)), "Home", "Der Fluss entspringt in den nördlichen Hügeln und fließt ins Meer."]
    return [
        "--positive",
        write_rows(tmp_path / "a.jsonl.gz", good),
        "--negative",
        write_rows(tmp_path / "b.jsonl", rest),
    ]


def test_both_sides_are_cleaned_and_the_figures_are_held_out(tmp_path, capsys, sides):
    code, out, _ = train(capsys, *sides, "--out", tmp_path / "m.bin", "--json")
    result = json.loads(out)
    assert code == 0 and result["examples"] == {"cc": 60, "wiki": 30}
    assert result["skipped"] == {"no main text": 1, "other language": 1}
    assert result["held_out"]["texts"] == 18 and result["held_out"]["auc"] == 1
    half = {"threshold": 0.5, "precision": 1, "recall": 1, "kept": 1 / 3, "others_kept": 0}
    assert result["held_out"]["thresholds"][4] == half
    assert classify_quality(SCIENCE.format("many"), model=tmp_path / "m.bin")[0] == "wiki"
    saved = (tmp_path / "m.bin").read_bytes()
    assert b"glaciers" in saved and b"sidebar" not in saved and b"jane@" not in saved


def test_rows_with_their_own_labels(tmp_path, capsys):
    (tmp_path / "rows").mkdir()
    for label in ("red", "sky blue", 3):
        write_rows(tmp_path / "rows" / f"{label}.jsonl", [f"{label} thing {n}" for n in range(10)], colour=label)
    code, out, _ = train(
        capsys, "--labelled", tmp_path / "rows", "--label-field", "colour", "--out", tmp_path / "m.ftz"
    )
    assert code == 0 and "precision" in out
    assert sorted(load_classifier(tmp_path / "m.ftz").labels) == ["3", "red", "sky_blue"]


def test_the_sample_is_bounded_distinct_and_independent_of_order(tmp_path):
    texts, samples = [f"text {n}" for n in range(200)], []
    for order in (texts, texts[::-1] * 2):
        examples = TrainingSet(clean=False, language="", most_per_label=20)
        examples.read([write_rows(tmp_path / "rows.jsonl", order)], label="a")
        samples.append(examples.by_label()["a"])
    assert samples[0] == samples[1] and len(set(samples[0])) == 20


def test_damaged_input_is_named_and_the_rest_used(tmp_path, capsys, sides):
    with (tmp_path / "b.jsonl").open("a") as file:
        file.write('{"text": "cut he')
    code, _, errors = train(capsys, *sides, "--out", tmp_path / "m.bin")
    assert code == 3 and "b.jsonl" in errors and (tmp_path / "m.bin").exists()


def test_refusals(tmp_path, capsys, sides):
    before, out = (tmp_path / "b.jsonl").read_bytes(), ["--out", tmp_path / "m.bin"]
    menus = write_rows(tmp_path / "menus.jsonl", ["Home", "About"])
    for arguments, message in [
        ([*sides, "--out", tmp_path / "b.jsonl"], "overwrite an input"),
        ([*sides[:2], *out], "--negative"),
        ([*sides[:3], menus, *out], "--no-clean"),
        ([*sides[:3], sides[1], *out], "given under two labels"),
        (["--labelled", menus, *out], "no 'label' field"),
    ]:
        code, _, errors = train(capsys, *arguments)
        assert code in (1, 2) and message in errors
    assert (tmp_path / "b.jsonl").read_bytes() == before and not (tmp_path / "m.bin").exists()
