"""The word models, and the harm and spam steps that use them. All texts here are synthetic."""

import random
import re
import shutil
import textwrap
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from cs336_data import classify_nsfw, classify_toxic_speech, demo
from cs336_data.classifier.word_model import LENGTH_FLOOR, UNKNOWN, stems_of
from cs336_data.core import assets
from cs336_data.core.errors import DataError
from cs336_data.report.sharing import are_harmful
from cs336_data.steps.harm import Harm
from cs336_data.steps.spam import Spam
from cs336_data.text import Texts
from cs336_data.toxicity import adult_model
from tests.test_model_filters import ABUSE, ENGLISH, REFERENCE, SERIOUS, pages_of, reasons

ADULT = (
    "Watch free porn videos and live webcam shows with horny amateur babes.\n"
    "New xxx movies every day: milf, fetish, hardcore and nude models. Find escorts and hookups near you tonight."
)
CASINO = next(page.text for page in demo.crawl.pages() if page.kind == "casino")
SEX_EDUCATION = (
    "Many teenagers wonder whether masturbation is healthy. Doctors agree that it is, for any gender.\n"
    "An orgasm is a reflex of the pelvic muscles, and not everyone has one during sex.\n"
    "If you decide to have oral or anal sex, a condom lowers the risk of infection, and a clinic can test you."
)


def random_texts(count):
    rng = random.Random(0)
    pieces = [*ENGLISH.split(), "Pharmaceuticals", "zzqx", "“é", "42", "@[`{", "(", ".", " ", " ", " ", "\n", "中"]
    return ["".join(rng.choices(pieces, k=rng.randrange(60))) for _ in range(count)]


def test_a_stem_is_the_first_eight_letters():
    texts = Texts.of(random_texts(200))
    words = Texts(texts.data, texts.words.starts, texts.words.ends).strings()
    found = [re.search("[A-Za-z]{1,8}|$", word)[0].lower() for word in words]
    assert stems_of(texts).tolist() == [int.from_bytes(stem.encode(), "little") for stem in found]


def test_logits_are_those_of_plain_tf_idf():
    model, texts = adult_model(), random_texts(50)
    ids = {stem: place for place, stem in enumerate(model.stems.tolist())}
    for text, logit in zip(texts, model.logits(model.bags(model.look_up(Texts.of(texts)))), strict=True):
        counts = Counter(ids.get(stem, UNKNOWN) for stem in stems_of(Texts.of([text])).tolist())
        values = {word: (1 + np.log(count)) * model.idf[word] for word, count in counts.items()}
        squares = LENGTH_FLOOR + counts[UNKNOWN] * model.idf[UNKNOWN] ** 2 + sum(v * v for v in values.values())
        total = sum(value * model.weights[word] for word, value in values.items())
        assert logit == pytest.approx(model.bias + total / squares**0.5, abs=1e-3)


@pytest.mark.parametrize("step", [Harm(), Spam()])
def test_a_score_does_not_depend_on_the_batch(step):
    pages = pages_of([*random_texts(20), ADULT, CASINO, *ABUSE, "", "spam " * 70_000])
    together, backwards = step.measure(pages).values["score"], np.arange(len(pages))[::-1]
    assert step.measure(pages.take(backwards)).values["score"].tolist() == together[backwards].tolist()
    assert [step.measure(pages_of([text])).values["score"][0] for text in pages.texts.strings()] == together.tolist()


def test_spam_goes_and_prose_stays_however_it_is_wrapped():
    assert reasons(Spam(), pages_of([CASINO, REFERENCE, *SERIOUS, ""])) == ["max_score", "", "", "", "", ""]
    plain, wrapped = Spam().measure(pages_of([REFERENCE, textwrap.fill(REFERENCE, 30)])).values["score"]
    assert plain == wrapped


def test_the_same_words_in_no_order_are_more_like_spam():
    words = " ".join([REFERENCE, ENGLISH, *SERIOUS]).split()
    texts = [" ".join(words), " ".join(random.Random(0).sample(words, len(words)))]
    ordered, shuffled = Spam().measure(pages_of(texts)).values["score"]
    assert shuffled > 3 * ordered


def test_an_adult_page_goes_and_sex_education_stays():
    only_adult = Harm(max_run=1, max_share=1)
    assert reasons(only_adult, pages_of([ADULT])) == ["max_adult"]
    assert reasons(Harm(), pages_of([SEX_EDUCATION, "\n".join([SEX_EDUCATION, *SERIOUS])])) == ["", ""]
    assert are_harmful([ADULT, ABUSE[0], REFERENCE]) == [True, True, False]


