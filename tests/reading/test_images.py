"""`fedcwan features`, with a tiny untrained model."""

import numpy as np
import pytest
from PIL import Image
from reading.support import read


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("model")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], layer_type="basic")
    transformers.ResNetModel(config).save_pretrained(folder)
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32}).save_pretrained(folder)
    return folder


@pytest.fixture
def images(tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8)
    grey[0, :2] = 0, 255
    for name, image in {
        "mug/1.png": Image.fromarray(grey),
        "mug/deep.tiff": Image.fromarray(grey.astype(np.uint16) * 257),
        "bike/1.png": Image.new("RGBA", (9, 70), "red"),
        "Unlabeled/1.JPG": Image.new("CMYK", (30, 30)),
    }.items():
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / "images" / name)
    (tmp_path / "images/bike/broken.jpg").write_bytes(b"\xff\xd8\xff not an image")
    (tmp_path / "images/bike/.DS_Store").touch()
    return tmp_path / "images"


def test_a_folder_becomes_a_site(fedcwan, model, images, tmp_path):
    status, printed = fedcwan("features", images, "--out", tmp_path / "site.npz", "--model", model)
    assert status == 0
    assert printed.count("Skipped") == printed.count("Skipped bike/broken.jpg") == 1
    data = read(tmp_path / "site.npz")
    assert data.ids == ("Unlabeled/1.JPG", "bike/1.png", "mug/1.png", "mug/deep.tiff")
    assert (data.classes, data.labels.tolist()) == (("bike", "mug"), [-1, 0, 1, 1])
    np.testing.assert_allclose(data.values[3], data.values[2], atol=1e-5)
    assert np.abs(data.values[1] - data.values[2]).max() > 1e-3


def test_wrong_calls_are_refused(fedcwan, model, images, tmp_path):
    (tmp_path / "old.npz").write_text("precious")
    (empty := tmp_path / "empty").mkdir()
    for folder, out, model_folder, message in (
        (images, "old.npz", model, "--overwrite"),
        (images, "site.csv", model, ".npz"),
        (empty, "site.npz", model, "no images"),
        (images, "site.npz", empty, "cannot be loaded"),
    ):
        status, printed = fedcwan("features", folder, "--out", tmp_path / out, "--model", model_folder)
        assert status == 2
        assert message in printed
    assert (tmp_path / "old.npz").read_text() == "precious"
