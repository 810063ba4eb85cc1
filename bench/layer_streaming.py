"""What a capable user would write by hand to run a Llama's prompt in too little VRAM.

Some layers, spread evenly, live in pinned memory. A stream of copies brings each to one of two
buffers, as soon as the layer that used that buffer before has run.
"""

import functools
from typing import Any

import torch
from torch import nn

BUFFERS = 2


class StreamedLayers:
    def __init__(self, model: Any, streamed: int) -> None:
        """Takes a model on the host, and puts all of it on the GPU but that many layers."""
        layers = model.model.layers
        places = [(2 * turn + 1) * len(layers) // (2 * streamed) for turn in range(streamed)]
        self.pinned = [
            nn.utils.parameters_to_vector(layers[place].parameters()).detach().pin_memory()
            for place in places
        ]
        self.buffers = [torch.empty_like(self.pinned[0], device="cuda") for _ in range(BUFFERS)]
        self.copies = torch.cuda.Stream()
        self.arrived = [torch.cuda.Event() for _ in places]
        for turn, place in enumerate(places):
            nn.utils.vector_to_parameters(self.buffers[turn % BUFFERS], layers[place].parameters())
            layers[place].register_forward_pre_hook(functools.partial(self.wait_for, turn))
            layers[place].register_forward_hook(functools.partial(self.fetch, turn + BUFFERS))
        for turn in range(BUFFERS):
            model.register_forward_pre_hook(functools.partial(self.fetch, turn))
        model.to("cuda")

    def fetch(self, turn: int, *_: object) -> None:
        if turn < len(self.pinned):
            self.copies.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.copies):
                self.buffers[turn % BUFFERS].copy_(self.pinned[turn], non_blocking=True)
                self.arrived[turn].record()

    def wait_for(self, turn: int, *_: object) -> None:
        self.arrived[turn].wait()
