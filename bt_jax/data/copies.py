"""Which pictures are copies of one another, and which merely look alike."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from bt_jax.core.progress import progress
from bt_jax.core.views import Thumbnails
from bt_jax.data import overlay, signatures
from bt_jax.data.signatures import Signatures

# Similarities of signatures. docs/leakage.md has the measurements behind them.
SAME = 0.99
LOOK_ALIKE = 0.7
FAINT_LOOK_ALIKE = 0.55
# Below SAME the pixels decide: (least similarity, blur in pixels, least correlation).
# The second test is for copies that were once hardly larger than a thumbnail.
COPY_TESTS = ((0.75, 0.0, 0.98), (0.9, 1.0, 0.99))

_TILE = 1024
_PAIRS_WORTH_COMPILING = 2**24
_MATCHES_PER_TILE = 8  # For each picture. It bounds the work on data where all look alike.


@dataclass(frozen=True)
class Pairs:
    first: Int[np.ndarray, " pair"]
    second: Int[np.ndarray, " pair"]
    similarity: Float[np.ndarray, " pair"]
    is_copy: Bool[np.ndarray, " pair"]

    def __getitem__(self, which: np.ndarray) -> "Pairs":
        return Pairs(**{name: column[which] for name, column in vars(self).items()})

    def strongest_for_each(self, key: np.ndarray) -> "Pairs":
        """Of the pairs that share a key, the most similar."""
        order = np.argsort(-self.similarity, kind="stable")
        return self[order[np.unique(key[order], return_index=True)[1]]]

    @staticmethod
    def join(parts: list["Pairs"]) -> "Pairs":
        rows = np.empty(0, np.int32)
        none = Pairs(rows, rows, np.empty(0, np.float32), np.empty(0, bool))
        columns = zip(*(vars(part).values() for part in [none, *parts]), strict=True)
        return Pairs(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Relatives:
    """What each new picture has among the kept ones."""

    has_copy: Bool[np.ndarray, " new"]
    has_look_alike: Bool[np.ndarray, " new"]  # False where there is a copy.
    original: Int[np.ndarray, " new"]  # The kept picture that it copies most closely, or -1.
    turn: Int[np.ndarray, " new"]  # What `signatures.turn` needs to lay that original over it.


def find_pairs(thumbnails: Thumbnails, blank: Bool[np.ndarray, " image"]) -> Pairs:
    """Enough pairs to connect all copies, and each picture with its closest look-alikes."""
    signed = signatures.sign(thumbnails)
    signed[blank] = 0
    picture = np.arange(len(signed))
    found = []
    for rows, columns, tile in _tiles(signed, signed):
        while len(rows):
            pairs, crowded = _take_strongest(tile, rows, columns, FAINT_LOOK_ALIKE)
            pairs = _mark_copies(pairs, thumbnails, signed, thumbnails, signed)
            found.append(pairs)
            # A crowd of copies must not hide further matches, so such rows get another look.
            copies = pairs[pairs.is_copy]
            picture = connect(len(picture), picture[copies.first], picture[copies.second])[picture]
            again = crowded & np.isin(rows, copies.first)
            rows, tile = rows[again], tile[again]
            tile[picture[rows, None] == picture[columns]] = 0
    return Pairs.join(found)


def find_reframed(thumbnails: Thumbnails, rows: Int[np.ndarray, " chosen"]) -> Pairs:
    """Pairs of `rows` that look alike once cropped to the head, as cropped or padded copies do."""
    signed = signatures.sign(overlay.cropped_to_head(thumbnails[rows]))
    pairs = Pairs.join(
        [
            _take_strongest(tile, rows[down], rows[across], LOOK_ALIKE)[0]
            for down, across, tile in _tiles(signed, signed)
        ]
    )
    # Cropping lines up any two skulls, so it proves no copy.
    pairs.is_copy[:] = False
    return pairs


def find_relatives(new: Thumbnails, kept: Thumbnails) -> Relatives:
    """Finds the new pictures that copy a kept one, or look like a slice next to one."""
    new_signed, kept_signed = signatures.sign(new), signatures.sign(kept)
    found = []
    for rows, columns, tile in _tiles(new_signed, kept_signed):
        pairs, _ = _take_strongest(tile, rows, columns, LOOK_ALIKE)
        found.append(_mark_copies(pairs, new, new_signed, kept, kept_signed))
    pairs = Pairs.join(found)
    copies = pairs[pairs.is_copy]
    closest = copies.strongest_for_each(copies.first)
    original, turn = np.full(len(new), -1), np.zeros(len(new), np.int64)
    original[closest.first] = closest.second
    turn[closest.first] = signatures.best_turns(
        new_signed[closest.first], kept_signed[closest.second]
    )
    has_copy = original >= 0
    has_look_alike = np.isin(np.arange(len(new)), pairs.first) & ~has_copy
    unmatched = np.flatnonzero(~has_copy & ~has_look_alike)
    heads = (signatures.sign(overlay.cropped_to_head(images)) for images in (new[unmatched], kept))
    for rows, _, tile in _tiles(*heads):
        has_look_alike[unmatched[rows]] |= tile.max(axis=1) >= LOOK_ALIKE
    return Relatives(has_copy=has_copy, has_look_alike=has_look_alike, original=original, turn=turn)


def connect(n_rows: int, first: np.ndarray, second: np.ndarray) -> Int[np.ndarray, " row"]:
    """Numbers from 0, equal for rows that a chain of pairs connects."""
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(n_rows, n_rows))
    return sparse.csgraph.connected_components(links, directed=False)[1].astype(np.int64)


def _tiles(
    first: Signatures, second: Signatures
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Row numbers, column numbers and similarities. Within one set, each pair comes once."""
    corners = [
        (top, left)
        for top in range(0, len(first), _TILE)
        for left in range(0, top + 1 if first is second else len(second), _TILE)
    ]
    is_long = len(first) * len(second) >= _PAIRS_WORTH_COMPILING
    similarity = _compiled_similarity() if is_long else signatures.similarity
    for top, left in progress(corners, "Matching pictures", unit="tile"):
        tile = similarity(first[top : top + _TILE], second[left : left + _TILE])
        if first is second and top == left:
            tile = np.tril(tile, -1)
        rows, columns = (np.arange(length, dtype=np.int32) for length in tile.shape)
        yield top + rows, left + columns, tile


