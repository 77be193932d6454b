import re

import pytest

from bt_jax.core.errors import UserError
from bt_jax.data.class_map import match_classes

KNOWN = ["glioma", "notumor", "IDH+", "IDH-"]


def test_spellings_and_pairs_lead_to_the_models_names():
    found = ["No_Tumor", "no tumor", "idh-", "Ｇlioma."]
    assert match_classes(found, KNOWN, []) == (["notumor", "notumor", "IDH-", "glioma"], KNOWN)
    pairs = [("Yes", "idh+"), ("no", "no_tumor")]
    assert match_classes(["no", "yes"], KNOWN, pairs) == (["notumor", "IDH+"], KNOWN)


def test_several_of_the_models_classes_share_a_name():
    found, known = match_classes(["b", "x"], "abcd", [("x", "D+a"), ("x", "c")])
    assert (found, known) == (["b", "a+c+d"], ["a+c+d", "b", "a+c+d", "a+c+d"])


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("yes", "glioma+IDH-")], "--class_map=yes=glioma+IDH-,no=CLASS"),
        ([("yes", "tumour")], "model's classes are glioma"),
        ([("glioma", "yes")], "data's classes are no, yes"),
        ([("no", "notumor"), ("yes", "glioma+notumor")], "'notumor' two meanings"),
    ],
)
def test_mistakes_are_named(pairs, message):
    with pytest.raises(UserError, match=re.escape(message)):
        match_classes(["no", "yes"], KNOWN, pairs)
