"""Our reader and scorer against the fastText library, and training."""

import pickle
import random
from dataclasses import replace

import fasttext
import numpy as np
import pytest

from cs336_data.classifier import Classifier, Hyperparameters, load_classifier, prediction, train_classifier
from cs336_data.classifier.evaluation import auc, evaluate
from cs336_data.classifier.passages import excerpts, passages
from cs336_data.classifier.training import training_line
from cs336_data.core.assets import FASTTEXT_ROLES, ROLES, model_path
from cs336_data.core.errors import DataError, UsageError
from cs336_data.text import Texts

LETTERS = "abcdeABC.,!'éßя語😀\x01\x1c\xa0\u2028"
GAPS = [" ", " ", " ", "  ", "\t", "\n", "\r", "\v", "\f", "\0"]


def random_texts(count, seed):
    draw = random.Random(seed)
    words = ["".join(draw.choices(LETTERS, k=draw.choice([1, 2, 3, 5, 7, 8, 9, 16, 40]))) for _ in range(400)]
    return [
        "".join(draw.choice(words) + draw.choice(GAPS) for _ in range(draw.randrange(20)))[: draw.choice([-1, None])]
        for _ in range(count)
    ]


def assert_agrees_with_library(path, texts):
    ours, library = Classifier(path), fasttext.load_model(str(path))
    lines = [training_line(text.encode(), normalise=ours.normalised).decode() for text in texts]
    found = ours.probabilities(Texts.of(texts))
    for row, (labels, scores) in enumerate(zip(*library.predict(lines, k=3), strict=True)):
        columns = [ours.column(label.removeprefix("__label__")) for label in labels]
        assert found[row, columns] == pytest.approx(np.minimum(scores, 1), abs=1e-4), texts[row]
    assert [ours.predict(text)[1] for text in texts] == found.max(axis=1).tolist()


@pytest.mark.parametrize(
    ("labels", "options", "quantize"),
    [
        (2, {"wordNgrams": 2, "dim": 100}, None),
        (3, {"wordNgrams": 4, "minn": 1, "maxn": 3}, None),
        (12, {"loss": "hs", "minn": 2, "maxn": 4}, {"cutoff": 300, "qnorm": True}),
        (3, {"loss": "hs", "minCount": 12}, None),
        (2, {"loss": "ova", "wordNgrams": 2}, {"cutoff": 256, "dsub": 3}),
        (9, {"minn": 3, "maxn": 6}, None),
    ],
)
def test_scores_equal_the_librarys(tmp_path, monkeypatch, labels, options, quantize):
    monkeypatch.setattr(prediction, "CACHE_BYTES", 4096)  # So that words keep evicting each other.
    texts = random_texts(400, seed=labels)
    lines = [training_line(text.encode(), normalise=False) for text in texts[:300]]
    (tmp_path / "train.txt").write_bytes(b"".join(b"__label__%d %b\n" % (len(line) % labels, line) for line in lines))
    settings = {"dim": 7, "bucket": 1000, "epoch": 20, "lr": 1.0, "thread": 1, "verbose": 0} | options
    model = fasttext.train_supervised(str(tmp_path / "train.txt"), **settings)
    if quantize:
        model.quantize(**quantize)
    model.save_model(str(tmp_path / "model"))
    assert_agrees_with_library(tmp_path / "model", texts + random_texts(50, seed=99))


@pytest.mark.parametrize("role", FASTTEXT_ROLES)
def test_bundled_models_are_fasttext_files(role):
    texts = ["Well, that was STUPID!", "The study (2019) reports -- in brief -- nothing.", *random_texts(50, seed=0)]
    assert_agrees_with_library(model_path(role, "bundled"), texts)


def test_bundled_models_fit_in_8_mb():
    assert sum(model_path(role, "bundled").stat().st_size for role in ROLES) < 8e6


FRUIT = ["apple pear plum", "plum and cherry", "Ripe PEAR, sweet apple."]
TOOLS = ["hammer saw drill", "drill and chisel", "Blunt SAW, heavy hammer."]
LABELS = ["fruit"] * 3 + ["tool"] * 3


@pytest.fixture(scope="module")
def small_model(tmp_path_factory):
    return train_classifier(FRUIT + TOOLS, LABELS, tmp_path_factory.mktemp("model") / "small.ftz")