def scores_at(step, text, urls, measurement="score"):
    pages = replace(pages_of([text] * len(urls)), urls=np.array(urls, object))
    return step.measure(pages).values[measurement].tolist()


def test_an_explicit_url_counts_only_against_a_page_that_is_suspect():
    plain, *innocent = (
        "https://example.com/a",
        "https://treetrimming.example/sussex/cocktails",
        "https://essex.sportsexpress.example/health/sex/adult",
    )
    explicit = ["https://bestporn.example/a", "https://example.com/XXX-clips"]
    usual, *scores = scores_at(Harm(), "Meet sexy singles who like to flirt.", [plain, *innocent, *explicit], "adult")
    assert scores[:2] == [usual, usual] and min(scores[2:]) > usual
    assert len(set(scores_at(Harm(), REFERENCE, ["", plain, *explicit], "adult"))) == 1
    assert scores_at(Harm(), SEX_EDUCATION, ["https://health.example/sex/oral-sex"], "adult")[0] < 0.5


def test_menus_that_cleaning_cut_count_against_a_suspect_page():
    tame = "Meet sexy singles who like to flirt."
    cleaned = pages_of([f"{ADULT}\n{tame}", f"{ADULT}\n{REFERENCE}"]).rewritten(Texts.of([tame, REFERENCE]))
    assert reasons(Harm(max_run=1, max_share=1), cleaned) == ["max_adult", ""]


def test_the_shape_of_a_url_counts_only_against_a_page_that_is_suspect():
    urls = ["https://example.org/news/2020/05/12/item", "http://a7x9.example.info/best-cheap-top-new-offer.php"]
    usual, cheap = scores_at(Spam(), CASINO, urls)
    assert cheap > usual
    assert len(set(scores_at(Spam(), REFERENCE, ["", "http://[", *urls]))) == 1
    assert all(0 < score < 1 for score in scores_at(Spam(), CASINO, ["http://[", " ", "\0", "中" * 9999]))


@pytest.mark.parametrize(
    "text",
    [
        "My brother is gay and lives with his husband in Leeds.",
        "Her aunt, a lesbian, teaches chemistry.",
        "A Jewish family and a Muslim family share the garden.",
        "The black woman at the desk sold us our tickets.",
        "The urethra passes through the penis.",
    ],
)
def test_a_plain_mention_is_harmless(text):
    assert (classify_nsfw(text, model="bundled")[0], classify_toxic_speech(text, model="bundled")[0]) == (
        "non-nsfw",
        "non-toxic",
    )


def test_the_screen_hides_no_abuse_and_other_models_go_without_it():
    paths = {f"{role}_model": str(assets.model_path(role, "bundled")) for role in ("nsfw", "toxic")}
    pages = pages_of([ENGLISH, "\n".join([ENGLISH] * 30 + ABUSE + [ENGLISH] * 30)])
    screened, full = (step.measure(pages).values["run"] for step in (Harm(), Harm(nsfw_threshold=0.55, **paths)))
    assert screened[0] == 0 < full[0]
    assert screened[1] == full[1] > 0.26


def test_evidence_is_the_words_and_passages_that_count():
    assert Harm().evidence("\n".join([REFERENCE, *ABUSE, ENGLISH])) == ABUSE
    assert Harm().evidence(REFERENCE) == Spam().evidence("") == []
    assert "porn" in Harm().evidence(ADULT)
    assert "casino" in " ".join(Spam().evidence(CASINO))


def test_fetched_models_change_the_adapters_and_not_a_run(tmp_path, monkeypatch):
    monkeypatch.setenv("CS336_DATA_HOME", str(tmp_path))
    before, (dolma,) = Harm().pinned(), assets.named(["dolma-nsfw"])
    shutil.copy(assets.model_path("nsfw", "bundled"), dolma.path)
    assert assets.model_path("nsfw") == dolma.path
    assert Harm().pinned() == Harm(nsfw_model="auto").pinned() == before
    assert Harm(nsfw_model="dolma-nsfw").pinned().nsfw_model.startswith("dolma-nsfw@")


def test_a_wrong_or_cut_word_model_is_refused(tmp_path):
    whole, path = assets.model_path("spam").read_bytes(), tmp_path / "mine.npz"
    for content in (b"", whole[:-100], assets.model_path("adult").read_bytes()):
        path.write_bytes(content)
        with pytest.raises(DataError, match="mine.npz: not a whole spam model"):
            Spam(model=str(path)).pinned()
