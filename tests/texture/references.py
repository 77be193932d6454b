"""Each family for one image, in float64: by scikit-image, or by the formula written out."""

import math
from fractions import Fraction

import numpy as np
from scipy import ndimage
from skimage import feature

ANGLES = np.radians([0, 45, 90, 135])


def glcm_matrices(image, levels=32):
    grey = (image.astype(int) * levels // 256).astype(np.uint8)
    return feature.graycomatrix(grey, [1], ANGLES, levels, symmetric=True, normed=True)


def glcm(image, levels=32):
    matrices = glcm_matrices(image, levels)
    by_angle = [_glcm_formulas(matrices[:, :, 0, angle]) for angle in range(4)]
    values = {name: np.mean([one[name] for one in by_angle]) for name in by_angle[0]}
    shared = [
        "contrast",
        "dissimilarity",
        "homogeneity",
        "energy",
        "entropy",
        "variance",
        "correlation",
    ]
    return values | {name: feature.graycoprops(matrices, name).mean() for name in shared}


def _glcm_formulas(p):
    levels = len(p)
    i, j = np.indices(p.shape)
    px, py = p.sum(axis=1), p.sum(axis=0)
    mean_x, mean_y = (i * p).sum(), (j * p).sum()
    sums, gaps = (np.bincount(key.ravel(), p.ravel()) for key in (i + j, abs(i - j)))
    sum_average, gap_average = sums @ np.arange(len(sums)), gaps @ np.arange(levels)

    def entropy(shares, of=None):
        of = shares if of is None else of
        return -np.sum(shares[of > 0] * np.log(of[of > 0]))

    hxy, hxy1, hxy2 = entropy(p), entropy(p, np.outer(px, py)), entropy(np.outer(px, py))
    seen = px > 0
    flat = seen.sum() == 1
    used = p[seen][:, seen]
    q = (used / px[seen, None]) @ (used / py[seen]).T
    return {
        "inverse_difference": np.sum(p / (1 + abs(i - j))),
        "inverse_difference_normalised": np.sum(p / (1 + abs(i - j) / levels)),
        "inverse_difference_moment_normalised": np.sum(p / (1 + (i - j) ** 2 / levels**2)),
        "maximum_probability": p.max(),
        "autocorrelation": np.sum(i * j * p),
        "cluster_shade": np.sum((i + j - mean_x - mean_y) ** 3 * p),
        "cluster_prominence": np.sum((i + j - mean_x - mean_y) ** 4 * p),
        "sum_average": sum_average,
        "sum_variance": sums @ (np.arange(len(sums)) - sum_average) ** 2,
        "sum_entropy": entropy(sums),
        "difference_variance": gaps @ (np.arange(levels) - gap_average) ** 2,
        "difference_entropy": entropy(gaps),
        "information_correlation_1": 0 if flat else (hxy - hxy1) / max(entropy(px), entropy(py)),
        "information_correlation_2": math.sqrt(max(1 - math.exp(-2 * (hxy2 - hxy)), 0)),
        "maximal_correlation": 1 if flat else math.sqrt(np.sort(abs(np.linalg.eigvals(q)))[-2]),
    }


def hog(image):
    cell = (image.shape[0] // 3, image.shape[1] // 3)
    return feature.hog(image, 9, cell, (3, 3), "L2-Hys", feature_vector=False)[0, 0].ravel()


def lbp_by_scikit_image(image):
    return feature.local_binary_pattern(image, 8, 1, "nri_uniform").astype(int)


def lbp_by_fractions(image):
    """Each pixel's bin, with bilinear interpolation that does not round."""
    padded = np.pad(image, 2).astype(object)
    height, width = image.shape
    bits = []
    for angle in np.arange(8) * np.pi / 4:
        y, x = (Fraction(f"{step:.5f}") for step in (-np.sin(angle), np.cos(angle)))
        sample = sum(
            (1 - abs(y - row))
            * (1 - abs(x - column))
            * padded[2 + row :, 2 + column :][:height, :width]
            for row in {math.floor(y), math.ceil(y)}
            for column in {math.floor(x), math.ceil(x)}
        )
        bits.append(sample >= image.astype(object))
    bits = np.array(bits, bool)
    starts, ones = bits & ~np.roll(bits, 1, axis=0), bits.sum(axis=0)
    arcs = 1 + (ones - 1) * 8 + -starts.argmax(axis=0) % 8
    return np.select([ones == 0, ones == 8, starts.sum(axis=0) == 1], [0, 57, arcs], 58)


def shares(labels):
    return np.bincount(labels.ravel(), minlength=59) / labels.size


def tamura(image):
    height, width = image.shape
    sizes, directions = _best_sizes(image), _directions(image)

    def measures(pixels):
        greys = np.array([image[pixel] for pixel in pixels], float)
        sigma = greys.std()
        kurtosis = np.mean((greys - greys.mean()) ** 4) / sigma**4 if sigma else 1
        edges = [pixel for pixel in pixels if pixel in directions]
        cosines = []
        for y, x in edges:
            along = directions[y, x] * math.pi / 16 + math.pi / 2
            other = y + round(4 * math.sin(along)), x + round(4 * math.cos(along))
            if other in directions:
                cosines.append(math.cos((directions[y, x] - directions[other]) * 2 * math.pi / 16))
        return [
            np.mean([sizes[pixel] for pixel in pixels]),
            sigma / kurtosis**0.25,
            _directionality([directions[pixel] for pixel in edges]),
            np.mean(cosines) if cosines else 0,
        ]

    pixels = list(np.ndindex(height, width))
    whole = measures(pixels)
    regions = [
        measures([(y, x) for y, x in pixels if (3 * y // height, 3 * x // width) == region])
        for region in np.ndindex(3, 3)
    ]
    return [*whole, 1 - 0.01 * np.std(regions, axis=0).sum(), whole[0] + whole[1]]


def _best_sizes(image):
    padded = np.pad(image, 32, mode="edge").astype(float)
    y, x = np.indices(image.shape) + 32
    best, largest = np.zeros(image.shape), np.zeros(image.shape)
    for size in (2, 4, 8, 16, 32):
        means = np.lib.stride_tricks.sliding_window_view(padded, (size, size)).mean(axis=(2, 3))
        top, left = y - size // 2, x - size // 2
        across, down = means[top, x] - means[top, x - size], means[y, left] - means[y - size, left]
        difference = np.maximum(abs(across), abs(down))
        best[difference >= largest] = size
        largest = np.maximum(largest, difference)
    return best


def _directions(image):
    directions = {}
    for y, x in np.ndindex(image.shape[0] - 2, image.shape[1] - 2):
        patch = image[y : y + 3, x : x + 3].astype(int)
        down, right = sum(patch[2] - patch[0]), sum(patch[:, 2] - patch[:, 0])
        if (abs(down) + abs(right)) / 2 >= 12:
            directions[y + 1, x + 1] = round(math.atan2(down, right) * 16 / math.pi) % 16
    return directions


def _directionality(directions):
    if not directions:
        return 0
    counts = np.bincount(directions, minlength=16)
    counts = list(np.roll(counts, -counts.argmax()))
    seconds = [
        k
        for k in range(1, 16)
        if counts[k] / counts[0] > 0.2
        and min(counts[: k + 1]) / counts[k] < 0.5
        and min(counts[k:]) / counts[k] < 0.5
    ]
    peak_of = [0] * 16
    if seconds:
        second = max(seconds, key=counts.__getitem__)
        valleys = (min(side, key=counts.__getitem__) for side in (range(second), range(second, 16)))
        for k in range(*(valley + 1 for valley in valleys)):
            peak_of[k] = second
    spread = 0
    for k, peak in enumerate(peak_of):
        angle = min(abs(k - peak), 16 - abs(k - peak)) * math.pi / 16
        spread += angle**2 * counts[k] / len(directions)
    return 1 - (2 / math.pi) ** 2 * len(set(peak_of)) * spread


def pictures(height, width):
    """Flat, nearly flat, extreme, smooth and noisy images."""
    rng = np.random.default_rng(0)
    y, x = np.indices((height, width))
    noise = rng.integers(0, 256, (height, width))
    smooth = ndimage.gaussian_filter(rng.normal(size=(height, width)), 2)
    images = [
        *(np.full((height, width), grey) for grey in (0, 77, 255)),
        255 * ((y == 1) & (x == 1)),
        255 * ((y + x) % 2),
        255 * ((y // 2 + x // 2) % 2),
        200 * (x // 3 % 2),
        100 * (x // 5 % 2) + 80 * (y // 7 % 2),
        (3 * x + 5 * y) % 256,
        255 * (smooth - smooth.min()) / np.ptp(smooth),
        noise * (smooth > 0),
        noise,
        noise % 3 + 100,
    ]
    return np.array(images, np.uint8)
