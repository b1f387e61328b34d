import pytest

from jaxrs._cli.tables import read_array, read_points


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", "   "])
@pytest.mark.parametrize(
    "layout",
    [
        "{}|{}\n{}|{}\n{}|{}",
        "\ufeff{}|{}\r\n{}|{}\r\n{}|{}\r\n",
        '"{}"|"{}"\n"{}"|"{}"\n"{}"|"{}"\n',
        "#{}|{}\n{}|{} # checked\n{}|{}\n",
        "# a design; by hand, twice\n\n{}|{}|\n{}|{}|\n||\n{}|{}|\n\n",
    ],
)
def test_ordinary_forms_read_alike(saved, separator, layout):
    layout = layout.replace("|", separator)
    points = read_points(saved(layout.format("a", "b", 0.5, "1e3", -2, 1200.5)), [])
    assert {k: x.values.tolist() for k, x in points.items()} == {"a": [0.5, -2], "b": [1e3, 1200.5]}
    assert read_array(saved(layout.format(*range(6)))).tolist()[-2:] == [[2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n#DIV/0!,3\n", "line 3 of .* has '#DIV/0!' in column 1"),
        ("a,b,c\n1,,2\n", "line 2 of .* an empty cell in column 2"),
        ("a,b\n1,2\n\n3\n", "line 4 of .* an empty cell in column 2"),
        ("a;b\n0,5;2\n", "'0,5' in column 1"),
        ("a\n0,5\n", "'0,5' in column 1"),
        ("a,b\n1,2,3\n", "a column named ''"),
        (",a\n0,1.5\n", "index=False"),
        ("1,2\n3,4\n", "first line must hold the names"),
        ("a,a\n1,2\n", "a is given twice"),
        ('a,b\n"1,2\n3,4\n', "quotation mark"),
        ("\n# nothing\n", "is empty"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_nothing_is_misread_in_silence(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_points(saved(text), [])


def test_the_heading_that_pandas_writes_is_no_value(saved):
    with pytest.raises(ValueError, match="header=False"):
        read_array(saved("0\n0.5\n1.5\n"))
    assert read_array(saved("0.0\n0.5\n1.5\n")).tolist() == [0, 0.5, 1.5]
    assert read_array(saved("0,1\n2,3\n")).tolist() == [[0, 1], [2, 3]]


def test_an_array_loses_no_row_to_a_spreadsheet_error(saved):
    with pytest.raises(ValueError, match="#N/A"):
        read_array(saved("1.5\n#N/A\n4\n"))
