"""python scripts/score.py --model_path DIR [FILE ...]"""

from cs336_basics.commands.score import main

if __name__ == "__main__":
    main()
