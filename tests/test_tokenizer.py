import json
import random
import subprocess
import sys

import numpy as np
import pytest
import tokenizers
from tokenizers import normalizers, pre_tokenizers

from cs336_data import run
from cs336_data.core import assets
from cs336_data.core.errors import DataError, UsageError
from cs336_data.formats import tokens
from cs336_data.text import Texts
from cs336_data.tokenizer import load_tokenizer, pieces, pin_tokenizer, word_cache
from cs336_data.tokenizer.vocabularies import Gpt2Vocabulary
from tests.oracles import gpt2_tiktoken

PIECES = [
    *"ab Z09 \n\t\r'.,!<|>é中ß😀\u0301\u00a0\u2028\u0085\u200b\x00\x0c\x1c٣²",
    *["'d", "'m", "'t", "'ll", "'ve", "'re", "'l", "r", "e", "@", "[", "`", "{", "\u3000", "internationalisation"],
    *["при", "вет", "の", "魔", "ーン", "—", "…", "â", "Ã", "Â", "ال"],
    *["'s", "'LL", " the", "  ", "\n\n", "<|endoftext|>", "</s>", "2024", "https://a.example/b?c=d"],
]


@pytest.fixture(scope="module")
def oracle():
    return gpt2_tiktoken()


def encode(tokenizer, *texts):
    ids, offsets = tokenizer.encode(Texts.of(texts))
    assert ids.dtype == tokenizer.dtype and offsets[-1] == len(ids)
    return [ids[start:end].tolist() for start, end in zip(offsets[:-1], offsets[1:], strict=True)]


def test_gpt2_ids_are_tiktokens(oracle):
    draw = random.Random(0)
    texts = ["".join(draw.choices(PIECES, k=draw.randrange(60))) for _ in range(3000)]
    gpt2 = load_tokenizer("gpt2")
    documents = encode(gpt2, *texts)
    assert documents == [[*oracle.encode_ordinary(text), 50256] for text in texts]
    assert [gpt2.decode(ids) for ids in documents] == texts
    assert (gpt2.dtype, gpt2.end_token, gpt2.vocabulary_size) == (np.uint16, 50256, 50257)


@pytest.mark.parametrize(
    "text",
    ["a <|endoftext|> b<|endoftext|>", " " * 10**6 + "x", "a" * 10**6, "one\n\ntwo\nthree\n", "😀" * 10**5, ""],
    ids=["end token", "spaces", "letters", "lines", "emoji", "empty"],
)
def test_awkward_text_comes_back_whole_with_one_end_token(text):
    gpt2 = load_tokenizer("gpt2")
    (ids,) = encode(gpt2, text)
    assert ids.index(50256) == len(ids) - 1 and gpt2.decode(ids) == text


def test_every_character_is_split_as_tiktoken_splits_it(oracle):
    """Whether `'s` is one token shows the class of what comes before it."""
    draw = random.Random(1)
    points = [*range(0xD800), *range(0xE000, 0x20000), *range(0x20000, 0x110000, 37)]
    texts = [f"{chr(point)}'s{draw.choice(PIECES)}" for point in draw.sample(points, len(points))]
    texts = ["".join(texts[at : at + 50]) for at in range(0, len(texts), 50)]
    assert encode(load_tokenizer("gpt2"), *texts) == [[*oracle.encode_ordinary(text), 50256] for text in texts]


@pytest.mark.parametrize(("words", "size"), [(50_257 + 100, 10**6), (1 << 16, 2000)])
def test_a_full_cache_starts_again(oracle, monkeypatch, words, size):
    monkeypatch.setattr(word_cache, "MAX_WORDS", words)
    monkeypatch.setattr(word_cache, "MAX_BYTES", size)
    draw, vocabulary = random.Random(2), Gpt2Vocabulary(assets.GPT2.path)
    texts = ["".join(draw.choices(PIECES, k=draw.randrange(2000))) for _ in range(20)] + ["", "a " + "xy" * 3000]
    ids, offsets = vocabulary.encode(Texts.of(texts), 50256)
    expected = [[*oracle.encode_ordinary(text), 50256] for text in texts]
    assert [part.tolist() for part in np.split(ids, offsets[1:-1])] == expected


def test_long_words_merge_as_tiktoken_merges_them(oracle):
    draw = random.Random(3)
    words = ["".join(draw.choices(letters, k=draw.randrange(1, 3000))) for letters in ("ab", "aeinst", "-=.", "01") * 5]
    assert encode(load_tokenizer("gpt2"), *words) == [[*oracle.encode_ordinary(word), 50256] for word in words]


