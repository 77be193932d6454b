import numpy as np
import pytest

from bt_jax.core.errors import UserError
from bt_jax.core.tables import write_csv
from bt_jax.selection import read_features


@pytest.mark.parametrize(
    "text",
    [
        "a,b,label,patient\n1.5,-2,no,x\n3,4e-1,yes,x\n5,6,no,\n",
        "Subject ID,a,b,label\n7,1.5,-2,no\n7,3,.4,yes\n8,5,6,no\n",
        "Results\r\n\r\na;b;Label;Patient\r\n1,5;-2;no;x\r\n3;0,4;yes;x\r\n5;6;no;\r\n",
        ",id,a,b,label,group,split\n0,1,1.5,-2,no,7,train\n1,2,3,.4,yes,7,test\n"
        "2,3,5,6,no,8,test\n3,4,0,0,no,9,dropped\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8-sig")
    table = read_features(tmp_path / "t.csv")
    assert table.features.tolist() == [[1.5, -2], [3, 0.4], [5, 6]]
    assert table.labels.tolist() == ["no", "yes", "no"]
    assert table.groups.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,label\n1,no\n,yes\n", "line 3: a is ''"),
        ("a,label\n1,no\nnan,yes\n", "line 3: a is 'nan'"),
        ("a;label\n1,234;no\n987;yes\n", "line 2: a is '1,234'"),
        ("a,label\n1,no\n2,\n", "line 3: no label"),
        ("a,label\n1,no\n2,No\n", "spelt 'no'"),
        ("a,class\n1,no\n", "no column named 'label'"),
        ("path,label\nx,no\n", "no feature columns"),
        ("a,label,group,patient\n1,no,1,2\n", "Keep one"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_features(tmp_path / "t.csv")


def test_a_runs_features_without_the_dropped_rows(tmp_path):
    folder = tmp_path / "run" / "features"
    rows = [["a", "=x", 4, "train"], ["b", "y", 4, "dropped"], ["c", "y", 5, "test"]]
    write_csv(folder / "rows.csv", ["path", "label", "group", "split"], rows)
    np.save(folder / "features.npy", np.eye(3, dtype=np.float32))
    for path in (folder, folder.parent):
        table = read_features(path)
        assert (table.name, table.labels.tolist()) == ("run", ["=x", "y"])
        assert table.features.tolist() == [[1, 0, 0], [0, 0, 1]]
        assert table.groups.tolist() == [0, 1]
    np.save(folder / "features.npy", np.eye(2))
    with pytest.raises(UserError, match="lists 3 rows"):
        read_features(folder)
