"""The start of selection: the target as examples to fit on, and what the page steps would make of it."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data.core.kernels import Mask, mix
from cs336_data.engine.fresh_process import runner_for
from cs336_data.engine.tasks import Done
from cs336_data.selection.examples import Examples
from cs336_data.selection.target import Reference, held_out, read_reference
from cs336_data.steps.base.corpus import Context, Corpus
from cs336_data.steps.base.page import Pages, PageStep
from cs336_data.steps.base.sieve import sift
from cs336_data.steps.base.tokens import tokenizer_of
from cs336_data.text import Texts

STAGE = "target"


def prepare_target(corpus: Corpus, pins: Sequence[str], *, with_text: bool) -> Done:
    """The task's folder has the examples `fit` and `held_out`."""
    steps = {name: step for name, step in corpus.context.page_steps.items() if step.judges_text}
    with runner_for(corpus.runner, needs_torch=any(step.uses_torch for step in steps.values())) as runner:
        return runner.map(STAGE, _prepare, [(pins, replace(corpus.context, page_steps=steps, seed=0), with_text)])[0]


def _prepare(folder: Path, pins: Sequence[str], context: Context, with_text: bool) -> dict[str, Any]:
    target = read_reference(pins, context.input)
    passages, files = target.passages()
    ids, offsets = tokenizer_of(context).encode(passages)
    examples = Examples(ids, offsets[:-1], offsets[1:], mix(passages.hashes()), passages if with_text else None)
    held = held_out(passages)
    examples.take(~held).save(folder / "fit")
    examples.take(held).save(folder / "held_out")
    kept, rules = _try_steps(target, passages, context.page_steps)

    def counts(rows: Any) -> dict[str, Any]:
        return {
            "documents": len(held[rows]),
            "tokens": int(examples.lengths[rows].sum()),
            "held_out_documents": int(held[rows].sum()),
            "held_out_tokens": int((examples.lengths * held)[rows].sum()),
            "kept_by_filters": float(kept[rows].mean()),
        }

    by_file = np.split(np.argsort(files, kind="stable"), np.cumsum(np.bincount(files))[:-1])
    described = [{"file": pin, **counts(rows)} for pin, rows in zip(pins, by_file, strict=True) if len(rows)]
    (folder / "urls.json").write_text(json.dumps(target.urls))
    return {"target": counts(slice(None)) | {"files": described}, "target_filters": rules}


def target_urls(prepared: Done | None) -> list[str]:
    return json.loads((prepared.folder / "urls.json").read_bytes()) if prepared else []


def _try_steps(target: Reference, texts: Texts, steps: Mapping[str, PageStep]) -> tuple[Mask, list[dict[str, Any]]]:
    """Which texts pass every step, and the share that each step and each of its settings would remove."""
    kept, by_step, by_rule = [], Counter[str](), Counter[tuple[str, str]]()
    for batch in texts.batches():
        sifted = sift(replace(Pages.of(batch), places=target.places_of(batch)), steps, measure_all=True, trial=True)
        kept.append(sifted.verdicts.kept)
        by_rule.update({rule: len(rows) for rule, rows in sifted.broken.items()})
        by_step.update(step for step, _ in {(rule[0], row) for rule, rows in sifted.broken.items() for row in rows})
    return np.concatenate(kept), [
        {
            "step": step,
            "share": by_step[step] / len(texts),
            "settings": {
                rule[1]: count / len(texts) for rule, count in by_rule.most_common() if rule[0] == step and count
            },
        }
        for step in steps
    ]
