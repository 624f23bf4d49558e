"""Sample text from a checkpoint, with GPT-2's tokenizer."""

import argparse

from cs336_basics.commands import printable
from cs336_basics.errors import exit_on_error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--model_path", "--model-path", required=True, help="a checkpoint folder")
    parser.add_argument("--prompt", default="", help="the text to continue; with none, a new document")
    parser.add_argument("--num_samples", "--num-samples", type=int, default=4, help="how many")
    parser.add_argument("--max_new_tokens", "--max-new-tokens", type=int, default=256, help="the longest sample")
    parser.add_argument("--temperature", type=float, default=0.7, help="0 takes the likeliest token")
    parser.add_argument("--top_k", "--top-k", type=int, default=50, help="0 keeps every token")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same samples")
    parser.add_argument("--device", default="auto", help="cuda, cpu or auto")
    arguments = parser.parse_args()
    for name, least in {"num_samples": 1, "max_new_tokens": 1, "temperature": 0, "top_k": 0}.items():
        if not getattr(arguments, name) >= least:
            parser.error(f"--{name} must be at least {least}")

    from cs336_basics.checkpoint import load_model
    from cs336_basics.generate import generate
    from cs336_basics.gpt2 import END_OF_TEXT, Gpt2Tokenizer

    with exit_on_error():
        model = load_model(arguments.model_path, device=arguments.device)
        tokenizer = Gpt2Tokenizer(model.config)
        prompt = tokenizer.encode(arguments.prompt)
        samples = generate(
            model,
            prompt or [END_OF_TEXT],
            samples=arguments.num_samples,
            length=arguments.max_new_tokens,
            temperature=arguments.temperature,
            top_k=arguments.top_k,
            end_token=END_OF_TEXT,
            seed=arguments.seed,
        )
        for number, sample in enumerate(samples, 1):
            print(f"--- sample {number} ---\n{printable(tokenizer.decode(prompt + sample))}")


if __name__ == "__main__":
    main()
