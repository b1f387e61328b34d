import re

import pandas as pd
import pytest

from jaxrs._cli.tables import read_array, read_points

NAMES = ["a", "b", "c"]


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
    points = read_points(saved(layout.format("a", "b", 0.5, "1e3", -2, 1200.5)), NAMES, [])
    assert {k: x.values.tolist() for k, x in points.items()} == {"a": [0.5, -2], "b": [1e3, 1200.5]}
    assert read_array(saved(layout.format(*range(6))), rank=2).tolist()[-2:] == [[2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n#DIV/0!,3\n", "line 3 of .* has '#DIV/0!' in column 1"),
        ("a,b,c\n1,,2\n", "line 2 of .* an empty cell in column 2"),
        ("a,b\n1,2\n\n3\n", "line 4 of .* an empty cell in column 2"),
        ("a;b\n0,5;2.5\n", "'0,5' in column 1"),
        ("a;b\n1,200;2\n", "decimals or thousands"),
        ('a\n0.5\n""\n2.0\n', "line 3 of .* an empty cell"),
        ("a,bb\n1,2\n", "a column named 'bb'"),
        ("a,b\n1,2,3\n", "a column named ''"),
        ("1,2\n3,4\n", "first line must hold the names"),
        ("a,a\n1,2\n", "a is given twice"),
        ('a,b\n"1,2\n3,4\n', "quotation mark"),
        ("\n# nothing\n", "is empty"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_nothing_is_misread_in_silence(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_points(saved(text), NAMES, [])


def test_the_heading_that_pandas_writes_is_no_value(saved):
    with pytest.raises(ValueError, match="header=False"):
        read_array(saved("0\n0.5\n1.5\n"))
    assert read_array(saved("0.0\n0.5\n1.5\n")).tolist() == [0, 0.5, 1.5]
    assert read_array(saved("0,1\n2,3\n"), rank=2).tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize("error", ["#N/A", "#NV", "#N/D", "########", "#ЗНАЧ!", "#¡VALOR!"])
def test_no_row_is_lost_to_a_spreadsheet_error(saved, error):
    with pytest.raises(ValueError, match=re.escape(error)):
        read_array(saved(f"1.5\n{error}\n4\n"))
    with pytest.raises(ValueError, match=re.escape(error)):
        read_points(saved(f"a;b\n1;2\n{error};3\n4;5\n"), NAMES, [])


@pytest.mark.parametrize(
    "text",
    [
        "a;b\n0,5;1e3\n-2;1200,5\n",
        "sep=;\r\na;b\r\n0,5;1000\r\n-2;1200,5\r\n",
        "sep=|\na|b\n0.5|1000\n-2|1200.5\n",
        "Design of 3 May, second try\n\na,b\n0.5,1000\n-2,1200.5\n",
        ",a,b\n0,0.5,1000\n1,-2,1200.5\n",
        'a,note,b\n0.5,"cold, and slow",1000\n-2,,1200.5\n',
        "A,B\n0.5,1000\n−2,1200.5\n",
        'a,b\n"0,5",1000\n-2,"1200,5"\n',
    ],
)
def test_tables_with_one_reading_are_read(saved, text):
    points = read_points(saved(text), NAMES, [])
    assert {k: x.values.tolist() for k, x in points.items()} == {"a": [0.5, -2], "b": [1e3, 1200.5]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('0.5\n""\n2.0\n', "an empty cell"),
        ('""\n0.5\n2.0\n', "an empty cell"),
        ("0.5,,1.5\n", "an empty cell"),
        (pd.Series([1e-5, 2e-5]).to_csv(index=False), "header=False"),
        ("0,5\n1,25\n", "decimal commas"),
    ],
)
def test_a_vector_neither_loses_nor_gains_a_value(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_array(saved(text))


def test_the_rank_of_a_parameter_settles_what_commas_mean(saved):
    assert read_array(saved("0,5\n2,25\n"), "a", 1).tolist() == [0.5, 2.25]
    assert read_array(saved("0,5\n1,25\n"), "a", 2).tolist() == [[0, 5], [1, 25]]
    assert read_array(saved(pd.Series([1e-5, 2e-5]).to_csv()), "a", 1).tolist() == [1e-5, 2e-5]
