"""python scripts/generate_with_gpt2_tok.py --model_path DIR [--prompt TEXT]"""

from cs336_basics.commands.generate import main

if __name__ == "__main__":
    main()
