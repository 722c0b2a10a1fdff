"""CSV as people save it gives the same rows as a clean file, or an error that says what to do."""

import gzip
from datetime import date

import pytest
from pyspark.sql import functions as F

from sparkgb.cli.reading.csv_layout import Dialect
from sparkgb.cli.reading.csv_types import KEY, WHOLE_NUMBER, Notation
from sparkgb.cli.reading.sources import Source
from sparkgb.core.base.errors import InputError

CLEAN = 'size,town,zip\n1.5,"Zürich, CH",01234\n,NA,98765\n3,"say ""hi""",00001\n'
ROWS = [(1.5, "Zürich, CH", "01234"), (None, "NA", "98765"), (3.0, 'say "hi"', "00001")]


@pytest.fixture
def read(spark, tmp_path):
    def read(content, name="data.csv", dialect=None, kinds=None, **notation):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        source = Source(spark, str(tmp_path / name), None, dialect or Dialect())
        return source.typed(dict.fromkeys(source.rows.columns) | (kinds or {}), Notation(**notation))

    return read


def rows_of(frame):
    return [tuple(row) for row in frame.collect()]


def test_no_two_keys_become_one(read):
    kinds = dict.fromkeys("abc", KEY) | {"d": WHOLE_NUMBER}
    found = read("a,b,c,d\n3.0,1.0,7,12.0\n4,1.10,007,4611686018427387905\n", kinds=kinds)
    assert rows_of(found) == [(3, "1.0", "7", 12), (4, "1.10", "007", 2**62 + 1)]


def separated_by(mark):
    return CLEAN.replace(",", mark).replace(f"{mark} CH", ", CH")


SAVED_FORMS = {
    "excel": ("\ufeff" + separated_by(";").replace("\n", ";\r\n") + ";;;\r\n", "data.csv", None),
    "tabs, gzip": (gzip.compress(separated_by("\t").encode()), "data.tsv.gz", None),
    "typed": ("\n" + CLEAN.replace("\n,NA,", "\n  \n\nN/A , NA , ").rstrip(), "data.csv", None),
    "title": ("Towns,,\r\n,,\r\n" + CLEAN + CLEAN.splitlines()[0], "data.csv", None),
    "utf-16": (CLEAN.encode("utf-16"), "data.csv", Dialect(encoding="utf-16")),
    "backslashes": (CLEAN.replace('""hi""', r"\"hi\""), "data.csv", None),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_the_same_rows(read, form):
    frame = read(*SAVED_FORMS[form])
    assert frame.columns == ["size", "town", "zip"]
    assert rows_of(frame) == ROWS


@pytest.mark.floor
def test_quoted_line_breaks_and_odd_names(read):
    frame = read('\ufeffa.b,"c`\r\nd"\r\n1,"two\r\nlines"\r\n\r\n2,\ufffd\r\n')
    assert frame.columns == ["a.b", "c`\nd"]
    assert rows_of(frame) == [(1, "two\nlines"), (2, "\ufffd")]


@pytest.mark.floor
def test_every_kind_of_column(read):
    frame = read(
        "count,real,flag,day,time,long_id,title,pipe,empty\n"
        '1,1e3,TRUE,2024-02-29,2024-01-01T01:00:00+01:00,12345678901234567890,1984,5" wide,\n'
        "NULL,-.5,false,NA,1970-01-02,12345678901234567891,Emma,x,NA\n"
        "-3,-inf,,,,,Ulysses,y,\n"
    )
    assert rows_of(frame.withColumn("time", F.unix_seconds("time"))) == [
        (1, 1000.0, True, date(2024, 2, 29), 1704067200, "12345678901234567890", "1984", '5" wide', None),
        (None, -0.5, False, None, 86400, "12345678901234567891", "Emma", "x", None),
        (-3, float("-inf"), None, None, None, None, "Ulysses", "y", None),
    ]


def test_options_settle_what_is_ambiguous(read):
    frame = read(
        "price;day;hour;grade\n1.234,5;1/2/2024;07;1\n?;13/2/2024;12;2\n0,25;?;?;3+\n",
        kinds={"hour": "number", "grade": "text"},
        decimal=",",
        thousands=".",
        date_format="d/M/yyyy",
        missing=("?",),
    )
    assert rows_of(frame) == [
        (1234.5, date(2024, 2, 1), 7, "1"),
        (None, date(2024, 2, 13), 12, "2"),
        (0.25, None, None, "3+"),
    ]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,5", "2"], r"'x'.*'1,5'.*--decimal ,"),
        (["$3", "$4"], r"'x'.*'\$3'.*currency"),
        (["1", "2", "oops"], r"'x'.*'oops'.*--missing.*--text x"),
        (["1.5", "2.5", "unknown", "unknown", "unknown"], r"'x'.*'unknown'.*--missing"),
        (["1.5", "007"], r"'x'.*--number x or --text x"),
        (["1.5 kg", "2.25 kg"], r"'x'.*'1.5 kg'.*units"),
        ([*map(str, range(30)), "O5"], r"'x'.*'O5'.*--missing"),
        (["01/02/2024"], r"'x'.*--date-format"),
    ],
)
def test_an_ambiguous_column_names_itself_and_the_option(read, values, message):
    with pytest.raises(InputError, match=message):
        read("x;y\n" + "".join(f"{value};1\n" for value in values))


