"""The mark of text that a model wrote. It has the same name in an input row, the ledger and an export."""

import json

GENERATED_BY = "generated_by_model"
LONGEST_NAME = 200


def generator_of(metadata: str) -> str | None:
    """The model that a page's metadata names as its writer."""
    if GENERATED_BY not in metadata:
        return None
    try:
        model = json.loads(metadata).get(GENERATED_BY)
    except (ValueError, RecursionError, AttributeError):
        return None
    return model[:LONGEST_NAME] if isinstance(model, str) and model else None
