#!/usr/bin/env python3
"""Generates text with a language model that may be larger than the GPU, and prints its speed.

This is an ordinary transformers program. With --budget it starts itself again under `ferry run`.
It needs PyTorch, transformers and accelerate.
"""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

RANDOM_PROMPT_TOKENS = 512


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not '{text}'")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        nargs="?",
        help="a Hugging Face model's name or folder; without one, a Llama with random weights",
    )
    parser.add_argument("--budget", help="the most GPU memory for tensors, such as 4G")
    parser.add_argument("--prompt", default="The ferry left the harbour at dawn, and")
    parser.add_argument("--tokens", type=count, default=32, help="how many to generate")
    parser.add_argument(
        "--layers", type=count, default=28, help="of the random Llama, at 192 MiB each"
    )
    return parser.parse_args()


def restart_under_ferry(budget: str) -> None:
    build = os.environ.get("FERRY_BUILD_DIR") or Path(__file__).resolve().parents[1] / "build"
    ferry = shutil.which("ferry") or shutil.which(f"{build}/src/cli/ferry")
    if not ferry:
        sys.exit("llm.py: --budget needs the ferry command; build or install Ferry first")
    # The last of two options wins, so the new process does not start another.
    program = [sys.executable, sys.argv[0], *sys.argv[1:], "--budget="]
    os.execv(ferry, [ferry, "run", "--all", f"--budget={budget}", "--", *program])


class Clock:
    """A streamer for `generate`, which hands it the prompt and then each new token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def load(options: argparse.Namespace, device: str) -> tuple[Any, Any, Any]:
    """The model, its tokenizer if it has one, and the prompt."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

    if options.model:
        tokenizer = AutoTokenizer.from_pretrained(options.model)
        model = AutoModelForCausalLM.from_pretrained(options.model, device_map=device)
        return model, tokenizer, tokenizer(options.prompt, return_tensors="pt").input_ids
    torch.manual_seed(0)
    config = LlamaConfig(
        hidden_size=3072,
        num_hidden_layers=options.layers,
        intermediate_size=8192,
        num_attention_heads=24,
        num_key_value_heads=8,
        vocab_size=128256,
        tie_word_embeddings=True,
    )
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    return model, None, torch.randint(config.vocab_size, (1, RANDOM_PROMPT_TOKENS))


def generate(options: argparse.Namespace, device: str) -> None:
    model, tokenizer, prompt = load(options, device)
    if not prompt.numel():
        sys.exit("llm.py: the prompt is empty")
    prompt = prompt.to(device)
    clock = Clock()
    tokens = model.generate(
        prompt,
        attention_mask=prompt.new_ones(prompt.shape),
        max_new_tokens=options.tokens,
        do_sample=False,
        streamer=clock,
    )[0].tolist()
    new_tokens = tokens[prompt.shape[1] :]
    print(tokenizer.decode(tokens, skip_special_tokens=True) if tokenizer else new_tokens)

    start, first, last = clock.times[0], clock.times[1], clock.times[-1]
    print(f"weights: {model.get_memory_footprint() / 2**30:.2f} GiB")
    print(f"prompt of {prompt.shape[1]} tokens: {first - start:.2f} s")
    if len(new_tokens) > 1:
        print(f"then {(len(new_tokens) - 1) / (last - first):.1f} tokens a second")


def main() -> None:
    options = parse_options()
    if options.budget:
        restart_under_ferry(options.budget)
    try:
        import torch

        if not torch.cuda.is_available():
            sys.exit("llm.py: PyTorch finds no GPU")
        # It plans again at each length, which takes longer than the token does.
        torch.backends.cuda.enable_cudnn_sdp(False)
        generate(options, "cuda")
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"llm.py: {error}")


if __name__ == "__main__":
    main()
