# @package _global_
# A small stand-in for the scored run, to compare corpora in seconds on a GPU.
# The preset's numbers are in cs336_basics/config.py; `--cfg job` prints them.
defaults:
  - /proxy
  - _self_

paths:
  train_bin: null # your train.bin
  valid_bin: null # null: the Paloma tokens that get_assets.sh fetches
  model_output: output/proxy
