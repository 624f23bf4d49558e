# @package _global_
# The course's scored run of spring 2026, for eight GPUs. Change only the paths and the Weights & Biases names.
# The preset's numbers are in cs336_basics/config.py; `--cfg job` prints them.
defaults:
  - /frozen-2026
  - _self_

paths:
  train_bin: null # your train.bin
  valid_bin: null # null: the Paloma tokens that get_assets.sh fetches, or links from /shared-data
  model_output: output/your_data_2026

training:
  wandb_entity: null
  wandb_project: null
