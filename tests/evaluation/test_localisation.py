import numpy as np

from bt_jax.evaluation.localisation import deletion_curve, pointing_game

MASKS = np.zeros((3, 32, 32), bool)
MASKS[:, :3, :3] = True


def test_a_hit_a_miss_and_an_empty_map():
    maps = np.zeros(MASKS.shape)
    maps[0, 1, 2] = maps[1, 9, 9] = 1
    assert pointing_game(maps, MASKS).tolist() == [True, False, False]


def test_deleting_what_the_model_reads_lowers_its_confidence():
    def confidence(images):
        return images[:, 2, 2] / 255

    images = np.uint8(255 * MASKS)
    right = deletion_curve(confidence, images, 1.0 * MASKS, (0, 0.02))
    assert right[0] == 1 and right[1] < 0.5
    assert deletion_curve(confidence, images, 1.0 * ~MASKS, (0, 0.02)).tolist() == [1, 1]
