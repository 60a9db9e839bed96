import gzip

import numpy as np
import pytest

import banditmeta as bm
from banditmeta.studies.parts import build_environment


def test_the_higher_class_pays_and_no_past_image_is_played(root, tmp_path, rng, regrets):
    labels = np.arange(600, dtype=np.uint8) % 3
    pixels = (rng.integers(50, size=(600, 9)) + 60 * labels[:, None]).astype(np.uint8)
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + labels.tobytes()))
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + pixels.tobytes()))
    pairs = build_environment(
        "environments/paper-image-pairs.toml", root, {"data": str(tmp_path), "dim": 3, "rounds": 40}
    )
    assert bm.testing.check_environment(pairs) is None
    world = pairs.sample(rng)
    episode = world.episode(rng)
    assert episode.pays.shape == (3, 40, 2)
    assert np.array_equal(episode.pays.argmax(axis=2), pixels[episode.images].sum(axis=3).argmax(axis=2))
    assert not world.is_past[episode.images].any()
    found = regrets(pairs, ["random", "no-transfer"], protocol="concurrent", repeats=1)
    assert found["no-transfer"] < found["random"] / 3


def test_missing_images_are_named(root, tmp_path):
    pairs = build_environment("environments/paper-image-pairs.toml", root, {"data": str(tmp_path)})
    with pytest.raises(ValueError, match="dataset-fashion-mnist"):
        bm.compare(pairs, ["random"])
