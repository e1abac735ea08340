from datetime import UTC, datetime

import polars as pl
import pytest

from pipeline.errors import UserError
from pipeline.tables.cells import Cells
from pipeline.tables.lists import split_list
from pipeline.tables.reading import read_table


def cells(*values, decimal=None):
    return Cells(pl.DataFrame({"x": list(values)}), "file", decimal)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("typed", "ids"),
    [
        (["1", "2.0", " 3 ", "NA", "1,004"], ["1", "2", "3", None, "1004"]),
        (["12.0", "12.7"], ["12.0", "12.7"]),
        (["007", "7"], ["007", "7"]),
        (["NA", "Jo", ""], ["NA", "Jo", None]),
        (["Jose\u0301", "José"], ["José", "José"]),
        ([12.0, float("nan")], ["12", None]),
        ([19834813, 2**60, None], ["19834813", str(2**60), None]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 50])
def test_ids(typed, ids, repeats):
    assert cells(*typed * repeats).ids("x").to_list() == ids * repeats


def test_types_do_not_depend_on_the_first_rows(write):
    path = write("AnswerId,Confidence\n" + "".join(f"{n},\n" for n in range(200)) + "2.0,75.0\n")
    table = Cells(read_table(path), path)
    assert (table.ids("answer_id")[-1], table.numbers("confidence")[-1]) == ("2", 75.0)


@pytest.mark.parametrize(
    ("typed", "numbers"),
    [
        (["0,5", "1.234,5", "2"], [0.5, 1234.5, 2]),
        (["1,234.5", "1,000"], [1234.5, 1000]),
        (["1 234,5", "\u22123", "n/a", "-"], [1234.5, -3, None, None]),
        (["50%", "1e3", "0,125"], [0.5, 1000, 0.125]),
    ],
)
def test_numbers(typed, numbers):
    assert cells(*typed).numbers("x").to_list() == numbers


def test_a_comma_that_could_be_either_needs_the_setting():
    with pytest.raises(UserError, match=r"line 2.*'1,234' could hold a decimal comma or thousands.*`decimal`"):
        cells("5", "1,234").numbers("x")
    assert [cells("1,234", decimal=mark).numbers("x")[0] for mark in ",."] == [1.234, 1234]


@pytest.mark.parametrize("typed", ["about 3", "inf", "(3)", "1.2.3"])
def test_what_is_no_number_is_located(typed):
    with pytest.raises(UserError, match="file, line 2, column 'x'"):
        cells("1.5", typed).numbers("x")


def test_subject_lists():
    typed = ["[71, 3]", "3;71", "3 | 71", "3, 71, 3", "['Ratio, rates', \"Euler's\"]", "Ratio, rates;Area", "[]", "3.0"]
    both = ["3", "71"]
    assert list(map(split_list, typed)) == [
        both, both, both, both, ["Euler's", "Ratio, rates"], ["Area", "Ratio, rates"], [], ["3"],
    ]  # fmt: skip


@pytest.mark.parametrize(
    "typed",
    [
        "2020-04-03 15:05:00.000",
        "2020-04-03T16:05:00+01:00",
        "2020/04/03 3:05:00 PM GMT+0",
        "Fri, 3rd April 2020 at 3:05 p.m.",
        "Apr 3, 2020 11:05 EDT",
        "Fri Apr 03 2020 17:05:00 GMT+0200 (Central European Summer Time)",
        "1585926300",
        1585926300000,
        20200403150500,
        datetime(2020, 4, 3, 15, 5),
    ],
)
def test_times_that_need_no_setting(typed):
    assert cells(typed).times("x")[0][0] == utc(2020, 4, 3, 15, 5)


def test_ambiguous_dates_ask_for_a_format():
    dates = cells("03/04/2020", "05/06/2020")
    with pytest.raises(UserError, match=r"'03/04/2020' could have the day or the month first.*`time_format`"):
        dates.times("x")
    assert dates.times("x", "day_first")[0][0] == dates.times("x", "%d/%m/%Y")[0][0] == utc(2020, 4, 3)
    assert dates.times("x", "month_first")[0][0] == utc(2020, 3, 4)
    assert cells("03/04/2020", "04/13/2020").times("x")[1] == "month_first"
    with pytest.raises(UserError, match="has the day first, but"):
        cells("13/04/2020", "04/13/2020").times("x")


def test_bad_dates_are_counted_and_located():
    with pytest.raises(UserError, match=r"'2020-02-30' is not a date. 3 lines are affected: lines 2, 4, 5"):
        cells("2020-02-03", "2020-02-30", None, "soon", "2020-02-03 25:00").times("x")


def test_small_numbers_are_elapsed_unless_they_could_be_spreadsheet_dates():
    assert cells("0", "11622").times("x")[1] == "elapsed"
    with pytest.raises(UserError, match="could be a spreadsheet date or elapsed time"):
        cells("43924.5").times("x")
    assert cells("43924.5").times("x", "excel")[0][0] == utc(2020, 4, 3, 12)


def test_the_zone_applies_only_to_times_that_state_none():
    seconds, _ = cells("2020-07-01 12:00", "2020-07-01 12:00Z", "2020-03-29 01:30").times("x", zone="Europe/London")
    assert seconds.to_list() == [utc(2020, 7, 1, 11), utc(2020, 7, 1, 12), utc(2020, 3, 29, 1, 30)]


def test_an_instant_is_the_same_float_in_every_unit():
    milliseconds = pl.Series("x", range(1_585_926_300_000, 1_585_996_300_000, 70_001))
    stamps = milliseconds.cast(pl.Datetime("ms"))
    forms = [milliseconds, milliseconds * 10**6, stamps, stamps.cast(pl.Datetime("ns")), stamps.cast(pl.String)]
    for form in forms:
        assert Cells(form.to_frame(), "file").times("x")[0].to_list() == [each / 1000 for each in milliseconds]


def test_every_group_of_thousands_may_follow_a_space():
    assert Cells(pl.DataFrame({"ms": ["1\xa0012\xa0000", "2 500"]}), "x").numbers("ms").to_list() == [1_012_000, 2500]
