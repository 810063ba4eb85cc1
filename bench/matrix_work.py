"""One side of the rows in matrix_rows.py: an ordinary PyTorch program that knows nothing of Ferry.

It starts when standard input brings the job's arguments as a JSON list, prints a JSON report, and
ends when its input does.
"""

import argparse
import hashlib
import importlib.util
import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SKIPPED = 77

try:
    import torch
    import transformers
    from torch import nn

    from layer_streaming import BUFFERS, StreamedLayers
except ImportError as error:
    print(f"a package is missing: {error}", file=sys.stderr)
    sys.exit(SKIPPED)

DEVICE = "cuda"
LLAMA = {
    "hidden_size": 3072,
    "num_hidden_layers": 28,
    "intermediate_size": 8192,
    "num_attention_heads": 24,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "tie_word_embeddings": True,
    "max_position_embeddings": 8192,
}
PROMPT_TOKENS = 4096
LORA_TOKENS = 1024
LORA_RANK = 16
MATRIX_SIDE = 16384
PASSES = 7
TOKENS = 16

Report = dict[str, Any]


def time_passes(count: int, run_pass: Callable[[], object]) -> list[float]:
    times = []
    for _ in range(count):
        torch.cuda.synchronize()
        start = time.perf_counter()
        run_pass()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def digest(tensor: torch.Tensor) -> str:
    return hashlib.sha256(tensor.cpu().contiguous().view(torch.uint8).numpy()).hexdigest()


def random_tokens(count: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(1)
    return torch.randint(LLAMA["vocab_size"], (1, count), generator=generator).to(DEVICE)


def save_llama(folder: Path) -> Report:
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.LlamaConfig(**LLAMA), dtype=torch.bfloat16
        )
    model.save_pretrained(folder)
    return {}


def load_llama(folder: Path, device_map: str = DEVICE, **options: object) -> Any:
    return transformers.LlamaForCausalLM.from_pretrained(
        folder, dtype=torch.bfloat16, device_map=device_map, **options
    )


def size_of(module: nn.Module) -> int:
    return sum(weight.nbytes for weight in module.parameters())


def measure_link(_: Path) -> Report:
    size = 2**30
    source = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    target = torch.empty(size, dtype=torch.uint8, device=DEVICE)
    return {"bytes": size, "ms": time_passes(PASSES, lambda: target.copy_(source))}


class Conversation:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.prompt = random_tokens(PROMPT_TOKENS)
        self.output: Any = None

    def prefill(self) -> None:
        self.output = None
        self.output = self.model(self.prompt, use_cache=True, logits_to_keep=1)

    def decode(self) -> None:
        self.output = self.model(
            self.output.logits.argmax(-1),
            past_key_values=self.output.past_key_values,
            use_cache=True,
            logits_to_keep=1,
        )

    def live_bytes(self) -> int:
        layers = self.output.past_key_values.layers
        cache = sum(layer.keys.nbytes + layer.values.nbytes for layer in layers)
        return int(cache + size_of(self.model))


def converse(folder: Path) -> Report:
    conversation = Conversation(load_llama(folder))
    torch.cuda.reset_peak_memory_stats()
    report: Report = {"decode_ms": [], "results": []}
    with torch.inference_mode():
        report["ms"] = time_passes(PASSES, conversation.prefill)
        report["peak_bytes"] = torch.cuda.max_memory_allocated()
        for turn in range(2):
            if turn:
                report["second_prompt_ms"] = time_passes(1, conversation.prefill)
            report["results"].append(digest(conversation.output.logits))
            report["decode_ms"].append(time_passes(TOKENS, conversation.decode))
            report["results"].append(digest(conversation.output.logits))
    return report | {
        "decode_bytes": conversation.live_bytes(),
        "weights": size_of(conversation.model),
    }


def stream_by_hand(folder: Path, room: int) -> Report:
    """`room` is the VRAM for weights."""
    model = load_llama(folder, "cpu")
    streamed = math.ceil((size_of(model) - room) / size_of(model.model.layers[0])) + BUFFERS
    StreamedLayers(model, streamed)
    conversation = Conversation(model)
    with torch.inference_mode():
        times = time_passes(PASSES, conversation.prefill)
    return {"ms": times, "results": [digest(conversation.output.logits)], "streamed": streamed}


def dispatch(folder: Path, room: int) -> Report:
    """With accelerate's dispatch_model, which from_pretrained calls."""
    conversation = Conversation(load_llama(folder, "auto", max_memory={0: room, "cpu": "64GiB"}))
    with torch.inference_mode():
        return {
            "ms": time_passes(PASSES, conversation.prefill),
            "decode_ms": [time_passes(PASSES, conversation.decode)],
        }


class Adapted(nn.Module):
    def __init__(self, frozen: nn.Linear) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, LORA_RANK, bias=False).to(frozen.weight)
        self.up = nn.Linear(LORA_RANK, frozen.out_features, bias=False).to(frozen.weight)
        nn.init.zeros_(self.up.weight)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return self.frozen(hidden) + self.up(self.down(hidden))


def fine_tune(folder: Path) -> Report:
    model = load_llama(folder).requires_grad_(False).train()
    model.gradient_checkpointing_enable({"use_reentrant": False})
    torch.manual_seed(0)
    for layer in model.model.layers:
        layer.self_attn.q_proj = Adapted(layer.self_attn.q_proj)
        layer.self_attn.v_proj = Adapted(layer.self_attn.v_proj)
    optimizer = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], lr=1e-4)
    text = random_tokens(LORA_TOKENS)
    losses = []

    def take_step() -> None:
        optimizer.zero_grad()
        loss = model(text, labels=text, use_cache=False).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    return {"ms": time_passes(PASSES, take_step), "losses": losses}


def multiply(_: Path) -> Report:
    torch.manual_seed(0)
    shape = (MATRIX_SIDE, MATRIX_SIDE)
    a, b, c = (torch.randn(shape, dtype=torch.bfloat16, device=DEVICE) for _ in range(3))
    times = time_passes(PASSES, lambda: torch.matmul(a, b, out=c))
    return {"ms": times, "results": [digest(c)]}


ALL_JOBS: list[Callable[..., Report]] = [
    *(save_llama, measure_link, converse, fine_tune, multiply),
    *(stream_by_hand, dispatch),
]
JOBS = {job.__name__: job for job in ALL_JOBS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the Llama is saved")
    parser.add_argument("job", choices=JOBS)
    options = parser.parse_args()
    if not importlib.util.find_spec("accelerate") or not torch.cuda.is_available():
        print("accelerate is missing, or PyTorch finds no GPU", file=sys.stderr)
        sys.exit(SKIPPED)
    transformers.logging.disable_progress_bar()
    # It plans again at each length, which would hide the time of a token.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Naming the class imports it, which takes seconds.
    _ = transformers.LlamaForCausalLM
    if line := sys.stdin.readline():
        print(json.dumps(JOBS[options.job](options.folder, *json.loads(line))), flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
