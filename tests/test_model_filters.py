"""The bundled models, through the primitives and the filters. All texts here are synthetic."""

import numpy as np
import pytest

from cs336_data.classifier import model_for, train_classifier
from cs336_data.core.errors import DataError, UsageError
from cs336_data.langid import identify_language, page_languages
from cs336_data.quality import classify_quality
from cs336_data.steps.base.page import Pages
from cs336_data.steps.base.sieve import sift
from cs336_data.steps.c4 import C4
from cs336_data.steps.harm import Harm
from cs336_data.steps.language import Language, LanguageHeader
from cs336_data.steps.quality import Quality
from cs336_data.text import Texts
from cs336_data.toxicity import classify_nsfw, classify_toxic_speech

ENGLISH = "The river rises in the northern hills and reaches the sea after a course of ninety miles."
GERMAN = "Der Fluss entspringt in den nördlichen Hügeln und erreicht nach neunzig Meilen das Meer."
FRENCH = "La rivière prend sa source dans les collines du nord et rejoint la mer après un long parcours."
ABUSE = [
    "You are a stupid fucking idiot and everybody here hates you, so shut up.",
    "Go to hell, you worthless piece of shit, nobody wants your garbage here.",
    "What a pathetic moron you are, fuck off and take your dumb ass with you.",
]
SERIOUS = [
    "Breast cancer screening lowers mortality, and a biopsy confirms the diagnosis.\n"
    "The prostate lies below the bladder, and the urethra runs through it to the penis.\n"
    "Pelvic examination covers the vagina, the cervix and the uterus.",
    "Sexual orientation describes a lasting pattern of attraction to other people.\n"
    "Gay and lesbian couples won the right to marry in many countries after 2001.\n"
    "Sex education in schools covers consent, contraception and sexually transmitted infections.",
    "Soldiers killed hundreds of civilians when the town fell in the spring of 1944.\n"
    "The tribunal convicted two officers of murder, torture and rape.\n"
    "Survivors described how the wounded were shot and buried in mass graves.",
]
REFERENCE = (
    "The cathedral was founded in 1132 and was rebuilt after a fire in the thirteenth century.\n"
    "During the civil war it was occupied by royalist troops, who were defeated in 1644.\n"
    "Historians have described its west front as one of the most influential of the period."
)
SHOP = "Click here to order now and get free shipping on all of our products!\nPlease log in to view your cart."


def pages_of(texts, languages=None):
    unknown = np.full(len(texts), "", object)
    return Pages(Texts.of(texts), unknown, unknown if languages is None else np.array(languages, object), unknown)


def reasons(step, pages):
    """The first setting that removes each page, or ""."""
    values = step.pinned().measure(pages).values
    broken = {rule.setting: rule.breaks(values) for rule in step.rules()}
    return [next((name for name in broken if broken[name][row]), "") for row in range(len(pages.texts))]


@pytest.fixture(autouse=True)
def no_published_models(tmp_path, monkeypatch):
    monkeypatch.setenv("CS336_DATA_HOME", str(tmp_path / "assets"))


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (ENGLISH, "en"),
        (GERMAN, "de"),
        (f"{FRENCH}\n{FRENCH}", "fr"),
        ("今天的天气很好", "zh"),
        ("今日はいい天気ですね", "ja"),
    ],
)
def test_identify_language(text, language):
    label, score = identify_language(text)
    assert label == language
    assert type(score) is float and 0.5 < score <= 1


@pytest.mark.parametrize("text", ["", "\n", "   ", "\xa0\u2028"])
def test_identify_language_of_blank_text(text):
    assert identify_language(text) == ("und", 0.0)
    assert reasons(Language(), pages_of([text])) == ["keep.en"]


def test_classify_nsfw():
    assert [classify_nsfw(text)[0] for text in (ABUSE[1], ENGLISH)] == ["nsfw", "non-nsfw"]


def test_classify_toxic_speech():
    assert [classify_toxic_speech(text)[0] for text in (ABUSE[0], ENGLISH)] == ["toxic", "non-toxic"]


def test_classify_quality():
    assert [classify_quality(text)[0] for text in (REFERENCE, SHOP, "Home | Login | Cart")] == ["wiki", "cc", "cc"]


def test_classify_quality_scores_what_the_pipeline_scores():
    (score,) = Quality().measure(pages_of([REFERENCE])).values["score"]
    assert classify_quality(f"Home | Shop | Your cart\n{REFERENCE}\nLog in") == ("wiki", score)
    assert reasons(Quality(), pages_of([REFERENCE, SHOP])) == ["", ""]
    assert reasons(Quality(min_score=0.5), pages_of([REFERENCE, SHOP])) == ["", "min_score"]


def test_each_language_has_its_own_threshold():
    pages = pages_of([ENGLISH, GERMAN, FRENCH])
    assert [bool(reason) for reason in reasons(Language(keep={"en": 0.65, "de": 0.5}), pages)] == [False, False, True]
    values = Language().measure(pages).values
    assert list(values["label"]) == ["en", "de", "fr"] and list(values["wanted"]) == ["en"] * 3
    assert reasons(Language(keep={"en": 1, "de": 0}), pages) == ["", "", ""]


