import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bt_jax.core.atomic import atomic
from bt_jax.core.store import Store, stage_key
from bt_jax.core.tables import escape, unescape
from bt_jax.core.views import View


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "a") as draft:
        draft.write_text("ne")
        raise OSError("full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a", "old")]


def test_a_stage_is_computed_once_for_each_key(tmp_path):
    calls = []

    def fetch(rows):
        key = stage_key({"size": 3}, rows)
        return Store(tmp_path).arrays("s", key, lambda: calls.append(1) or {"rows": rows})["rows"]

    assert [fetch(np.array([n, 1])).tolist() for n in (0, 0, 2)] == [[0, 1], [0, 1], [2, 1]]
    assert len(calls) == 2
    for purged in tmp_path.rglob("*.npy"):
        purged.unlink()
    assert fetch(np.array([0, 1])).tolist() == [0, 1]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "  =1"])
def test_formulas_become_text(text):
    assert escape(text) == f"'{text}"


@given(st.text("'=+-@ \t1a"))
def test_escaping_loses_nothing(text):
    assert unescape(escape(text)) == text


def test_a_map_comes_back_where_the_mask_was():
    mask = np.zeros((300, 120), bool)
    mask[200:260, 20:50] = True
    back = View(64).restore(View(64).apply_to_mask(mask), mask.shape) > 0.5
    assert (back & mask).sum() / (back | mask).sum() > 0.85
