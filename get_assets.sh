#!/usr/bin/env bash
# Link or download the tokenizer, the published models and the validation tokens. Takes the options of `cs336-data assets`.
set -euo pipefail
project=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

if command -v uv >/dev/null; then
    exec uv run --project "$project" --no-dev cs336-data assets --assignment "$@"
fi
exec python3 -m cs336_data assets --assignment "$@"
