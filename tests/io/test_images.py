import numpy as np
import SimpleITK
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from eyebundles.io.images import save_labels


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=40)))
def test_pillow_and_libpng_read_the_labels_that_were_saved(tmp_path_factory, labels):
    path = tmp_path_factory.getbasetemp() / "labels.png"
    for saved in (labels, labels.T):
        save_labels(path, saved)
        with Image.open(path) as image:
            assert (image.mode, np.asarray(image).tolist()) == ("L", saved.tolist())
        assert np.array_equal(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(path))), saved)
