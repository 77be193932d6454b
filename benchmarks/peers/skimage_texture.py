"""GLCM, HOG and LBP features in scikit-image: no Tamura, and 5 of the 22 GLCM statistics."""

import numpy as np
from skimage import feature

_PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation")


def extract(images: np.ndarray) -> np.ndarray:
    angles, cell = np.radians([0, 45, 90, 135]), images.shape[1] // 3
    rows = []
    for image in images:
        matrices = feature.graycomatrix(image // 8, [1], angles, 32, symmetric=True, normed=True)
        patterns = feature.local_binary_pattern(image, 8, 1, "nri_uniform").astype(np.intp)
        parts = (
            [feature.graycoprops(matrices, name).mean() for name in _PROPERTIES],
            feature.hog(image, 9, (cell, cell), (3, 3), "L2-Hys"),
            np.bincount(patterns.ravel(), minlength=59) / image.size,
        )
        rows.append(np.concatenate(parts))
    return np.stack(rows)
