import itertools
import struct
import zlib

import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from bt_jax.core.errors import UserError
from bt_jax.core.types import Row
from bt_jax.data.readers import from_array, read_mask, read_slices
from bt_jax.data.sources import find_rows
from tests.data.scan_files import head, write_dicom, write_nifti, write_png

HEAD = head()
DEEP = HEAD.astype(np.uint16) * 13 + 40  # Twelve bits of sixteen, as scanners use.


def read(path):
    found = find_rows([path])
    if found.problems:
        raise UserError(found.problems[0])
    return np.stack([image.pixels for image in read_slices(found.rows)])


def png_bytes(width, height, colour_type, rows):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, 16, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [b"IHDR" + header, b"IDAT" + data, b"IEND"]))


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *itertools.product(["PNG", "TIFF", "BMP"], ["L", "RGB", "RGBA", "P"]),
        *[("PNG", "LA"), ("TIFF", "CMYK"), ("TIFF", "F"), ("TIFF", "I"), ("WEBP", "RGB")],
    ],
)
def test_lossless_forms_give_the_same_pixels_under_any_name(tmp_path, kind, mode):
    Image.fromarray(HEAD).convert(mode).save(tmp_path / "a.JPG", kind, lossless=True)
    np.testing.assert_array_equal(read(tmp_path / "a.JPG"), [HEAD])


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_is_close_to_its_source_and_equal_to_its_array(tmp_path, mode):
    Image.fromarray(HEAD).convert(mode).save(tmp_path / "a.jpg", quality=100)
    (pixels,) = read(tmp_path / "a.jpg")
    np.testing.assert_allclose(pixels, HEAD, atol=3)
    array = np.asarray(Image.open(tmp_path / "a.jpg").convert("RGB"))
    np.testing.assert_array_equal(pixels, from_array(array).pixels)


@pytest.mark.parametrize(("colour_type", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_16_bit_png_keeps_its_low_bits(tmp_path, colour_type, channels):
    pixels = np.repeat(DEEP[..., None], channels, 2)
    if channels % 2 == 0:
        pixels[..., -1] = 65535
    (tmp_path / "a.png").write_bytes(png_bytes(64, 72, colour_type, pixels))
    np.testing.assert_array_equal(read(tmp_path / "a.png"), [HEAD])


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("photometric", ["minisblack", "rgb"])
def test_16_bit_tiff_keeps_its_low_bits(tmp_path, compression, order, photometric):
    pixels = np.dstack([DEEP] * 3) if photometric == "rgb" else DEEP
    options = {"compression": compression, "byteorder": order, "photometric": photometric}
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), [HEAD])


@pytest.mark.parametrize("pixels", [255 - HEAD, 4095 - DEEP])
def test_tiff_whose_zero_is_white(tmp_path, pixels):
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="miniswhite")
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), [HEAD])


def test_a_tiff_stack_gives_every_page(tmp_path):
    stack = np.stack([head(seed) for seed in range(5)])
    tifffile.imwrite(tmp_path / "a.tif", stack)
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), stack)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_undone(tmp_path, kind):
    exif = Image.Exif()
    exif[274] = 6  # To be shown a quarter turn clockwise.
    Image.fromarray(np.rot90(HEAD)).save(tmp_path / "a", kind, exif=exif, lossless=True)
    np.testing.assert_array_equal(read(tmp_path / "a"), [HEAD])


