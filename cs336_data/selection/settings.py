"""The recipe's `[select]` section."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cs336_data.core import assets, pins
from cs336_data.core.errors import UsageError
from cs336_data.core.settings import Settings, Share
from cs336_data.selection.curriculum import SCORER_OF
from cs336_data.selection.quotes import LEAST_WORDS, RUN_WORDS
from cs336_data.selection.scorers.base import Scorer
from cs336_data.selection.scorers.classifier import TargetClassifier
from cs336_data.selection.scorers.dsir import Dsir
from cs336_data.selection.scorers.matching import Matching
from cs336_data.selection.scorers.neural import ModelPerplexity, ModelScorer, ReducibleLoss, SelfInfluence
from cs336_data.selection.scorers.ngram import CrossEntropy, Perplexity
from cs336_data.selection.small_model import SmallModel
from cs336_data.selection.target import pin_texts

MOST_COPIES = 1000
SHARES_SLACK = 0.0101  # Three shares of 0.33 make a whole.
UNITS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}


def parse_tokens(text: str) -> int:
    """A count such as `13.1B`, `500M`, `6e6` or `1,000,000`. Empty gives 0."""
    if not text:
        return 0
    match = re.fullmatch(
        r"((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e\+?\d\d?)?) ?([kmbgt]?)", text.lower().replace("_", "")
    )
    count = int(Decimal(match[1].replace(",", "")) * UNITS[match[2]]) if match else 0
    if not 1 <= count <= 10**15:
        raise ValueError("give a number of tokens from 1 to 1000T, such as 13.1B or 500M")
    return count


def _as_text(value: Any) -> Any:
    return str(value).strip() if type(value) in (int, float, str) else value


def _checked(text: str) -> str:
    parse_tokens(text)
    return text


Weight = Annotated[float, Field(ge=0, le=MOST_COPIES)]
ScorerName = Literal[
    "match", "dsir", "perplexity", "cross_entropy", "classifier", "reducible_loss", "self_influence", "model_perplexity"
]


class SelectionSettings(Settings):
    """The settings of the step that selects."""

    target: tuple[str, ...] = ()
    """Text to resemble and never to contain: files or folders in any input format, `.bin` files of GPT-2 ids, or
    `paloma` for the fetched validation set."""
    exclude: tuple[str, ...] = ()
    """Other text never to contain, such as evaluation sets."""
    exclude_paloma: bool = False
    """Once Paloma's validation set has been fetched, keep it out whatever the target and the exclusions are."""
    min_quote_words: int = Field(default=LEAST_WORDS, ge=1, le=RUN_WORDS)
    """A document, question or line of the target or the exclusions with fewer words than this is not looked for."""
    tokens: Annotated[str, BeforeValidator(_as_text), AfterValidator(_checked)] = ""
    """Tokens that the training run will draw, such as 13.1B. Empty means as many as the pool has."""
    max_views: float = Field(default=4.0, ge=1, le=MOST_COPIES)
    """How often the trainer may expect to see a page. If the pool is too small for that, each page gets one copy."""
    oversize: float = Field(default=2.0, ge=1, le=16)
    """train.bin is about this many times the budget, or the pool if that is smaller. A trainer that draws random
    windows then sees more distinct pages. Use 1 for a trainer that reads in order."""
    scorers: tuple[ScorerName, ...] = ("match",)
    """The subsections whose scores, times their strengths, are added up. With none, the target is only kept out."""
    sample_tokens: int = Field(default=16_000_000, ge=1000, le=1 << 28)
    """Tokens of the pool, and of the target, that a scorer is fitted on."""
    gumbel: bool = False
    """Add Gumbel noise to the score, which makes keeping the best a draw without replacement, as in DSIR."""
    tiers: tuple[tuple[Share, Weight], ...] = ()
    """In place of soft weights: [share of the pool's tokens, copies], from the best pages down. The rest is dropped."""
    input_weights: dict[str, Weight] = {}
    """Weights for inputs, by file, folder or glob. An input that none names weighs 1."""
    input_shares: dict[str, Share] = {}
    """Each source's share of the tokens written, by finished run, file, folder or glob. Inputs that none names get the
    rest. Sources are thinned or repeated to fit, and scores and weights then choose within each."""
    host_weight: Weight = 1.0
    """The weight of a page from a host of the target's URLs, or of `host_files`."""
    host_files: tuple[str, ...] = ()
    """Files of more such hosts, one to a line."""
    harm_weight: Share = 1.0
    """A page's weight falls from 1 to this as the harm filter's score goes from 0.15 to 0.4."""
    spam_weight: Share = 1.0
    """A page's weight falls from 1 to this as the spam filter's score goes from 0.15 to 0.4."""
    sites_together: bool = False
    """Write a domain's pages that have equal copies next to each other, since windows cross document borders."""
    curriculum: Literal["none", "easy_to_hard", "influence_stages"] = "none"
    """An order for the trainer's in-order samplers: by rising loss under model_perplexity, or the half with the higher
    self_influence first."""

    match: Matching = Field(default_factory=Matching)
    dsir: Dsir = Field(default_factory=Dsir)
    perplexity: Perplexity = Field(default_factory=Perplexity)
    cross_entropy: CrossEntropy = Field(default_factory=CrossEntropy)
    classifier: TargetClassifier = Field(default_factory=TargetClassifier)
    model: SmallModel = Field(default_factory=SmallModel)
    reducible_loss: ReducibleLoss = Field(default_factory=ReducibleLoss)
    self_influence: SelfInfluence = Field(default_factory=SelfInfluence)
    model_perplexity: ModelPerplexity = Field(default_factory=ModelPerplexity)

    @model_validator(mode="after")
    def _tiers_fit(self) -> Self:
        if sum(share for share, _ in self.tiers) > 1 + 1e-9:
            raise ValueError("the shares of the tiers add up to more than 1")
        return self

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if (total := sum(self.input_shares.values())) > 1 + SHARES_SLACK:
            raise ValueError(f"input_shares add up to {total:g}, which is more than 1")
        return self

    @model_validator(mode="after")
    def _curriculum_holds(self) -> Self:
        if (scorer := SCORER_OF.get(self.curriculum)) is None:
            return self
        if scorer not in self.scorers:
            raise ValueError(f"this curriculum needs {scorer} in select.scorers; at strength 0 it only orders pages")
        if self.oversize != 1:
            raise ValueError("a curriculum needs select.oversize = 1, or the trainer stops before the file's end")
        if self.sites_together:
            raise ValueError("a curriculum and sites_together are two different orders: choose one")
        return self

    @property
    def budget(self) -> int:
        return parse_tokens(self.tokens)

    def scorers_in_use(self) -> dict[str, Scorer]:
        named = {name: getattr(self, name) for name in self.scorers}
        return {name: scorer for name, scorer in named.items() if self.target or not scorer.needs_target}

    def pinned_for(self, vocabulary_size: int) -> Self:
        if (self.tiers or self.gumbel) and not self.scorers_in_use():
            raise UsageError("select.tiers and select.gumbel rank pages by a score, so they need --target and a scorer")
        if idle := sorted({*self.scorers} - {"match", *self.scorers_in_use()}):  # `match` is there by default.
            raise UsageError(f"select.scorers has {idle[0]}, which needs a --target")
        texts = {"target": pin_texts(self.target), "exclude": pin_texts(self.exclude)}
        if self.exclude_paloma and assets.VALIDATION.path.is_file():
            (paloma,) = pin_texts([str(assets.VALIDATION.path)])
            if pins.hash_of(paloma) not in map(pins.hash_of, texts["target"] + texts["exclude"]):
                texts["exclude"] = tuple(sorted([*texts["exclude"], paloma]))
        scorers: dict[str, Settings] = {name: scorer.pinned() for name, scorer in self.scorers_in_use().items()}
        if any(isinstance(scorer, ModelScorer) for scorer in scorers.values()):
            layers = self.self_influence.layers if "self_influence" in scorers else ()
            scorers["model"] = self.model.pinned(vocabulary_size, layers)
        return self.model_copy(update={**texts, **scorers, "host_files": tuple(map(pins.pin_file, self.host_files))})
