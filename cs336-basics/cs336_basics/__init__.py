"""The course's frozen training run. `config`, `records`, `curve`, `tokens` and `windows` need no torch."""
