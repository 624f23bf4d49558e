"""torchrun --standalone --nproc_per_node=2 scripts/train.py --config-name=experiment/your_data [KEY=VALUE ...]"""

from pathlib import Path

from cs336_basics.commands.train import main

if __name__ == "__main__":
    main(Path(__file__).resolve().parents[1] / "cs336-basics" / "configs")
