"""The corpus as tokens, made when a step or the end of the run first needs them."""

from dataclasses import replace

import numpy as np

from cs336_data.core.kernels import Ints
from cs336_data.steps.base.corpus import Context, Corpus, Outcome
from cs336_data.steps.base.shard import TOKENS, Shard
from cs336_data.text import Texts, offsets_of
from cs336_data.tokenizer import Tokenizer, Tokens, load_tokenizer

STAGE = "tokenize"


def tokenizer_of(context: Context) -> Tokenizer:
    return load_tokenizer(context.tokenizer, end_token=context.end_token)


def tokenized(corpus: Corpus) -> Corpus:
    """The corpus with `tokens_of` and the column `tokens` for every page. A step that rewrites undoes this."""
    if all(shard.size.tokens or not len(shard) for shard in corpus.shards):
        return corpus
    encoded = replace(corpus, step=STAGE).apply(_encode, corpus.context.tokenizer, corpus.context.end_token)
    return replace(encoded, step=corpus.step)


def _encode(shard: Shard, pin: str, end_token: str) -> Outcome:
    tokenizer = load_tokenizer(pin, end_token=end_token)
    parts = [tokenizer.encode(batch) for batch in shard.texts().batches()]
    ids, counts = np.concatenate([ids for ids, _ in parts]), np.concatenate([np.diff(offsets) for _, offsets in parts])
    return Outcome(
        columns={"tokens": counts}, token_bytes=Texts.packed(ids.view(np.uint8), offsets_of(counts) * ids.itemsize)
    )


def tokens_of(shard: Shard) -> tuple[Tokens, Ints, Ints]:
    """Some ids, and where each page starts and ends in them, its end token included."""
    _, stored = shard.stored(TOKENS)
    width = int(stored.sizes.sum()) // shard.size.tokens if len(shard) else 2
    return stored.data.view(f"<u{width}"), stored.starts // width, stored.ends // width
