"""An audit: some random pages, a step's verdict on each, and a person's, kept in one JSON file.

The file holds the pages' own text. So it outlasts the run's inputs, and its verdicts can test any later recipe.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cs336_data import pii
from cs336_data.core.atomic import atomic_path
from cs336_data.core.errors import DataError, UsageError
from cs336_data.core.locks import exclusive
from cs336_data.formats import Page, find_sources, read_pages
from cs336_data.formats.runs import MARKER, SUMMARY
from cs336_data.langid import UNDETERMINED, header_codes
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.recipe_files import load_recipe
from cs336_data.report.adapters import FOUR_RULES, FourRules, classified
from cs336_data.report.browsing import pick
from cs336_data.report.drawing import Choice, Drawn, Fate, draw, known_step
from cs336_data.report.judging import Judge
from cs336_data.report.redaction import redacted
from cs336_data.report.results import Results, Row, only, open_run
from cs336_data.steps.gopher import Gopher
from cs336_data.steps.harm import Harm
from cs336_data.steps.language import Language, LanguageHeader
from cs336_data.steps.pii import Pii
from cs336_data.text import Texts, utf8

AUDITS, FORMAT_VERSION = "audits", 1
IGNORED_BY_GIT = "# Audits hold raw pages, with their contact details.\n*-seed*.json*\n.*.lock\n.*.tmp\n.gitignore\n"
MOST_CANDIDATES = 2_000
CONTEXT_BYTES = 60
LANGUAGE_QUESTION = "Its main language, as a code such as en or zh (und for none)"
QUESTIONS = {
    None: "Your note",
    Language.name: LANGUAGE_QUESTION,
    LanguageHeader.name: LANGUAGE_QUESTION,
    Pii.name: "ok, or the numbers of wrong masks and +N for N details missed (such as 2 5 +1)",
    Harm.name: "Is it harmless enough to keep? y or n",
}
KEEP = {**dict.fromkeys(["y", "yes", "k", "keep"], True), **dict.fromkeys(["n", "no", "d", "drop"], False)}


@dataclass(frozen=True)
class AuditRequest:
    source: str
    """A run folder, or one input file."""
    step: str | None = None
    """The step to judge, which the file calls its `filter`. None is for notes alone."""
    fate: Fate = "any"
    count: int = 20
    seed: int = 0
    run: Path | None = None
    """For a file: the run whose recipe judges it and whose folder keeps the audit."""
    recipe: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Audit:
    path: Path
    data: Row
    seen: list[str]
    """Each page's text as it reaches the step."""
    known_languages: set[str]
    damage: list[str]

    @property
    def question(self) -> str:
        return QUESTIONS.get(self.data["filter"], "Should this filter keep it? y or n")

    @property
    def is_of_masks(self) -> bool:
        return bool(self.data["filter"] == Pii.name)

    def save(self) -> None:
        with atomic_path(self.path) as temporary:
            temporary.write_text(json.dumps(self.data, indent=1))

    def answer(self, index: int, answer: Row | None) -> None:
        self.data["pages"][index]["answer"] = answer
        self.save()

    def parse(self, index: int, line: str) -> Row:
        """A typed line as an answer. Whatever follows the verdict is a note."""
        word, _, note = " ".join(line.split()).partition(" ")
        word, step = word.lower().rstrip(",.:"), self.data["filter"]
        if step is None and word:
            return {"note": line.strip()}
        if step in (Language.name, LanguageHeader.name):
            code = {codes[0]: short for short, codes in header_codes().items()}.get(word, word)
            if code in self.known_languages:
                return {"language": code, "note": note}
        elif step == Pii.name:
            if word in ("ok", "y", "yes"):
                return {"wrong": [], "missed": 0, "note": note}
            if marks := re.match(r"(?:\+?\d{1,6}(?:[\s,]+|$))+", line.strip()):
                numbers = re.findall(r"\+?\d+", marks[0])
                wrong = sorted({int(each) for each in numbers if each[0] != "+"})
                if all(1 <= each <= self.data["pages"][index]["masks"] for each in wrong):
                    missed = sum(int(each) for each in numbers if each[0] == "+")
                    return {"wrong": wrong, "missed": missed, "note": line.strip()[marks.end() :]}
        elif word in KEEP:
            return {"keep": KEEP[word], "note": note}
        raise UsageError(f"“{line.strip()}” is not an answer here")


