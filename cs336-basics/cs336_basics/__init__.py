"""The course's frozen training run. `config`, `records`, `curve` and `tokens` can be imported without torch."""