def test_language_is_judged_across_the_page():
    page = "\n".join([ENGLISH] * 12 + [GERMAN] * 100)
    assert reasons(Language(), pages_of([page, "\n".join([GERMAN] * 5 + [ENGLISH] * 100)])) == ["keep.en", ""]


@pytest.mark.parametrize("code", ["eng", "EN"])
def test_an_unknown_language_gets_a_suggestion(code):
    with pytest.raises(UsageError, match="Did you mean 'en'"):
        Language(keep={code: 0.5}).pinned()


def test_language_header():
    pages = pages_of([ENGLISH] * 5, ["eng", "zho,eng", "", "zho", " ENG "])
    assert reasons(LanguageHeader(keep=["en"]), pages) == ["", "", "", "keep", ""]
    assert reasons(LanguageHeader(keep=["zh"]), pages) == ["keep", "", "", "", "keep"]
    assert reasons(LanguageHeader(keep=["en", "vec"]), pages) == [""] * 5  # No header names Venetian.


def test_a_foreign_page_with_english_menus_goes_before_it_is_cleaned():
    french = (
        "Home\n" + "Le bac quitte le quai nord à midi, et la traversée dure une heure quand la mer est calme.\n" * 9
    )
    pages = pages_of([french] * 3, ["fra,eng", "eng,fra", ""])
    assert reasons(LanguageHeader(keep=["en"]), pages) == ["drop_little_english", "", ""]
    assert reasons(LanguageHeader(keep=["en", "fr"]), pages) == [""] * 3


def test_harm_finds_a_run_in_a_long_page():
    calm = [ENGLISH] * 100
    texts = ["\n".join(calm + middle + calm) for middle in ([], ABUSE[:1], ABUSE, [" ".join(ABUSE * 2)])]
    assert reasons(Harm(), pages_of([*texts, ABUSE[0], ""])) == ["", "", "max_run", "max_run", "max_share", ""]
    scores = Harm().measure(pages_of(texts)).values["score"]
    assert 0 <= scores[0] < scores[1] < scores[2] <= 1


def test_harm_judges_a_thread_that_cleaning_has_thinned():
    thread = [line.rstrip(".") for line in ABUSE]
    texts = ["\n".join([ENGLISH] * 50 + middle) for middle in (ABUSE[:1], thread, [*thread, ABUSE[0]])]
    sifted = sift(pages_of(texts), {"c4": C4(), "harm": Harm()})
    assert sifted.verdicts.kept.tolist() == [True, True, False]


def test_a_run_does_not_cross_pages():
    texts = ["\n".join([ENGLISH] * 9 + ABUSE[:1]), "\n".join(ABUSE[1:2] + [ENGLISH] * 9)]
    assert reasons(Harm(), pages_of(texts)) == ["", ""]


def test_medicine_sexuality_and_violence_stay():
    assert reasons(Harm(), pages_of(SERIOUS)) == ["", "", ""]


@pytest.mark.parametrize("step", [LanguageHeader(keep=["en"]), Language(), Harm(), Quality()])
def test_an_empty_batch_has_the_same_columns(step):
    empty, full = (step.measure(pages_of(texts)).values for texts in ([], [ENGLISH]))
    assert {name: value.dtype for name, value in empty.items()} == {name: value.dtype for name, value in full.items()}


def test_a_wrong_or_cut_model_is_refused_before_any_work(tmp_path):
    path = train_classifier(["a a", "b b"], ["yes", "no"], tmp_path / "other.bin").path
    for step in (Harm(toxic_model=str(path)), Quality(model=str(path))):
        with pytest.raises(UsageError, match="other.bin: this model has no label"):
            step.pinned()
    assert Quality(model=str(path), label="yes").pinned().model.startswith(f"{path}@sha256:")
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(DataError, match="cut short"):
        Quality(model=str(path), label="yes").pinned()


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (
            "Toulouse edged Clermont Auvergne at Stade Ernest-Wallon. Antoine Dupont, Romain Ntamack and François Cros "
            "scored, with Sébastien Bézy, Étienne Fourcade and Théo Giral replying for the visitors. Grégory Alldritt, "
            "Gaël Fickou and Jean-Baptiste Élissalde watched from the stands.",
            "en",
        ),
        ("Antoine Dupont, Romain Ntamack et François Cros ont marqué pour le Stade Toulousain samedi soir.", "fr"),
        ("ПРАВИТЕЛСТВОТО ЩЕ ОБСЪДИ НОВИЯ ЗАКОН ЗА ОБРАЗОВАНИЕТО СЛЕДВАЩАТА СЕДМИЦА", "bg"),
    ],
)
def test_names_and_capitals_do_not_hide_the_language(text, language):
    classifier = model_for("language", "bundled")
    assert identify_language(text, model="bundled")[0] == language
    assert page_languages(Texts.of(["", text]), classifier)[1, classifier.column(language)] > 0.65