def test_a_word_stops_at_the_end_of_its_span(oracle):
    whole = Texts.of(["we'll  understand it's 12345"])
    spans = [(start, end) for end in range(len(whole.data) + 1) for start in range(end + 1)]
    texts = Texts(whole.data, *zip(*spans, strict=True))
    ids, _ = load_tokenizer("gpt2").encode(texts)
    assert ids.tolist() == [token for text in texts.strings() for token in [*oracle.encode_ordinary(text), 50256]]


def test_every_token_is_what_its_own_bytes_merge_into(oracle):
    """tiktoken does not merge a word that is a token. Cutting words is safe only if merging would give the same."""
    tokens = [oracle.decode_single_token_bytes(number) for number in range(50256)]
    assert [token for token in tokens if b"\0" in token] == [b"\0"]
    assert all(oracle._encode_single_piece(token + b"\0")[:-1] == [number] for number, token in enumerate(tokens))


@pytest.mark.parametrize(
    ("normalizer", "splitter", "apart"),
    [
        (None, pre_tokenizers.ByteLevel(), True),
        (normalizers.NFKC(), pre_tokenizers.Metaspace(prepend_scheme="first"), True),
        (normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer(), True),
        (normalizers.NFC(), pre_tokenizers.Split(tokenizers.Regex(pieces.PATTERNS[0]), "isolated"), True),
        (None, pre_tokenizers.ByteLevel(use_regex=False), False),
        (normalizers.Prepend("_"), pre_tokenizers.Metaspace(), False),
        (None, None, False),
    ],
)
def test_other_tokenizers_give_the_librarys_ids(tmp_path, normalizer, splitter, apart):
    draw, library = random.Random(3), tokenizers.Tokenizer(tokenizers.models.BPE())
    texts = ["".join(draw.choices([*PIECES, *" " * 20], k=draw.randrange(30))) for _ in range(300)]
    library.normalizer, library.pre_tokenizer = normalizer, splitter
    library.train_from_iterator(texts, tokenizers.trainers.BpeTrainer(special_tokens=["<end>"], show_progress=False))
    library.add_tokens(["   "])
    library.save(path := str(tmp_path / "tokenizer.json"))
    assert pieces.encodes_pieces_apart(library) == apart
    ours = load_tokenizer(path, end_token="<end>")
    assert encode(ours, *texts) == [[*library.encode(text).ids, 0] for text in texts]
    assert encode(ours) == [] and encode(ours, "", "") == [[0], [0]]


def test_the_pin_in_released_recipes_still_loads():
    pin = "gpt2@sha256:8414cab924d8b9b33013f0d221c5862f365ee9be39c5c2bfae8a5a9e970478a6"
    assert encode(load_tokenizer(pin), "Hello world") == [[15496, 995, 50256]]


@pytest.mark.parametrize("end_token", ["<|endoftext|>", "Ġthe", "Ã©s"])
def test_another_of_gpt2s_tokens_can_end_documents(oracle, end_token):
    gpt2 = load_tokenizer("gpt2", end_token=end_token)
    assert gpt2._spelled_end == [number for character in end_token for number in oracle.encode_ordinary(character)]
    (ids,) = encode(gpt2, "in the cafés")
    assert ids.index(gpt2.end_token) == len(ids) - 1


def test_no_texts():
    assert encode(load_tokenizer("gpt2")) == []


def test_a_cached_tokenizer_is_pinned_without_heavy_imports():
    pin = pin_tokenizer("gpt2")
    assert load_tokenizer(pin) is load_tokenizer("gpt2")
    script = "import sys, cs336_data.tokenizer as t; print(t.pin_tokenizer('gpt2'), *sys.modules)"
    printed = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert pin in printed and not printed & {"httpx", "huggingface_hub", "tokenizers", "tiktoken", "numba"}


def word_tokenizer(folder, size=10, **configs):
    """Words w0, w1 and so on, then <s> and </s>; set to add a start token, truncate and pad."""
    words = [*(f"w{number}" for number in range(size - 2)), "<s>", "</s>"]
    made = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, unk_token="w0")
    )
    made.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    made.add_special_tokens(["<s>", "</s>"])
    made.post_processor = tokenizers.processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", size - 2)])
    made.enable_truncation(2)
    made.enable_padding(length=9)
    made.save(str(folder / "tokenizer.json"))
    for name, config in configs.items():
        (folder / f"{name}.json").write_text(json.dumps(config))
    return str(folder / "tokenizer.json")