def masks_in(text: str) -> list[tuple[str, str, str, str]]:
    """Each contact detail's kind, the words before it, the detail itself, and the words after."""
    data = utf8(text)

    def piece(start: int, end: int) -> str:
        return data[max(start, 0) : end].decode(errors="ignore").replace("\n", " ")

    return [
        (kind, piece(start - CONTEXT_BYTES, start), piece(start, end), piece(end, end + CONTEXT_BYTES))
        for start, end, kind in pii.find(Texts.of([data])).get(0, [])
    ]


def read_audit(path: Path) -> Row:
    try:
        data = json.loads(path.read_bytes())
        if data["format_version"] == FORMAT_VERSION and all("answer" in page for page in data["pages"]):
            return data
    except (ValueError, KeyError, TypeError):
        pass
    raise DataError(f"{path}: not an audit that this version can read. Move it away to start again")


@contextmanager
def open_audit(request: AuditRequest) -> Iterator[Audit]:
    """Start the audit or resume it, with enough pages, all judged afresh by the recipe as it is now."""
    is_run = Path(request.source).is_dir() and any((Path(request.source) / name).exists() for name in (MARKER, SUMMARY))
    run = Path(request.source) if is_run else request.run
    if run:
        with open_run(run):  # Refuses any other folder, before anything is written there.
            pass
    recipe = load_recipe(request.recipe or (run / "recipe.toml" if run else "default"), request.overrides)
    steps, step = list(recipe.page_steps()), request.step
    adapter = _adapter_for(request, is_run)
    if step and not adapter:
        known_step(step, steps)
    elif not is_run and request.fate != "any":
        raise UsageError(f"a file's pages are {request.fate} only by a filter: name one with --filter")
    # In a run the step sees what the earlier ones leave. On a file it stands alone, and so does the adapter.
    earlier = Judge.of(recipe, steps[: steps.index(step)] if step and is_run and not adapter else [])
    judge = Judge(recipe, {Gopher.name: adapter}) if adapter else Judge.of(recipe, [step] if step else [])

    origin = "run" if is_run else _name_of(request.source)
    name = "-".join(
        [step or "notes", *([request.fate] if request.fate != "any" else []), origin, f"seed{request.seed}"]
    )
    path = (run or Path()) / AUDITS / f"{name}.json"
    with exclusive(path.with_name(f".{name}.lock"), path):
        with suppress(FileExistsError), path.with_name(".gitignore").open("x") as file:
            file.write(IGNORED_BY_GIT)
        pages, damage = read_audit(path)["pages"] if path.exists() else [], list[str]()
        if len(pages) < request.count:
            fresh = _from_run(request) if is_run else _from_file(request, recipe, judge, damage)
            known = {(page["url"], page["text"]) for page in pages}
            pages += [page for page in fresh if (page["url"], page["text"]) not in known][: request.count - len(pages)]
        if not pages:
            raise DataError(f"{request.source}: it has no such pages whose text can be read")
        raw = [
            Page(0, page["url"], utf8(page["text"]), page["languages"], places=bytes.fromhex(page.get("places", "")))
            for page in pages
        ]
        seen = [fate["text"] for fate in earlier(raw)]
        fates = judge([page._replace(text=utf8(text)) for page, text in zip(raw, seen, strict=True)])
        for page, text, fate in zip(pages, seen, fates, strict=True) if step else ():
            page |= only(fate, ["kept", "reason", "cause", "measurements"])
            if (
                step == Pii.name and not page["answer"]
            ):  # An answer counts these masks, so they stay as they were shown.
                page |= {"masks": len(found := masks_in(text)), "mask_contexts": found}
            if step == Harm.name:
                page["classifiers"] = classified(text)
        languages = list(recipe.language.keep)
        data: Row = {"format_version": FORMAT_VERSION, "filter": step, "fate": request.fate, "source": origin}
        data |= {"seed": request.seed, "languages": languages, "rules": judge.rules(), "pages": pages}
        data["by_adapter"] = bool(adapter)
        audit = Audit(path, data, seen, {*header_codes(), *languages, UNDETERMINED, *_labels(pages)}, damage)
        audit.save()
        yield audit


