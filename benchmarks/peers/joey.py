"""Joey NMT's command, on a later PyTorch than it was written for."""

import functools

import torch
from joeynmt import builders
from joeynmt.__main__ import main


class Plateau(torch.optim.lr_scheduler.ReduceLROnPlateau):
    def __init__(self, *arguments, verbose=False, **options):
        super().__init__(*arguments, **options)


builders.ReduceLROnPlateau = Plateau
torch.load = functools.partial(torch.load, weights_only=False)  # Of checkpoints just written.
main()