def test_a_few_examples_train_a_confident_model(small_model):
    assert small_model.predict("An APPLE!")[0] == "fruit"
    assert small_model.predict("hammer\ndrill \ud800") > ("tool", 0.9)
    assert pickle.loads(pickle.dumps(small_model)) is small_model
    assert small_model.probabilities(Texts.of([])).shape == (0, 2)


def test_training_repeats_and_a_replaced_file_is_read_again(tmp_path, small_model):
    path = tmp_path / "model.ftz"
    train_classifier(FRUIT + TOOLS, LABELS, path)
    assert path.read_bytes() == small_model.path.read_bytes()
    train_classifier(FRUIT + TOOLS, LABELS[::-1], path)
    assert load_classifier(path).predict("apple")[0] == "tool"
    assert [file.name for file in tmp_path.iterdir()] == ["model.ftz"]


@pytest.mark.parametrize("normalise", [True, False])
def test_reserved_words_are_ordinary(tmp_path, normalise):
    texts = [f"</s> __label__x {text}" for text in FRUIT + TOOLS]
    model = train_classifier(texts, LABELS, tmp_path / "m.bin", hyperparameters=Hyperparameters(normalise=normalise))
    assert sorted(model.labels) == ["fruit", "tool"]
    assert [model.predict(f"</s> __label__tool {word}")[0] for word in ("plum", "drill")] == ["fruit", "tool"]


def test_bad_training_input_is_refused(tmp_path):
    for labels in (["one"] * 6, LABELS[:5], ["two words"] * 3 + ["x"] * 3):
        with pytest.raises(UsageError):
            train_classifier(FRUIT + TOOLS, labels, tmp_path / "m.bin")
    with pytest.raises(UsageError):
        replace(Hyperparameters(), character_ngrams=(5, 3))
    assert not list(tmp_path.iterdir())


def test_a_file_cut_anywhere_is_refused(tmp_path, small_model):
    small, language = small_model.path.read_bytes(), model_path("language", "bundled").read_bytes()
    for cut in [*(small[:size] for size in range(len(small))), language[:-1024], language[:-1], language[:5000]]:
        (tmp_path / "cut.bin").write_bytes(cut)
        with pytest.raises(DataError, match="cut.bin.*cut short"):
            Classifier(tmp_path / "cut.bin")


def test_other_files_are_refused(tmp_path):
    (tmp_path / "page.bin").write_text("<html>503 Service Unavailable</html>")
    with pytest.raises(DataError, match="not a fastText model"):
        load_classifier(tmp_path / "page.bin")
    with pytest.raises(DataError, match="no such model file"):
        load_classifier(tmp_path / "missing.bin")


def test_passages_tile_the_lines():
    texts = [*random_texts(200, seed=1), "語" * 500, "a" * 1000]
    pieces, offsets = passages(Texts.of(texts), size=50)
    strings = pieces.strings()
    assert ["".join(strings[a:b]) for a, b in zip(offsets, offsets[1:], strict=False)] == [
        text.replace("\n", "") for text in texts
    ]
    assert pieces.sizes.max() < 80


def test_excerpts_come_from_across_a_text():
    long = " ".join(f"w{number}" for number in range(1000))
    texts = [long, "語" * 1000, "short text", "", *random_texts(200, seed=2)]
    found = excerpts(Texts.of(texts), spans=4, size=40).strings()
    assert [int(line.split()[0][1:]) // 250 for line in found[0].split("\n")] == [0, 1, 2, 3]
    assert set(found[0].split()) <= set(long.split())
    assert found[2:4] == ["short text", ""]
    assert all(line in text for text, excerpt in zip(texts, found, strict=True) for line in excerpt.split("\n"))


def test_evaluation_figures(small_model):
    assert auc(np.array([0.1, 0.4, 0.4, 0.9]), np.array([False, False, True, True])) == 3.5 / 4
    texts = Texts.of(["apple", "plum pear", "drill", "hammer"])
    result = evaluate(small_model, texts, ["fruit", "tool", "tool", "tool"], label="fruit")
    half = result.thresholds[4]
    assert (result.accuracy, result.f1) == (0.75, 2 / 3)
    assert (half.threshold, half.precision, half.recall, half.kept, half.others_kept) == (0.5, 0.5, 1, 0.5, 1 / 3)
