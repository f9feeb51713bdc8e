"""The formats csv, folded and parquet, for other programs to read."""

import csv
import io

import pyarrow.parquet
from harness import FILES, write_profile

SHOP = FILES / "shop.cali"


def cells(cali, query, path):
    return list(csv.reader(io.StringIO(cali.query("-q", f"{query} format csv", path))))


def parquet(cali, query, path):
    cali.query("-q", f"{query} format parquet", "-o", "out.parquet", path)
    return pyarrow.parquet.read_table("out.parquet")


def test_csv_has_titles_quoted_text_and_empty_cells(cali):
    text = cali.query("-q", "select path,sum(time) as t,sum(bytes) as b group by path order by t desc format csv", SHOP)
    assert text == '"path","t","b"\n"main/solve",12.000000,\n"main/écrire",5.500000,550\n"main",2.500000,\n'


def test_csv_of_everything_has_the_path_and_columns_that_come_late(cali):
    titles, *rows = cells(cali, "", SHOP)
    assert {"path", "region", "Own time", "rank", "bytes"} <= set(titles)
    assert [row[titles.index("bytes")] for row in rows] == ["", "", "100", "", "", "450"]


def test_csv_keeps_names_from_running_as_formulas(cali):
    formulas, others = ["=1+1", "+a", "-a", "@SUM(A1)", " =1", "\tx"], ["a=b", 'a,"b"', "a\nb", "a;=1"]
    write_profile("run.cali", {(name,): -1 for name in formulas + others})
    titles, *rows = cells(cali, 'select region as "=r",time.duration', "run.cali")
    assert titles[0] == "'=r" and rows == [[name, "-1.000000"] for name in [f"'{name}" for name in formulas] + others]


def test_folded_has_own_nanoseconds_and_one_level_for_each_name(cali):
    write_profile("run.cali", {"main": 0.5, "main/a;b": 2e-6, "main/idle": 0, "main/c\nd/e f": 1})
    assert cali.query("-q", "format folded", "run.cali") == "main 500000000\nmain;a:b 2000\nmain;c d;e f 1000000000\n"


def test_folded_takes_an_inclusive_metric_apart(cali):
    write_profile("run.cali", {"main": 1, "main/solve": 3})
    text = cali.query("-q", "select inclusive_sum(time.duration) group by path format folded", "run.cali")
    assert sorted(text.splitlines()) == ["main 1000000000", "main;solve 3000000000"]


def test_folded_takes_a_selected_count(cali):
    assert "main;solve 2\n" in cali.query("-q", "select count() group by path format folded", SHOP)


def test_parquet_has_typed_columns_and_nulls(cali):
    table = parquet(cali, "select path,rank,time as t,bytes", SHOP)
    assert [str(field.type) for field in table.schema] == ["string", "int64", "double", "int64"]
    assert table.to_pylist()[1:3] == [
        {"path": "main/solve", "rank": 0, "t": 4, "bytes": None},
        {"path": "main/écrire", "rank": 0, "t": 2, "bytes": 100},
    ]


def test_parquet_of_no_rows_can_be_read(cali):
    assert parquet(cali, "where region=none", SHOP).num_rows == 0


def test_parquet_of_more_rows_than_wait_in_memory(cali):
    count = 600_000
    table = parquet(cali, "", write_profile("run.cali", {"main/solve": [0.5] * count}))
    assert pyarrow.parquet.ParquetFile("out.parquet").num_row_groups > 1
    assert table["mpi.rank"].to_pylist() == list(range(count))
