import pytest

from bt_jax.core.errors import UserError
from bt_jax.core.spreadsheets import read_table
from bt_jax.core.tables import write_csv


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_european_export_with_a_title(tmp_path, encoding):
    text = "Features, label;;\r\n\r\n;Label ;size\r\n007;é;1,5\r\n;;\r\n7;NA;2,5\r\n"
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    table = read_table(tmp_path / "t.csv", ["label"])
    assert (table.columns, table.lines) == (["", "Label", "size"], [4, 6])
    assert table.rows == [["007", "é", "1,5"], ["7", "NA", "2,5"]]
    assert (table.column("label"), table.column("other")) == (["é", "NA"], ["", ""])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(("word", "n_plain"), [("IDH±", 300), ("µ°±", 0), ("ÄÖÜ", 0), ("Ã", 0)])
def test_text_that_looks_odd_is_read_as_written(tmp_path, word, n_plain, encoding):
    plain, odd = "a.png,b\n" * n_plain, f"{word}/{word}_1.png,{word}\n" * (1 if n_plain else 5)
    (tmp_path / "t.csv").write_text(f"path,label\n{plain}{odd}{plain}", encoding)
    assert read_table(tmp_path / "t.csv", ["label"]).column("label")[n_plain] == word


def test_our_own_output_reads_back(tmp_path):
    cells = ["=1+1", "'=2", "-x", "two\nlines", "脑膜瘤", "глиома", "µ°±"]
    write_csv(tmp_path / "t.csv", ["name", "n"], [[cell, 1] for cell in cells])
    assert read_table(tmp_path / "t.csv", ["name"]).column("name") == cells


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n", "no rows"),
        (b"PK\3\4\0\0", "not a CSV file"),
        (b"a,b\n1,2\n1,2,3\n", "line 3: 3 cells"),
        (b"a,b\n1,2\na,b,c\n1,2,3\n", "line 3: 3 cells"),  # Two files, joined.
        (b'a,b\n1,"2\n3,4\n', "line 2: not valid CSV"),
        (b"a,A\n1,2\n", "2 columns named 'a'"),
        (b"x;y\n1;2\n", "no column named 'a'.*line 1: x, y"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(UserError, match=rf"t\.csv.*{message}"):
        read_table(tmp_path / "t.csv", ["a"]).column("a")