def test_a_point_is_not_a_decimal_mark_under_decimal_commas(read):
    with pytest.raises(InputError, match=r"'1\.234'.*--thousands"):
        read("x;y\n1,5;1\n1.234;1\n", decimal=",")


@pytest.mark.floor
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3\n", "1 row.* more or fewer values"),
        ("a,b\n1,2\n,,5\n", "1 row.* more or fewer values"),
        ('a,b\n1,"x\ny"\n3,4,5\n', "1 row.* more or fewer values.*'3, 4'"),
        ('a,b\n1,"x\n2,y\n3,z\n', "never closed"),
        ('a,b\n1,"x\n2,y\n3,"z\n', "stray quote"),
        ("a,A\n1,2\n", "repeats 'a'"),
        ("a,b;c\n1,2;3\n", "--delimiter"),
        ("\n\n", "empty"),
        (("a,b\n" + "1,x\n" * 100 + "2,é\n").encode("latin-1"), "not utf-8.*--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "not utf-8.*--encoding"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_file_that_could_lose_rows_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_folder_keeps_its_partition_codes_and_checks_every_header(read, tmp_path):
    for code, content in {"007": "a,b\n1,2\n", "008": "a,b\n3,4\n"}.items():
        (tmp_path / "parts" / f"shop={code}").mkdir(parents=True)
        (tmp_path / "parts" / f"shop={code}" / "part.csv").write_text(content)
    assert sorted(rows_of(read(None, "parts"))) == [(1, 2, "007"), (3, 4, "008")]

    (tmp_path / "parts" / "shop=008" / "part.csv").write_text("b,a\n4,3\n")
    with pytest.raises(InputError, match="same header"):
        read(None, "parts")


def test_files_that_spark_would_skip_are_reported(read, tmp_path):
    (tmp_path / "parts" / "old").mkdir(parents=True)
    for name in ("one.csv", "old/two.csv"):
        (tmp_path / "parts" / name).write_text("a\n1\n")
    with pytest.raises(InputError, match=r"two\.csv.*subfolder"):
        read(None, "parts")


def test_codes_with_and_without_letters_are_text(read):
    tickets = [*map(str, range(113803, 113830)), "PC 17599", "A/5 21171", "LINE"]
    assert rows_of(read("ticket,n\n" + "".join(f"{ticket},1\n" for ticket in tickets))) == [
        (ticket, 1) for ticket in tickets
    ]


def test_a_row_of_data_may_equal_the_header(read):
    frame = read("0,1\n0,1\n2,3\n")
    assert (frame.columns, rows_of(frame)) == (["0", "1"], [(0, 1), (2, 3)])


def test_each_file_has_its_own_title(read, tmp_path):
    for month, row in {"January": "1,2", "February": "3,4"}.items():
        (tmp_path / f"{month}.csv").write_text(f"{month},\na,b\n{row}\n")
    assert sorted(rows_of(read(None, "*.csv"))) == [(1, 2), (3, 4)]


@pytest.mark.floor
def test_a_wide_file_can_be_filtered_and_its_short_row_is_named(read):
    lines = [",".join(f"x{place}" for place in range(60)), *[",".join(map(str, range(60)))] * 3]
    assert read("\n".join(lines)).where("x1 = 1").count() == 3
    with pytest.raises(InputError, match="1 row.* more or fewer values.*'7, 8'"):
        read("\n".join([*lines, "7,8"]))
