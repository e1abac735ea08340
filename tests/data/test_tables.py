"""One log, saved in every way that people save files, reads the same."""

import csv
import gzip
import io
import random
import zipfile
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
import xlsxwriter

from pipeline.errors import UserError
from pipeline.tables import archives, delimited
from pipeline.tables.cells import Cells
from pipeline.tables.reading import LINE, read_table

HEADER = ["student", "question", "correct", "timestamp", "confidence", "skills", "option"]
STUDENTS = ["José", "Zoë, Z", "007", "7", 'Al "Ace"', "=1+1", "a;b"]
RESULTS = [("0", "1"), ("FALSE", "TRUE"), ("no", "Yes"), ("0.0", "1.0"), ("Incorrect", "Correct"), ("0%", "100%")]
LISTS = [str, lambda tags: ";".join(map(str, tags)), lambda tags: str([str(tag) for tag in reversed(tags)])]
STAMPS = [
    lambda at: f"{at:%Y-%m-%d %H:%M:%S}.000",
    lambda at: f"{at:%Y-%m-%dT%H:%M:%SZ}",
    lambda at: at.astimezone(timezone(timedelta(hours=-9, minutes=-30))).isoformat(),
    lambda at: f"{at:%d/%m/%Y %H:%M:%S}",
    lambda at: f"{at:%m/%d/%y %I:%M:%S %p}",
    lambda at: f"{at:%A, %B %d, %Y at %H:%M:%S}",
    lambda at: f"{at:%d-%b-%Y %H:%M:%S} GMT",
    lambda at: f"{at.timestamp():.0f}",
    lambda at: f"{at.timestamp():.0f}000",
]


def records(rng, count):
    start = datetime(2020, 3, 25, tzinfo=UTC)
    return [
        (rng.choice(STUDENTS), rng.randrange(12), n % 2, start + timedelta(seconds=7919 * n), rng.randrange(400) / 4,
         sorted(rng.sample(range(1, 90), 2)), rng.choice("ABCD"))
        for n in range(count)
    ]  # fmt: skip


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def saved_somehow(rows, rng):
    result, listed, stamp = rng.choice(RESULTS), rng.choice(LISTS), rng.choice(STAMPS)
    separator, suffix, pad = rng.choice(",;\t"), rng.choice(["", ".0"]), rng.choice(["", " "])
    mark = rng.choice(".,") if separator != "," else "."
    body = [
        [
            s + pad,
            f"{q}{suffix}",
            result[c],
            stamp(t),
            str(x).replace(".", mark),
            listed(tags),
            rng.choice([o, o.lower()]),
        ]
        for s, q, c, t, x, tags, o in rng.sample(rows, len(rows))
    ]
    columns = rng.sample(range(len(HEADER)), len(HEADER))
    table = [[rng.choice([str, str.upper, " {} ".format])(name) for name in HEADER], *body]
    table = [[row[at] for at in columns] for row in table]
    for _ in range(rng.randrange(3)):
        table.insert(rng.randrange(1, len(table)), rng.choice([[], [""] * len(HEADER)]))
    title = rng.choice([[], [["Year 7, spring term"], []], [["Exported", "today"]]])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    text = as_csv(title + table, delimiter=separator, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n", "\r"]))
    return rng.choice([bytes, gzip.compress])(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))


@pytest.mark.parametrize("seed", range(40))
def test_any_way_of_saving_gives_the_same_log(build, decoded, seed):
    rng = random.Random(seed)
    rows = records(rng, rng.choice([20, 100, 1500]))
    log = build(saved_somehow(rows, rng)).log
    got = decoded(log.answers, log.catalog).sort("time")
    assert got.select("student", "question", "correct", "time", "confidence", "tags", "option").rows() == [
        (s, str(q), c, t.timestamp(), x, "+".join(sorted(map(str, tags))), o) for s, q, c, t, x, tags, o in rows
    ]


