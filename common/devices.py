"""Chooses where networks train."""

import torch

from fedcwan.common.errors import InputError


def choose_device(asked: str, *, gpu_is_faster: bool) -> str:
    if asked == "auto":
        return "cuda" if gpu_is_faster and torch.cuda.is_available() else "cpu"
    kind, _, number = str(asked).partition(":")
    if asked == "cpu" or (kind == "cuda" and (number or "0") in map(str, range(torch.cuda.device_count()))):
        return asked
    if kind == "cuda":
        raise InputError(
            f"PyTorch finds no GPU {asked!r} here. Install its CUDA build, or use the device cpu."
        )
    raise InputError(f"There is no device {asked!r}. Use auto, cpu, cuda or cuda:N.")
