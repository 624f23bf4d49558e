"""CPU time and memory of the classifier steps, and agreement with the fastText library.

With --dolma-shaped, two word-bigram models of 2M x 100 floats stand in for Dolma's. They take 2 GB of disk.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data import c4
from cs336_data.classifier import Classifier, Hyperparameters, load_classifier, model_for, train_classifier
from cs336_data.classifier.passages import passages
from cs336_data.core.assets import FASTTEXT_ROLES
from cs336_data.formats import find_sources, read_pages
from cs336_data.langid import identify_language
from cs336_data.quality import classify_quality
from cs336_data.sentences import count_sentences
from cs336_data.steps.base.page import Pages, PageStep
from cs336_data.steps.harm import Harm
from cs336_data.steps.language import Language
from cs336_data.steps.quality import Quality
from cs336_data.text import Texts
from cs336_data.toxicity import classify_toxic_speech

DOLMA_SHAPE = Hyperparameters(dimensions=100, word_ngrams=2, buckets=2_000_000, min_count=1, normalise=False)


def cpu_seconds(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def cleaned_pages(crawl: str) -> Texts:
    texts = c4.clean(Texts.of(page.text for file in find_sources([crawl]) for page in read_pages(file.location))).texts
    return texts.take(count_sentences(texts) >= 3)


def time_step(step: PageStep, texts: Texts) -> Texts:
    """Print the time of one pass with an empty word cache, and return the texts that the step keeps."""
    step.measure(Pages.of(texts).take(np.arange(len(texts)) == 0))
    batches = [Pages.of(batch) for batch in texts.batches()]
    seconds, results = cpu_seconds(lambda: [step.measure(batch).values for batch in batches])
    broken = np.concatenate([np.any([rule.breaks(values) for rule in step.rules()], axis=0) for values in results])
    size = f"{len(texts):,} pages, {texts.sizes.sum() / 1e6:.1f} MB"
    print(f"{type(step).__name__}: {seconds:.3f} s for {size}; removes {broken.mean():.1%}", flush=True)
    return texts.take(~broken)


def largest_difference(path: Path, lines: list[str]) -> float:
    import fasttext

    ours = load_classifier(path)
    probabilities = ours.probabilities(Texts.of(lines))
    labels, scores = fasttext.load_model(str(path)).predict(lines)
    columns = [ours.column(label.removeprefix("__label__")) for (label,) in labels]
    return float(np.abs(probabilities[np.arange(len(lines)), columns] - np.minimum(np.ravel(scores), 1)).max())


def time_single_calls(lines: list[str]) -> None:
    import fasttext

    for role, ours in {
        "language": identify_language,
        "toxic": classify_toxic_speech,
        "quality": classify_quality,
    }.items():
        library = fasttext.load_model(str(model_for(role).path))
        for texts in (lines, [" ".join(lines[at : at + 40]) for at in range(0, len(lines), 40)]):
            ours(texts[0])
            times = [cpu_seconds(list, map(call, texts))[0] / len(texts) * 1e6 for call in (ours, library.predict)]
            size = sum(map(len, texts)) // len(texts)
            print(f"one {role} call on {size:,} characters: {times[0]:.0f} us; the library {times[1]:.0f} us")


def train_dolma_shaped(comments: str, folder: Path) -> None:
    pages = [page for page in read_pages(comments) if '"toxic"' in page.metadata]
    for role in ("nsfw", "toxic"):
        if not (folder / f"{role}.bin").exists():
            labels = [role if '"toxic":1' in page.metadata else f"non-{role}" for page in pages]
            texts = Texts.of(page.text for page in pages)
            train_classifier(texts, labels, folder / f"{role}.bin", hyperparameters=DOLMA_SHAPE, seed=len(role))


def harm_worker(folder: Path, texts: Texts) -> None:
    time_step(Harm(nsfw_model=str(folder / "nsfw.bin"), toxic_model=str(folder / "toxic.bin")), texts)
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print(f"a worker with both Dolma-shaped models peaked at {int(peak.split()[1]) >> 10} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crawl", help="WET files")
    parser.add_argument("--lid", type=Path, help="lid.176.ftz or lid.176.bin")
    parser.add_argument("--dolma-shaped", type=Path, nargs=2, metavar=("COMMENTS", "FOLDER"), help="rows with `toxic`")
    arguments = parser.parse_args()
    pages = cleaned_pages(arguments.crawl)
    english = time_step(Language(), pages)
    time_step(Harm(), english)
    time_step(Quality(), english)
    paths = [model_for(role).path for role in FASTTEXT_ROLES]
    print(f"loading the four models: {cpu_seconds(lambda: [Classifier(path) for path in paths])[0]:.3f} s")
    lines = passages(pages, size=300)[0].take(slice(None, None, 40)).strings()
    time_single_calls(lines)
    models = [arguments.lid] if arguments.lid else []
    if arguments.dolma_shaped:
        comments, folder = arguments.dolma_shaped
        train_dolma_shaped(str(comments), folder)
        models += [folder / "nsfw.bin", folder / "toxic.bin"]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(harm_worker, folder, english).result()
    for path in models:
        print(f"{path.name}: scores differ from the library's by at most {largest_difference(path, lines):.1e}")


if __name__ == "__main__":
    main()