def test_workbook_parquet_and_zip_equal_the_csv(build, tmp_path):
    rows = [(*row[:3], row[3].replace(tzinfo=None), row[4], row[5], row[6]) for row in records(random.Random(0), 30)]
    text = as_csv([HEADER, *rows])
    with xlsxwriter.Workbook(
        tmp_path / "log.xlsx", {"default_date_format": "dd/mm/yy", "strings_to_formulas": False}
    ) as book:
        book.add_worksheet("About").write_row(0, 0, ["Read me", "first"])
        sheet = book.add_worksheet()
        sheet.write(0, 0, "Results")
        for at, row in enumerate([HEADER, *((s, q, bool(c), t, x, str(k), o) for s, q, c, t, x, k, o in rows)]):
            sheet.write_row(at + 2, 1, row)
    pl.DataFrame(rows, schema=HEADER, orient="row").write_parquet(tmp_path / "log.parquet")
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("log.csv", text)
    clean = build(text).log.answers
    for name in ("log.xlsx", "log.parquet", "log.zip"):
        assert build(tmp_path / name).log.answers.equals(clean), name
    assert read_table(tmp_path / "log.xlsx", ["student"])[LINE][0] == 4


@pytest.mark.parametrize("seed", range(25))
def test_the_fast_path_agrees_with_the_row_by_row_reader(write, monkeypatch, seed):
    rng = random.Random(seed)
    odd = ["007", "2.0", "12.7", "-3", "+4", '5" x', '"q, r"', '"a""b"', "", '""', " 1", "é", "1,2", '"open']
    tail = "".join(f"{rng.choice(['1', rng.choice(odd)])},{rng.choice(['2', rng.choice(odd)])},3\n" for _ in range(2))
    path = write("a,b,c\n" + "10000000,20000000,30000000\n" * 2500 + tail)

    def outcome():
        try:
            cells = Cells(read_table(path, only=["a", "b"], whole=["a", "b"]), path)
        except UserError as error:
            return str(error)
        return cells.ids("a").to_list(), cells.ids("b").to_list(), cells.frame[LINE].to_list()

    fast = outcome()
    monkeypatch.setattr(delimited, "scan", lambda *arguments: None)
    assert fast == outcome()


def test_a_large_clean_file_is_read_in_place_and_typed(write):
    path = write("id,at\n" + "12.0,2019-10-30 14:34:00.000\n" * 3000)
    assert read_table(path, whole=["id"], stamps=["at"]).row(-1) == (12, datetime(2019, 10, 30, 14, 34), 3001)


def test_a_late_id_past_32_bits_is_read_exactly(write):
    path = write("id,x\n" + "1,2\n" * 30_000 + "5000000000,2\n")
    assert read_table(path, whole=["id"])["id"][-1] == 5_000_000_000


def test_a_late_windows_byte_is_decoded(write):
    path = write(("name,n\n" + "Ann,1\n" * 20_000 + "José,2\n").encode("cp1252"))
    assert read_table(path)["name"][-1] == "José"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1251"])
def test_the_encoding_setting_leaves_unicode_files_alone(write, encoding):
    assert read_table(write("name,n\nЖюли,1\n".encode(encoding)), encoding="cp1251")["name"][0] == "Жюли"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n1,2,3\n", "line 3: 3 cells, but the header has 2"),
        ('a,b\n1,2\n1,"2\n3,4\n', "line 3: a quotation mark is never closed"),
        ("aa,c\n1,2\n", "has no column 'a'. Did you mean 'aa'"),
        (b"\0\1\0\2" * 50, "is not text"),
        (gzip.compress(b"a,b\n1,2\n")[:-9], "damaged or incomplete"),
        (b"PK\x03\x04 and no more", "damaged or incomplete"),
        (b"PAR1 and no more", "not a readable parquet file"),
    ],
)
def test_unreadable_files_name_the_cause(write, content, message):
    with pytest.raises(UserError, match=message):
        read_table(write(content), ["a"])


def test_expansion_past_the_limit_is_refused(build, tmp_path, write, monkeypatch):
    content = b"student,question,correct\n" + b"a,1,1\nb,1,0\n" * 20_000
    with zipfile.ZipFile(tmp_path / "log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", content)
    paths = [tmp_path / "log.zip", write(gzip.compress(content), "log.csv.gz")]
    assert [build(path).log.answers.height for path in paths] == [40_000, 40_000]
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED", 1000)
    for path in paths:
        with pytest.raises(UserError, match="more than 100 times its size"):
            build(path)
