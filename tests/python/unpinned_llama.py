"""Saves a Llama of 3 GiB in a folder if it is empty. Else runs it, and prints a digest."""

import sys
from pathlib import Path

import torch

import matrix_work


def main() -> None:
    folder = Path(sys.argv[1])
    matrix_work.LLAMA |= {"num_hidden_layers": 15, "vocab_size": 32000}
    if not any(folder.iterdir()):
        matrix_work.save_llama(folder)
        return
    torch.backends.cuda.enable_cudnn_sdp(False)
    conversation = matrix_work.Conversation(matrix_work.load_llama(folder))
    with torch.inference_mode():
        for step in (conversation.prefill, conversation.decode) * 2:
            step()
            print(matrix_work.digest(conversation.output.logits))


if __name__ == "__main__":
    main()