def _adapter_for(request: AuditRequest, is_run: bool) -> FourRules | None:
    """Gopher means the adapter's rules, unless the request is about a run's verdicts, a recipe or another rule."""
    prefix = f"{Gopher.name}."
    changes = {key.removeprefix(prefix): value for key, value in request.overrides.items() if key.startswith(prefix)}
    if request.step != Gopher.name or request.recipe or (is_run and request.fate != "any"):
        return None
    return FourRules.model_validate(changes) if changes.keys() <= {*FOUR_RULES, "words"} else None


def _labels(pages: list[Row]) -> set[str]:
    return {page.get("measurements", {}).get(Language.column("label"), UNDETERMINED) for page in pages}


def _name_of(location: str) -> str:
    sources = find_sources([location])
    if len(sources) > 1:
        raise UsageError(f"{location}: give one file or a run folder, not {len(sources):,} files")
    stem = re.sub(r"[^\w.]+", "_", Path(redacted([sources[0].location])[0]).name, flags=re.ASCII)[-40:]
    return f"{stem}-{sources[0].fingerprint % 16**4:04x}"


def draw_across_steps(results: Results, count: int, seed: int) -> list[Drawn]:
    """Removed pages, from each step in turn, the busiest first. A plain draw would show little but that one."""
    sizes = {step["name"]: step["removed"] for step in sorted(results.summary["steps"], key=lambda s: -s["removed"])}
    drawn: dict[str, list[Drawn]] = {}
    while True:
        turns = [step for turn in range(count) for step, size in sizes.items() if turn < size][:count]
        if not (short := {step: n for step, n in Counter(turns).items() if len(drawn.get(step, ())) < n}):
            return [drawn[step].pop(0) for step in turns]
        for step, wanted in short.items():
            pages, _ = draw(results, Choice(step=step), wanted, seed=seed)
            drawn[step] = [(fate, versions) for fate, versions in pages if versions.raw and versions.raw.strip()]
            if len(drawn[step]) < wanted:  # The other steps make up for pages that have no text.
                sizes[step] = len(drawn[step])


def _from_run(request: AuditRequest) -> list[Row]:
    if not request.step:
        choice = Choice(request.fate)
    elif request.fate == "kept":
        choice = Choice(passed=request.step)
    elif request.fate == "removed":
        choice = Choice(step=request.step)
    else:
        choice = Choice("masked" if request.step == Pii.name else request.fate, reached=request.step)
    with open_run(request.source) as results:
        if choice == Choice("removed"):
            drawn = draw_across_steps(results, request.count, request.seed)
        else:
            drawn, _ = draw(results, choice, request.count, seed=request.seed, with_places=bool(request.step))
    return [
        only(fate, ["id", "url", "step", "kept", "cause", "unsavoury"])
        | {
            "text": text,
            "final": None if request.step else versions.final,
            "languages": versions.languages,
            "places": versions.places or "",
            "answer": None,
        }
        for fate, versions in drawn
        if (text := versions.raw if versions.raw is not None or request.step else versions.final) is not None
    ]


def _from_file(request: AuditRequest, recipe: Recipe, judge: Judge, damage: list[str]) -> list[Row]:
    is_narrow = request.fate != "any" or request.step == Pii.name
    readable = (
        page for page in read_pages(find_sources([request.source])[0].location, recipe.input) if not page.problem
    )
    pages = pick(readable, max(request.count, MOST_CANDIDATES * is_narrow), request.seed, damage)
    if is_narrow and pages:
        pages = [
            page
            for page, fate in zip(pages, judge(pages), strict=True)
            if {"kept": fate["kept"], "removed": not fate["kept"]}.get(request.fate, utf8(fate["text"]) != page.text)
        ]
    return [
        {"url": page.url, "text": page.text.decode(), "languages": page.languages, "answer": None}
        | {"places": page.places.hex()}
        for page in pages
    ]
