"""datatrove's side of fineweb_agreement.py, which runs it in datatrove's own environment.

python datatrove_fineweb.py PAGES.jsonl VERDICTS.jsonl LANGUAGE_MODEL
"""

import json
import sys
from pathlib import Path

from datatrove.data import Document
from datatrove.pipeline.filters import (
    C4QualityFilter,
    FineWebQualityFilter,
    GopherQualityFilter,
    GopherRepetitionFilter,
)
from datatrove_pipeline import language_filter


def main(pages: str, verdicts: str, language_model: str) -> None:
    # The filters on text of datatrove's examples/fineweb.py, under the names of our steps.
    filters = {
        "language": language_filter(language_model),
        "repetition": GopherRepetitionFilter(),
        "gopher": GopherQualityFilter(),
        "c4": C4QualityFilter(filter_no_terminal_punct=False),
        "line_shape": FineWebQualityFilter(),
    }
    with Path(pages).open() as lines, Path(verdicts).open("w") as out:
        for line in lines:
            document, step, reason = Document(json.loads(line)["text"], ""), None, None
            for name, each in filters.items():
                verdict = each.filter(document)
                passed, reason = verdict if isinstance(verdict, tuple) else (verdict, None)
                if not passed:
                    step = name
                    break
            print(json.dumps({"step": step, "reason": reason, "text": None if step else document.text}), file=out)


if __name__ == "__main__":
    main(*sys.argv[1:])
