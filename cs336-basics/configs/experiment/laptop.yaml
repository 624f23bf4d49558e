# @package _global_
# A tiny model that trains in about a minute on a CPU, to try the tools.
# The preset's numbers are in cs336_basics/config.py; `--cfg job` prints them.
defaults:
  - /laptop
  - _self_

paths:
  train_bin: null # your train.bin
  valid_bin: null # null: the Paloma tokens that get_assets.sh fetches
  model_output: output/laptop