@pytest.mark.parametrize(("size", "dtype"), [(65_536, np.uint16), (65_537, np.uint32)])
def test_ids_are_wide_enough_and_nothing_is_added_or_cut(tmp_path, size, dtype):
    tokenizer = load_tokenizer(word_tokenizer(tmp_path, size), end_token="</s>")
    assert (tokenizer.dtype, tokenizer.vocabulary_size) == (dtype, size)
    assert encode(tokenizer, "w1 w2 w3 w65000") == [[1, 2, 3, 65_000, size - 1]]


@pytest.mark.parametrize(
    "configs",
    [
        {"tokenizer_config": {"eos_token": "</s>"}, "config": {"eos_token_id": 8}},
        {"tokenizer_config": {"eos_token": {"content": "</s>"}}},
        {"tokenizer_config": {"eos_token": None}, "config": {"eos_token_id": 9}},
        {"config": {"eos_token_id": [9, 8]}},
    ],
)
def test_the_end_token_comes_from_the_configuration(tmp_path, configs):
    word_tokenizer(tmp_path, **configs)
    assert load_tokenizer(str(tmp_path)).end_token == 9


def test_an_edited_end_token_gives_what_a_fresh_run_gives(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "w1 w2"}\n')
    overrides = {"output.tokenizer": word_tokenizer(tmp_path)}
    for token, number in [("</s>", 9), ("<s>", 8)]:
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"eos_token": token}))
        result = run(tmp_path / "a.jsonl", tmp_path / "out", recipe="tokenize-only", overrides=overrides, workers=1)
        assert np.fromfile(result.train_bin, "<u2").tolist() == [1, 2, number]
        assert result.summary["end_token"] == number
        assert f'end_token = "{token}"' in (result.folder / "recipe.toml").read_text()


def test_an_unknown_end_token_is_asked_for(tmp_path):
    path = word_tokenizer(tmp_path)
    with pytest.raises(UsageError, match="set end_token.*<s> </s>"):
        load_tokenizer(path)
    with pytest.raises(UsageError, match="not in this tokenizer"):
        load_tokenizer(path, end_token="<eos>")
    with pytest.raises(UsageError, match="ordinary text"):
        load_tokenizer("gpt2", end_token=".")


def test_a_unigram_model_cannot_be_talked_into_an_end_token(tmp_path):
    vocabulary = [("<unk>", 0.0), ("</s>", 0.0), *((character, -5.0) for character in "</s>a")]
    made = tokenizers.Tokenizer(tokenizers.models.Unigram(vocabulary, unk_id=0))
    made.add_special_tokens(["<unk>", "</s>"])
    made.post_processor = tokenizers.processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    made.save(str(tmp_path / "tokenizer.json"))
    assert encode(load_tokenizer(str(tmp_path)), "a</s>a</s>", "a") == [[6, 2, 3, 4, 5, 6, 2, 3, 4, 5, 1], [6, 1]]


def test_bad_tokenizer_files_are_named(tmp_path):
    pin = pin_tokenizer(word_tokenizer(tmp_path))
    (tmp_path / "tokenizer.json").write_text("<html>")
    with pytest.raises(DataError, match="pins sha256"):
        load_tokenizer(pin)
    with pytest.raises(DataError, match="tokenizer.json: not a usable"):
        load_tokenizer(str(tmp_path))
    with pytest.raises(UsageError, match="absent.json: no such tokenizer"):
        pin_tokenizer("absent.json")


@pytest.mark.parametrize("block", [1, 3, 100])
def test_documents_of_a_token_file(tmp_path, monkeypatch, block):
    monkeypatch.setattr(tokens, "SCAN_TOKENS", block)
    np.array([50256, 1, 2, 3, 4, 50256, 50256, 5, 50256, 6, 7], "<u2").tofile(tmp_path / "a.bin")
    documents = tokens.split_documents(tokens.open_tokens(tmp_path / "a.bin"))
    assert [ids.tolist() for ids in documents] == [[1, 2, 3, 4], [5], [6, 7]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\1\0\2", "3 bytes"),
        (np.array([1] * 70 + [50257], "<u2").tobytes(), "token 70 has id 50257"),
        (np.arange(1, 99, dtype="<u4").tobytes(), "wider"),
        (b"\x93NUMPY\1\0", "npy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_token_files_are_refused(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(tokens, "SCAN_TOKENS", 64)
    (tmp_path / "a.bin").write_bytes(content)
    with pytest.raises(DataError, match=f"a.bin: .*{cause}"):
        tokens.open_tokens(tmp_path / "a.bin")
