"""Turns a folder of images into features, by a pretrained model."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedcwan.common.arrays import Floats
from fedcwan.common.errors import InputError
from fedcwan.common.reading.labels import code_labels, describe_labels
from fedcwan.common.reading.names import name_key
from fedcwan.common.tables import replacing

_UNLABELLED_FOLDERS = ("unlabelled", "unlabeled")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


class ImageFile(NamedTuple):
    path: Path
    # The path within the folder, because two subfolders may hold the same name.
    id: str
    # Empty for an unlabelled image.
    label: str


def find_images(folder: Path, unlabelled: str | None = None) -> list[ImageFile]:
    """Every file that is not hidden. Those that lie in no subfolder are unlabelled."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Check the path.")
    if unlabelled is not None and not (folder / unlabelled).is_dir():
        raise InputError(f"{folder} has no subfolder {unlabelled!r}. Check --unlabelled.")
    no_class = _UNLABELLED_FOLDERS if unlabelled is None else (name_key(Path(unlabelled).name),)
    found = []
    # Unlike rglob from the top, this follows a class's folder that is a link.
    for path in sorted(path for top in folder.iterdir() for path in (top, *top.rglob("*")) if path.is_file()):
        parts = [os.fsencode(part).decode(errors="replace") for part in path.relative_to(folder).parts]
        if not any(part.startswith(".") or part.lower() in _SYSTEM_FILES for part in parts):
            is_labelled = len(parts) > 1 and name_key(parts[0]) not in no_class
            found.append(ImageFile(path, "/".join(parts), parts[0] if is_labelled else ""))
    if not found:
        raise InputError(f"{folder} holds no images. Give it one subfolder of images for each class.")
    return found


class Encoder:
    """A pretrained model's last layer, averaged over the image."""

    def __init__(self, name: str) -> None:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        try:
            import PIL  # noqa: F401
            import transformers
        except ImportError:
            raise InputError(
                "Images need an extra. In fedcwan's folder, run: pip install '.[images]'"
            ) from None
        transformers.logging.set_verbosity(logging.ERROR)
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        try:
            # Neither a pickle nor the publisher's code is ever loaded.
            model = transformers.AutoModel.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False
            )
            self._processor = transformers.AutoImageProcessor.from_pretrained(
                name, trust_remote_code=False, backend="pil"
            )
        except (OSError, ValueError, ImportError) as error:
            raise InputError(
                f"The model {name!r} cannot be loaded: {str(error).strip().splitlines()[0]} Give --model an "
                "image model with safetensors weights: a name on Hugging Face, or a folder."
            ) from None
        # A model of images and text, such as CLIP, has an image half.
        self._model = getattr(model, "vision_model", model).float().eval()

    def encode(
        self, files: Iterable[ImageFile], report: Callable[[str], None]
    ) -> Iterator[tuple[ImageFile, Floats]]:
        """Skips and reports what cannot be read."""
        import torch

        for file in files:
            if (image := _open(file.path)) is None:
                report(f"Skipped {file.id}: it is no image that can be read.")
                continue
            pixels = self._processor(image, return_tensors="pt")["pixel_values"]
            with torch.inference_mode():
                hidden = self._model(pixel_values=pixels).last_hidden_state[0]
            # Channels by height by width, or else patches by channels.
            yield file, hidden.mean(dim=(1, 2) if hidden.ndim == 3 else 0).numpy()


def _open(path: Path) -> Any:
    from PIL import Image, ImageOps

    Image.init()
    try:
        # Pillow would hand PostScript to another program.
        with Image.open(path, formats=[name for name in Image.OPEN if name != "EPS"]) as image:
            upright = ImageOps.exif_transpose(image)
            if upright.mode[0] in "IF":
                # Converting would clip a 16-bit scan to white.
                levels = np.nan_to_num(np.asarray(upright, float))
                upright = Image.fromarray(
                    ((levels - levels.min()) * 255 / (np.ptp(levels) or 1)).astype(np.uint8)
                )
            colours = upright.convert("RGBA")
            return Image.alpha_composite(Image.new("RGBA", colours.size, "white"), colours).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None


def write_features(path: Path, rows: Sequence[tuple[ImageFile, Floats]]) -> str:
    """Returns a line on what was written."""
    if not rows:
        raise InputError("None of the files is an image that can be read. Use JPEG, PNG or TIFF files.")
    files, features = zip(*rows, strict=True)
    folders, indices = np.unique([file.label for file in files], return_inverse=True)
    labels, classes = code_labels(folders.tolist(), indices, {})
    ids = np.array([file.id for file in files])
    with replacing(path) as output:
        np.savez(output, X=np.stack(features), y=labels, classes=np.array(classes, str), ids=ids)
    return f"Wrote {path}, with {len(features[0]):,} features: {describe_labels(labels, classes)}"