def test_arrays_of_any_type_scale_and_background():
    hot = DEEP.copy()
    hot[20, 22] = 65535
    arrays = [HEAD / 255, HEAD.astype(np.int16) * 100 - 9000, DEEP[..., None], hot]
    arrays += [np.dstack([DEEP] * 3) * 1e-6, np.where(HEAD == 0, np.nan, HEAD)]
    arrays[-1][0, 0] = 0
    arrays += [np.dstack([np.where(HEAD, HEAD, 255)] * 3 + [np.uint8(255) * (HEAD > 0)])]
    for array in arrays:
        np.testing.assert_array_equal(from_array(array).pixels, HEAD)
    np.testing.assert_array_equal(from_array(HEAD // 3).pixels, from_array(HEAD // 3 * 0.37).pixels)
    with pytest.raises(UserError, match=r"\(3, 72, 64\)"):
        from_array(np.stack([HEAD] * 3))


@pytest.mark.parametrize("side", [64, 100, 256])
def test_noise_is_blank_and_a_noisy_head_is_not(side):
    noise = np.hypot(*np.random.default_rng(0).normal(0, 10, (2, side, side)))
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    speck = np.zeros_like(noise)
    speck[5:7, 5:7] = 900
    for blank in noise, noise * (x**2 + y**2 < 1), noise > 12, speck, np.full_like(noise, 7):
        assert from_array(blank).blank
    assert not from_array(ndimage.zoom(HEAD, (side / 72, side / 64), order=1) + noise).blank


@pytest.mark.parametrize(
    ("pixels", "elements"),
    [
        (DEEP, {"RescaleSlope": 0.37, "RescaleIntercept": -1024}),
        (4095 - DEEP, {"RescaleSlope": -2, "RescaleIntercept": 0}),
        (4095 - DEEP, {"PhotometricInterpretation": "MONOCHROME1"}),
        (DEEP[::-1, ::-1], {"ImageOrientationPatient": [-1, 0, 0, 0, -1, 0]}),
        (DEEP.T, {"ImageOrientationPatient": [0, 1, 0, 1, 0, 0]}),
        (DEEP, {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}),
        (DEEP[::-1], {"ImageOrientationPatient": [1, 0, 0, 0, 0.2, 0.98]}),
        (DEEP, {"ImageOrientationPatient": None, "ImagePositionPatient": None}),
        (np.where(np.arange(64) < 3, -2000, DEEP.astype(int)), {"PixelPaddingValue": -2000}),
    ],
)
def test_dicom_is_shown_as_a_radiologist_sees_it(tmp_path, pixels, elements):
    np.testing.assert_array_equal(read(write_dicom(tmp_path / "IM1", pixels, **elements)), [HEAD])


@pytest.mark.parametrize(
    "syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"]
)
@pytest.mark.filterwarnings("ignore:End of file")
def test_compressed_dicom_whole_and_cut_short(tmp_path, syntax):
    import gdcm

    reader, change = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax()
    reader.SetFileName(str(write_dicom(tmp_path / "plain", DEEP)))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer, path = gdcm.ImageWriter(), tmp_path / "packed"
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    np.testing.assert_array_equal(read(path), [HEAD])
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(UserError, match=r"packed.*corrupt"):
        read(path)


def test_frames_come_in_spatial_order(tmp_path):
    groups = []
    for z in 10, -5, 3:
        group, position = pydicom.Dataset(), pydicom.Dataset()
        position.ImagePositionPatient = [0, 0, z]
        group.PlanePositionSequence = [position]
        groups.append(group)
    frames = [head(2), head(0), head(1)]
    path = write_dicom(tmp_path / "a.dcm", frames, PerFrameFunctionalGroupsSequence=groups)
    np.testing.assert_array_equal(read(path), [head(0), head(1), head(2)])


def test_nifti_in_all_48_orientations(tmp_path):
    slices = [head(seed) for seed in range(3)]
    for pairs in itertools.permutations(["LR", "AP", "SI"]):
        for axes in itertools.product(*pairs):
            path = write_nifti(tmp_path / f"{''.join(axes)}.nii.gz", slices, axes)
            np.testing.assert_array_equal(read(path), slices)


def test_the_right_and_front_of_a_volume_are_at_the_top_left(tmp_path):
    volume = np.zeros((9, 10, 2), np.float32)
    volume[-1, -1, 1] = 1  # NIfTI's axes run to the right, the front and the top.
    nibabel.Nifti2Image(volume, np.eye(4)).to_filename(tmp_path / "a.nii")
    assert np.argwhere(read_mask(Row(str(tmp_path / "a.nii"), 1))).tolist() == [[0, 0]]


def test_masks_as_label_maps_and_as_jpegs(tmp_path):
    lesion = HEAD == 255
    Image.fromarray(lesion * np.arange(64, dtype=np.uint8).clip(22, 25) % 21).save(
        tmp_path / "a.png"
    )
    Image.fromarray(lesion * np.uint8(255)).save(tmp_path / "a.jpg")
    for name in "a.png", "a.jpg":
        np.testing.assert_array_equal(read_mask(Row(str(tmp_path / name))), lesion)


@pytest.mark.filterwarnings("ignore:Image size")
def test_bad_files_are_named_with_their_cause(tmp_path):
    for path in write_png(tmp_path / "cut.png"), write_nifti(tmp_path / "cut.nii.gz", [HEAD] * 3):
        path.write_bytes(path.read_bytes()[:-100])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "page.jpg").write_text("<html>")
    (tmp_path / "big.png").write_bytes(png_bytes(10_000, 10_000, 0, []))
    (tmp_path / "bigger.png").write_bytes(png_bytes(90_000, 90_000, 0, []))
    write_dicom(tmp_path / "big.dcm", HEAD, Rows=60_000, Columns=60_000)
    header = nibabel.Nifti1Header()
    for name, shape in ("big.nii", (2000, 2000, 2000)), ("time.nii", (8, 8, 8, 5)):
        header.set_data_shape(shape)
        (tmp_path / name).write_bytes(header.binaryblock + bytes(4))
    causes = {"cut": "truncated", "empty": "empty", "page": "not a JPEG", "time": "5 volumes"}
    for path in [*tmp_path.iterdir(), tmp_path / "missing.png"]:
        cause = (causes | {"missing": "No such"}).get(path.name.split(".")[0], "over the limit")
        with pytest.raises(UserError, match=f"{path.name}: .*{cause}"):
            read(path)


def test_real_scanner_files(real_data):
    series = find_rows([real_data / "scanner" / "dicom_series"])
    assert [row.path for row in series.rows] == sorted(row.path for row in series.rows)
    assert not any(image.blank for image in read_slices(series.rows))
    path = real_data / "scanner" / "MR_Gd.nii.gz"
    slices = list(read_slices(find_rows([path]).rows))
    middle = nibabel.load(path).get_fdata()[::-1, ::-1, 70].T
    np.testing.assert_allclose(slices[70].pixels, middle / middle.max() * 255, atol=0.51)
    assert slices[-1].blank
    assert not any(image.blank for image in slices[10:130])
