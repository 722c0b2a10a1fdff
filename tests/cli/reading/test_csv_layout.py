"""The dialect and the header, from a file's first lines. No Spark is needed."""

import subprocess
import sys

import pytest

from sparkgb.cli.reading.csv_layout import Dialect, find_layout
from sparkgb.core.base.errors import InputError

pytestmark = pytest.mark.floor

TABLE = "a,b,c\n1,2.5,x\n4,5.5,y\n7,8.5,z\n"


def layout_of(text, expected=(), **given):
    return find_layout(text.splitlines(), Dialect(**given), "data.csv", expected)


@pytest.mark.parametrize(
    "above",
    [
        "",
        "Sales report\n",
        "Sales, 2024\n\n",
        "Sales,north,2024\n",
        "Title,,\n,,\n",
        ",Title,\n",
        "Report,final,\n",
        "# Exported: 2024-01-01\n# Source: shop\n",
        "By:,me\nOn:,Monday\n\n",
        "Sizes,,Names\n",
    ],
)
@pytest.mark.parametrize("mark", ",;\t|")
def test_the_header_is_found_under_any_title(above, mark):
    layout = layout_of((above + TABLE).replace(",", mark))
    assert (layout.header, layout.dialect.delimiter) == (["a", "b", "c"], mark)


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("Sales, 2024\na;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"]),
        ("a,b\n1,x|y|z\n2,x|v|w\n", ["a", "b"]),
        ("a,b\n1,2\n3,4\n5,6,7\n", ["a", "b"]),
        ('a,b\n1,"x\n2,y\n3,z\n', ["a", "b"]),
        ("a,b\n1,2,\n3,4,\n", ["a", "b", ""]),
        ("a,,c\n1,2,3\n4,5,6\n", ["a", "", "c"]),
        (",a\n0,1.5\n1,2.5\n", ["", "a"]),
        (",name,town\n0,Ann,Bern\n1,Bob,Rome\n", ["", "name", "town"]),
        ('"a","b"\n"Fiat",2,3\n"Volvo",5,6\n', ["", "a", "b"]),
        ("0,1,species\n2.5,3.1,x\n5.5,6.3,y\n", ["0", "1", "species"]),
        ("land,2019,2020\nCH,2.5,3\nIT,5.5,6\n", ["land", "2019", "2020"]),
        ("name\nAnn\nSmith, Bob\nEve\n", ["name"]),
    ],
)
def test_odd_headers(text, header):
    assert layout_of(text).header == header


@pytest.mark.parametrize(
    "text",
    [
        "5.1,3.5,setosa\n4.9,3.0,setosa\n6.1,3.0,virginica\n",
        "5,1\t3,5\n4\t3,25\n",
        "NA,3.5,x\n4.9,3.0,y\n6.1,3.0,z\n",
        "2024-01-01,a\n2024-01-02,b\n2024-01-03,c\n",
        "p,x,s\ne,x,s\ne,b,s\np,x,y\n",
        "1.5\n2.5\n3.5\n",
    ],
)
def test_a_first_row_of_data_needs_a_word_from_the_user(text):
    with pytest.raises(InputError, match="looks like data.*--no-header.*--header"):
        layout_of(text)
    assert not any(layout_of(text, header=False).header)
    assert all(layout_of(text, header=True).header)


def test_a_models_columns_settle_what_the_first_row_is():
    assert layout_of("1.5,7\n1,2\n3,4\n", ["1.5"]).header == ["1.5", "7"]
    assert layout_of("1.5,7\n1,2\n3,4\n", ["_c0"]).header == ["", ""]
    assert layout_of("a,b\n1,2\n3,4\n", ["_c0"]).header == ["a", "b"]


@pytest.mark.parametrize(("value", "quotes"), [(r'"say \"hi\""', "backslash"), ('"c:\\x\\"', "doubled")])
def test_a_backslash_escapes_only_where_it_must(value, quotes):
    assert layout_of(f'a,b\n1,{value}\n2,"x"\n').dialect.quotes == quotes


def test_only_reading_csv_needs_duckdb():
    code = "import sys, sparkgb.cli; print('duckdb' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