@functools.cache
def _compiled_similarity() -> Callable[[Signatures, Signatures], np.ndarray]:
    """For one tile. XLA fuses what follows the products, and is three times as fast as NumPy."""
    import jax

    from bt_jax.core.devices import claim_devices

    claim_devices()
    compiled = jax.jit(jax.default_matmul_precision("highest")(signatures.similarity))

    def padded(signed: Signatures) -> Signatures:
        return signed if len(signed) == _TILE else np.resize(signed, (_TILE, *signed.shape[1:]))

    return lambda a, b: np.asarray(compiled(padded(a), padded(b)))[: len(a), : len(b)].copy()


def _take_strongest(
    tile: np.ndarray, rows: np.ndarray, columns: np.ndarray, floor: float
) -> tuple[Pairs, Bool[np.ndarray, " row"]]:
    """Removes each row's best matches from the tile. Also says which rows have more."""
    taken = tile >= floor
    crowded = np.count_nonzero(taken, axis=1) > _MATCHES_PER_TILE
    if crowded.any():
        best = np.argpartition(-tile[crowded], _MATCHES_PER_TILE)[:, :_MATCHES_PER_TILE]
        taken[crowded] = False
        taken[np.flatnonzero(crowded)[:, None], best] = True
    down, across = np.divmod(np.flatnonzero(taken), len(columns))
    similarity = tile[down, across]
    tile[down, across] = 0
    return Pairs(rows[down], columns[across], similarity, similarity >= SAME), crowded


def _mark_copies(
    pairs: Pairs,
    first: Thumbnails,
    first_signed: Signatures,
    second: Thumbnails,
    second_signed: Signatures,
) -> Pairs:
    """Settles the possible copies by their pixels."""
    for least_similarity, sigma, least_correlation in COPY_TESTS:
        doubtful = np.flatnonzero((pairs.similarity >= least_similarity) & ~pairs.is_copy)
        for start in range(0, len(doubtful), signatures.BATCH):
            which = doubtful[start : start + signatures.BATCH]
            batch = pairs[which]
            turns = signatures.best_turns(first_signed[batch.first], second_signed[batch.second])
            laid_over = np.stack(list(map(signatures.turn, second[batch.second], turns)))
            correlation = overlay.correlation_in_any_tone(first[batch.first], laid_over, sigma)
            pairs.is_copy[which] = correlation >= least_correlation
    return pairs
