"""An ordinary PyTorch program with 384 MiB of weights. It prints a digest of each way to use them.

Nothing waits for the GPU between an edit and the next pass, so an early copy has its chance.
"""

import hashlib
import json
import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

WIDTH = 2048
LAYERS = 48


def new_model() -> Any:
    with torch.device("cuda"):
        layers = [nn.Linear(WIDTH, WIDTH, dtype=torch.bfloat16) for _ in range(LAYERS)]
    return nn.ModuleList(layers)


def new_input(rows: int = 512) -> Any:
    return torch.randn(rows, WIDTH, dtype=torch.bfloat16, device="cuda")


def forward(layers: Any, hidden: Any) -> Any:
    for layer in layers:
        hidden = hidden + layer(hidden).tanh()
    return hidden


def edits(model: Any) -> Iterator[Any]:
    for rows in (512, 512, 512, 1, 1, 512):
        yield forward(model, new_input(rows))
        for layer in model:
            layer.weight[5:].neg_()
            yield layer(new_input(rows))
            yield new_input(rows) @ layer.weight.flip(0)[: WIDTH // 2].T


def loaded_states(model: Any) -> Iterator[Any]:
    for pinned in (False, True):
        state = {name: -value.cpu() for name, value in model.state_dict().items()}
        yield forward(model, new_input())
        model.load_state_dict({k: v.pin_memory() if pinned else v for k, v in state.items()})
        yield forward(model, new_input())


def experts(model: Any) -> Iterator[Any]:
    chooser = random.Random(0)
    for _ in range(6):
        yield forward(chooser.choices(model, k=LAYERS // 2), new_input())


def streams(model: Any) -> Iterator[Any]:
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    hidden = new_input()
    for _ in range(3):
        side.wait_stream(main)
        with torch.cuda.stream(side):
            aside = forward(model[::2], hidden)
            for layer in model[::2]:
                layer.weight.neg_()
        yield forward(model[1::2], hidden)
        main.wait_stream(side)
        yield forward(model, aside)


def graphs(model: Any) -> Iterator[Any]:
    hidden = new_input()
    for _ in range(2):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = forward(model, hidden)
        for layer in model[-3:]:
            graph.replay()
            yield result.clone()
            layer.weight.neg_()
            yield forward(model, hidden)


def compiled(model: Any) -> Iterator[Any]:
    for mode in ("default", "reduce-overhead"):
        run = torch.compile(lambda hidden: forward(model[-6:], hidden), mode=mode)
        for layer in model[-4:]:
            yield run(forward(model, new_input())).clone()
            layer.weight.neg_()


def training(model: Any) -> Iterator[Any]:
    for options in ({"foreach": True}, {"fused": True}):
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-2, **options)
        for _ in range(3):
            loss = forward(model, new_input(128)).float().square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield loss.detach()
    yield model[0].weight.detach()


def main() -> None:
    torch.manual_seed(0)
    model = new_model()
    digests = {}
    for use in (edits, loaded_states, experts, streams, graphs, compiled, training):
        with torch.set_grad_enabled(use is training):
            results = torch.stack([result.double().sum() for result in use(model)])
        assert results.isfinite().all()
        digests[use.__name__] = hashlib.sha256(results.cpu().numpy()).hexdigest()
    print(json.dumps(digests))


if __name__ == "__main__":
    main()
