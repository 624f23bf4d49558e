#!/usr/bin/env bash
# Run the tests into test_results.xml, then zip the project whatever their result. Arguments go to pytest.
# The exit status is 0 if the tests passed and the zip was made.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

python=(python3)
if command -v uv >/dev/null; then
    python=(uv run python)
fi

rm -f test_results.xml
status=0
"${python[@]}" -m pytest -v --junitxml=test_results.xml "$@" || status=$?

# The zip needs no package, so it is made even if the environment could not be.
if command -v python3 >/dev/null; then
    python=(python3)
fi
"${python[@]}" scripts/zip_project.py cs336-spring2025-assignment-4-submission.zip

if ((status)); then
    echo "The zip is made, but the tests did not pass (status $status)." >&2
fi
exit "$status"
