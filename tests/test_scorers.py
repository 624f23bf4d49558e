"""Each scorer's arithmetic against plain Python."""

import itertools
import math
import random
import re
from collections import Counter, defaultdict

import numpy as np
import pytest

from cs336_data.judges.ngram import DISCOUNT
from cs336_data.selection.examples import Examples, bigrams_of, damped
from cs336_data.selection.scorers import ngram
from cs336_data.selection.scorers.base import Evidence
from cs336_data.selection.scorers.dsir import Dsir, hashed_ngrams
from cs336_data.selection.scorers.matching import Matching
from cs336_data.text import Texts, offsets_of

SIZE = 30


def examples(documents, texts=None):
    offsets = offsets_of(np.array(list(map(len, documents))))
    ids = np.concatenate(documents).astype("<u2")
    return Examples(ids, offsets[:-1], offsets[1:], np.arange(len(documents), dtype=np.uint64), texts)


def of_text(strings):
    return examples([[0]] * len(strings), Texts.of(strings))


def random_documents(seed, count, low=0, high=SIZE):
    rng = random.Random(seed)
    return [[rng.randrange(low, high) for _ in range(rng.randint(1, 60))] for _ in range(count)]


def test_counts_and_sums():
    documents, rng = random_documents(0, 40), np.random.default_rng(0)
    weights, values = rng.random(40), rng.random(SIZE, np.float32)
    counts = sum(weight * np.bincount(each, minlength=SIZE) for weight, each in zip(weights, documents, strict=True))
    assert examples(documents).counts(SIZE, weights) == pytest.approx(counts)
    assert examples(documents).sums(values) == pytest.approx([values[each].sum() for each in documents], rel=1e-5)


def test_pairs_and_damping_follow_each_document_alone():
    documents, order = random_documents(3, 40, high=6), np.arange(39, 0, -2)
    some = examples(documents).take(order)
    pairs, thinned = bigrams_of(some, 18), damped(some, SIZE)
    buckets = {}
    for row, document in enumerate(documents[at] for at in order):
        kept = [each for at, each in enumerate(document) if document[: at + 1].count(each).bit_count() == 1]
        assert thinned.ids[thinned.starts[row] : thinned.ends[row]].tolist() == kept
        own = pairs.ids[pairs.starts[row] : pairs.ends[row]]
        for pair, bucket in zip(itertools.pairwise([0, *document]), own, strict=True):
            assert buckets.setdefault(pair, bucket) == bucket < 1 << 18
    assert len(set(buckets.values())) == len(buckets)


@pytest.mark.parametrize("settings", [{"bigrams": 0}, {}, {"method": "em", "steps": 30}])
def test_matching_finds_the_mixture_and_not_the_nearest_kind(settings, tmp_path):
    def kinds(seed, *counts):
        return [random_documents(seed + kind, count, 10 * kind, 10 * kind + 10) for kind, count in enumerate(counts)]

    scorer = Matching(smoothing=0.01, prior_tokens=0, **settings)  # Pages this short would be drawn toward the mean.
    target, pool = kinds(0, 750, 250, 0), kinds(5, 300, 300, 600)
    scorer.fit(Evidence(examples(sum(target, [])), examples(sum(pool, [])), SIZE, 0), tmp_path)
    unseen = [examples(each) for each in kinds(10, 300, 300, 600)]
    tokens = np.array([np.exp(scorer.score(each, tmp_path)) @ each.lengths for each in unseen])
    assert tokens / tokens.sum() == pytest.approx([0.75, 0.25, 0], abs=0.06)
    assert (
        scorer.score(unseen[0].take(slice(7, 9)), tmp_path).tolist() == scorer.score(unseen[0], tmp_path)[7:9].tolist()
    )


def fitted_match(folder, views=1.0, **settings):
    """For a target that leans to low ids, in a pool whose pages lean either way by degrees."""
    rng = np.random.default_rng(0)

    def pages(leanings):
        return examples([rng.integers(0, 15, 300) + 15 * (rng.random(300) < share) for share in leanings])

    scorer, pool = Matching(**settings), pages(rng.uniform(0.4, 0.6, 400))
    scorer.fit(Evidence(pages([0.4] * 40), pool, SIZE, 0, views=views), folder)
    return scorer, pool


