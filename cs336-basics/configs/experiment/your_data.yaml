# @package _global_
# The course's scored run of spring 2025. Change only the paths and the Weights & Biases names.
# The preset's numbers are in cs336_basics/config.py; `--cfg job` prints them.
defaults:
  - /frozen
  - _self_

paths:
  train_bin: null # your train.bin
  valid_bin: null # null: the Paloma tokens that get_assets.sh fetches
  model_output: output/your_data

training:
  wandb_entity: null
  wandb_project: null