def test_matching_is_sharper_in_a_larger_pool(tmp_path):
    best_tenth = []
    for views in (3, 1, 0.3, 0.05):
        scorer, pool = fitted_match(tmp_path, views)
        weights = np.sort(np.exp(scorer.score(pool, tmp_path)))
        assert weights.mean() == pytest.approx(1, abs=0.01)
        best_tenth.append(weights[-40:].sum() / weights.sum())
    assert best_tenth == sorted(best_tenth) and best_tenth[0] < 0.15 < 0.35 < best_tenth[-1]


def test_a_word_that_one_target_page_repeats_counts_for_less_than_one_that_many_use(tmp_path):
    rng, bursty, widespread = np.random.default_rng(2), SIZE - 2, SIZE - 1

    def page(*words):
        return [*rng.integers(0, bursty, 200), *words]

    target = [page(*[bursty] * 60), *(page(widespread) for _ in range(30))]
    pool = [page(word) for word in (bursty, widespread) * 10] + [page() for _ in range(2000)]
    scorer, plain = Matching(bigrams=0), page()
    scorer.fit(Evidence(examples(target), examples(pool), SIZE, 0), tmp_path)
    scores = scorer.score(examples([[*plain, bursty], [*plain, widespread]]), tmp_path)
    assert scores[0] < scores[1]


def test_a_short_page_cannot_win_by_luck(tmp_path):
    rng = np.random.default_rng(1)
    short = examples(list(rng.integers(0, SIZE, (200, 8))))
    for prior_tokens, wins in (0, True), (100, False):
        scorer, pool = fitted_match(tmp_path, prior_tokens=prior_tokens)
        assert (scorer.score(short, tmp_path).max() > scorer.score(pool, tmp_path).max()) == wins


def plain_loss(training, document, order):
    followers = defaultdict(Counter)
    for each in training:
        for at, token in enumerate(each):
            for size in range(min(order - 1, at) + 1):
                followers[tuple(each[at - size : at])][token] += 1
    loss = 0
    for at, token in enumerate(document):
        probability = 1 / SIZE
        for size in range(min(order - 1, at) + 1):
            if seen := followers[tuple(document[at - size : at])]:
                spared = DISCOUNT * len(seen) * probability
                probability = (max(seen[token] - DISCOUNT, 0) + spared) / seen.total()
        loss -= math.log(probability)
    return loss / len(document)


@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_ngram_model(order, tmp_path):
    training, documents = random_documents(1, 30, high=6), random_documents(2, 10, high=8)
    ngram.fit_model(examples(training), order, SIZE, tmp_path)
    expected = [plain_loss(training, each, order) for each in documents]
    assert ngram.mean_losses(examples(documents), tmp_path) == pytest.approx(expected)
    # The chances of all next tokens add up to that of what came before.
    before, longer = [1, 2, 3], examples([[1, 2, 3, token] for token in range(SIZE)])
    total = np.exp(-4 * ngram.mean_losses(longer, tmp_path)).sum()
    assert total == pytest.approx(np.exp(-3 * ngram.mean_losses(examples([before]), tmp_path))[0])


def plain_features(text):
    words = re.findall(r"\w+|[^\w\s]+", text.lower())
    return [feature for at, word in enumerate(words) for feature in (word, (words[at - 1], word))[: 1 + bool(at)]]


def random_strings(seed, alphabet, count):
    rng = random.Random(seed)
    return ["".join(rng.choices(alphabet, k=rng.randrange(40))) for _ in range(count)]


def test_dsir_features_are_words_signs_and_their_pairs():
    strings = random_strings(0, "aAbÉé_1 \n\u00a0.,!€中", 60)
    hashed = hashed_ngrams(of_text(strings), 1 << 31)
    plain = [feature for text in strings for feature in plain_features(text)]
    assert hashed.lengths.tolist() == [len(plain_features(text)) for text in strings]
    buckets = hashed.ids[: len(plain)].tolist()
    assert len(set(zip(plain, buckets, strict=True))) == len(set(plain)) == len(set(buckets))


def test_dsir_score_is_the_log_likelihood_ratio(tmp_path):
    target, pool, scorer = random_strings(1, "aab  .", 50), random_strings(2, "abb  .", 50), Dsir(buckets=1 << 22)
    scorer.fit(Evidence(of_text(target), of_text(pool), SIZE, 0), tmp_path)
    ours, theirs = (Counter(each for text in texts for each in plain_features(text)) for texts in (target, pool))
    expected = [
        sum(
            math.log((ours[each] / ours.total() + 1e-8) / (theirs[each] / theirs.total() + 1e-8))
            for each in plain_features(text)
        )
        for text in pool
    ]
    assert scorer.score(of_text(pool), tmp_path) == pytest.approx(expected, abs=1e-3)
