"""Price files as people save them give the clean file's arrays, or a message that names the cause."""

import logging
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rlexp.core.errors import RequestError
from rlexp.tasks.trading.price_file import Reading, read_prices

DATES = [datetime(2024, 1, 5), datetime(2024, 1, 31), datetime(2024, 2, 1)]
CLOSES = [[1234.5, 18.25], [1200.0, 18.0], [987.125, 19.5]]
CLEAN = "Date,ACME,Société\n2024-01-05,1234.5,18.25\n2024-01-31,1200,18\n2024-02-01,987.125,19.5\n"
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
GERMAN = "Datum;ACME;Société\n05.01.2024;1.234,50 €;18,25\n31.01.2024;1.200;18\n01.02.2024;987,125;19,5\n"
LONG = """\
ticker,date,open,close,volume
Société,2024-01-05,1,18.25,10
Société,2024-01-31,1,18,20
Société,2024-02-01,1,19.5,30
ACME,2024-02-01,1,987.125,"3,000"
ACME,2024-01-31,1,1200,"2,000"
ACME,2024-01-05,1,1234.5,"1,000"
"""
YFINANCE = """\
Price,Close,Close,Volume,Volume
Ticker,ACME,Société,ACME,Société
Date,,,,
2024-01-05,1234.5,18.25,1000,10
2024-01-31,1200,18,2000,20
2024-02-01,987.125,19.5,3000,30
"""
SAME = {
    "clean": CLEAN,
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "Excel's hint": f"sep=;\n{GERMAN}",
    "French thousands": GERMAN.replace(";1.2", ";1\u202f2"),
    "Swiss thousands": CLEAN.replace(",12", ",1’2"),
    "dollars": CLEAN.replace("1234.5", '"$1,234.50"').replace("1200", '"$1,200"'),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "titles and blank rows": f"Closing prices\nExported,2024-02-02\n,,\n\n{HEADER}\n{''.join(ROWS)},,\n",
    "a row of units": f"{HEADER},USD,EUR\n{''.join(ROWS)}",
    "a total and a footnote": f"{CLEAN}Total,3421.625,55.75\nSource: an exchange, 2024\n",
    "newest first": HEADER + "".join(reversed(ROWS)),
    "two files joined": HEADER + "".join(ROWS[:2]) + HEADER + "".join(ROWS[1:]),
    "a holiday": f"{CLEAN}2024-01-15,null,\n",
    "no heading over the dates": CLEAN.removeprefix("Date"),
    "row numbers and notes": "".join(f"{i or ''},{line},note\n" for i, line in enumerate(CLEAN.splitlines())),
    "month first": CLEAN.replace("2024-01-05", "1/5/24")
    .replace("2024-01-31", "1/31/24")
    .replace("2024-02-01", "2/1/24"),
    "day first": GERMAN.replace(".01.", "/01/").replace(".02.", "/02/"),
    "a row for each asset": LONG,
    "yfinance": YFINANCE,
    "yfinance, grouped by ticker": "".join(YFINANCE.splitlines(keepends=True)[i] for i in (1, 0, 2, 3, 4, 5)),
    "yfinance, with a separator after each row": YFINANCE.replace("\n", ",\n"),
    "yfinance, with no names for its rows of headings": YFINANCE.replace("Price", "").replace("Ticker", ""),
    "yfinance's closes alone": "Ticker,ACME,Société\nDate,,\n" + "".join(ROWS),
    "a note on one row": f"{HEADER.strip()},Notes\n{ROWS[0].strip()},a split\n{''.join(ROWS[1:])}",
    "a holiday with no cells": CLEAN.replace("\n2024-02", "\n2024-01-15\n2024-02"),
    "numbered footnotes": f"{CLEAN}1) Unadjusted\nDownloaded 2024-02-02\n",
    "days of the month": "".join(f"{day},{line}" for day, line in zip(("Day", 5, 31, 1), [HEADER, *ROWS], strict=True)),
    "two digits for the year": GERMAN.replace(".2024", ".24"),
}


def read(content, **options):
    Path("prices.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_prices(Path("prices.csv"), Reading(**options))
    assets = list(table.columns.unique(0))
    return SimpleNamespace(
        assets=assets, dates=list(table.index), values=table.to_numpy().reshape(len(table), len(assets), -1)
    )


@pytest.mark.parametrize("name", SAME)
def test_it_reads_as_the_clean_file(name):
    prices = read(SAME[name])
    assert (prices.assets, prices.dates, prices.values[..., 0].tolist()) == (["ACME", "Société"], DATES, CLOSES)


@pytest.mark.parametrize(
    "spelling",
    [
        "2024/1/5",
        "2024.01.05",
        "20240105",
        "2024-01-05T00:00:00Z",
        "2024-01-05 00:00:00-05:00",
        "5 Jan 2024",
        "05-JAN-24",
        "05Jan2024",
        "Jan 5, 2024",
        "Friday, January 5th, 2024",
        "1/5/2024 12:00 AM",
        "2024年1月5日",
        "45296",
        "1704412800",
        "1704412800000",
        "1704412800000000",
    ],
)
def test_spellings_of_a_date(spelling):
    assert read(f'Date,A\n"{spelling}",1\n2024-03-01,2\n', day_first=False).dates[0] == datetime(2024, 1, 5)


def test_a_price_is_the_nearest_float_to_what_is_written():
    closes = np.random.default_rng(0).lognormal(0, 5, 200).tolist()
    content = "Day,A\n" + "".join(f"{day},{close!r}\n" for day, close in enumerate(closes, 1))
    assert read(content).values.ravel().tolist() == closes


def test_features_may_be_negative_or_percentages():
    content = "Date,Close,Change\n2024-01-05,1,(2.5)\n2024-01-08,2,−4%\n"
    assert read(content, features=("change",)).values[:, 0, 1].tolist() == [-2.5, -0.04]


def test_an_exchanges_candles_are_dated_by_their_opening():
    prices = read("open_time,open,close,close_time\n1735689600000,1,2,1735693199999\n1735693200000,3,4,1735696799999\n")
    assert prices.dates == [datetime(2025, 1, 1, 0), datetime(2025, 1, 1, 1)]
    assert prices.values.ravel().tolist() == [2, 4]


@pytest.mark.parametrize("date", ["Date", ""])
@pytest.mark.parametrize("ticker", ["DAY", "LOW", "NO"])
def test_a_ticker_may_be_spelled_like_a_heading(date, ticker):
    prices = read(f"{date},AAPL,{ticker}\n2024-01-02,180.0,60.0\n2024-01-03,181.0,61.0\n")
    assert (prices.assets, prices.dates[0]) == (["AAPL", ticker], datetime(2024, 1, 2))
    assert prices.values[..., 0].tolist() == [[180, 60], [181, 61]]


PREFIXED = "Date,X.Open,X.Close,X.Volume\n2024-01-02,1,2,300\n2024-01-03,4,5,600\n"
CANDLES = "Datum;Eröffnung;Hoch;Tief;Schluss\n2024-01-02;100;103;99;102\n2024-01-03;102;104;100;101\n"
TWO_CLOSES = "Date,Close (A),Close (B)\n2024-01-02,1,2\n2024-01-03,3,4\n"


@pytest.mark.parametrize(
    ("content", "cause", "key", "value", "closes"),
    [
        (PREFIXED, "X.Open may not be an asset", "close", "X.Close", [2, 5]),
        (PREFIXED, "X.Open may not be an asset", "assets", ("X.Close",), [2, 5]),
        ("Date,A,A Volume\n2024-01-02,1,20\n2024-01-03,3,40\n", "A Volume may not be", "assets", ("A",), [1, 3]),
        (TWO_CLOSES, r"both Close \(A\) and Close \(B\)", "close", "Close (B)", [2, 4]),
        (TWO_CLOSES, r"both Close \(A\) and Close \(B\)", "assets", ("Close (A)", "Close (B)"), [1, 2, 3, 4]),
        ("Date,A,DAY\n2024-01-02,1,60\n2024-01-03,3,61\n", "DAY may not be", "assets", ("A", "DAY"), [1, 60, 3, 61]),
        (CANDLES, "high under Hoch and its low under Tief", "close", "Schluss", [102, 101]),
        (CANDLES, "high under Hoch", "assets", ("Hoch", "Tief"), [103, 99, 104, 100]),
        (
            "Date,Dernier,Variation %\n2024-01-02,1,-2%\n2024-01-03,3,4%\n",
            "Variation % may not",
            "close",
            "Dernier",
            [1, 3],
        ),
        ("Date,Close,Close.1\n2024-01-02,1,2\n2024-01-03,3,4\n", "both Close and Close.1", "close", "Close.1", [2, 4]),
        (
            LONG.replace("ticker", "Firm"),
            "'2024-02-01' on line 5, with a second",
            "ticker_column",
            "Firm",
            np.ravel(CLOSES).tolist(),
        ),
        ("Date,A,B\n2024-01-02,1,-2\n2024-01-03,3,4\n", "'-2' on line 2 as the price of B", "assets", ("A",), [1, 3]),
        ("t,A\n1704412900,1\n1704412800,2\n", "no heading such as Date", "date_column", "t", [2, 1]),
    ],
)
def test_a_column_in_doubt_asks_for_the_key_that_settles_it(content, cause, key, value, closes):
    with pytest.raises(RequestError, match=f"{cause}.*env.kwargs.{key}"):
        read(content)
    assert read(content, **{key: value}).values.ravel().tolist() == closes


@pytest.mark.parametrize(
    "dates", ["24-01-02 24-01-15 24-02-01", "24/01/02 24/01/15 24/02/01", "24-Jan-02 24-Jan-15 24-Feb-01"]
)
def test_two_digits_in_front_may_be_the_year(dates):
    content = "Date,A\n" + "".join(f"{date},1\n" for date in dates.split())
    with pytest.raises(RequestError, match=r"on line 2, which could have the year first; set env.kwargs.year_first"):
        read(content)
    assert read(content, year_first=True).dates == [datetime(2024, 1, 2), datetime(2024, 1, 15), datetime(2024, 2, 1)]
    assert read(content, day_first=True).dates == [datetime(2001, 2, 24), datetime(2002, 1, 24), datetime(2015, 1, 24)]


def test_every_column_that_is_not_read_is_named(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("rlexp"), "propagate", True)
    with caplog.at_level(logging.INFO, "rlexp"):
        read(",Date,Year,A,Gone,Note,\n0,2024-01-02,2024,1,,x,\n1,2024-01-03,2024,2,,y,\n")
    assert "Columns read: Date, A. Not read: (column 1), Year, Gone, Note." in caplog.text


def test_times_of_day_are_ordered_across_columns_halves_and_zones():
    assert read("Date,Time,A\n2024-01-05,1:00 PM,3\n2024-01-05,9:30 AM,2\n").values.ravel().tolist() == [2, 3]
    assert read("Time,A\n2024-10-27 02:10+01:00,3\n2024-10-27 02:30+02:00,2\n").values.ravel().tolist() == [2, 3]


@pytest.mark.parametrize("content", [LONG, YFINANCE])
def test_features_assets_and_dates_can_be_chosen(content):
    prices = read(content, assets=("Société", "ACME"), features=("Volume",), first_date=DATES[1])
    assert prices.values.tolist() == [[[18, 20], [1200, 2000]], [[19.5, 30], [987.125, 3000]]]
    assert read(content, assets=("ACME",), last_date=DATES[1]).values.ravel().tolist() == [1234.5, 1200]


def test_one_assets_file_gives_its_adjusted_close_unless_told_otherwise():
    content = "Date,Open,Close,Adj Close,Volume\n2024-01-05,1,2,3,4\n2024-01-08,5,6,7,8\n"
    assert read(content).values.ravel().tolist() == [3, 7]
    assert read(content, close="open").values.ravel().tolist() == [1, 5]


def test_gaps_are_filled_from_the_past_only():
    prices = read("Date,A,B\n2024-01-01,1,\n2024-01-02,2,5\n2024-01-03,,6\n2024-01-04,NA,7\n", fill_gaps=True)
    assert np.array_equal(prices.values[..., 0], [[2, 5], [2, 6], [2, 7]])


@pytest.mark.parametrize(
    ("content", "option", "if_true", "if_false"),
    [
        ("Date,A\n01/02/2024,1\n02/01/2024,2\n", "day_first", [2, 1], [1, 2]),
        ('Date,A\n2024-01-01,"1,234"\n2024-01-02,"1,500"\n', "decimal_comma", [1.234, 1.5], [1234, 1500]),
        ("Date;A\n2024-01-01;1.234\n2024-01-02;1.500\n", "decimal_comma", [1234, 1500], [1.234, 1.5]),
        ("Date\tA\n2024-01-01\t987\n2024-01-02\t1.002\n", "decimal_comma", [987, 1002], [987, 1.002]),
    ],
)
def test_what_is_ambiguous_asks_for_the_key_that_settles_it(content, option, if_true, if_false):
    with pytest.raises(RequestError, match=rf"on line \d.*set env.kwargs.{option} to true or false"):
        read(content)
    assert [read(content, **{option: value}).values.ravel().tolist() for value in (True, False)] == [if_true, if_false]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "has no heading such as Date"),
        ("".join(ROWS), {}, "has no heading such as Date"),
        (b"PK\x03\x04", {}, "save it as CSV"),
        (HEADER + ROWS[0], {}, "fewer than two dates"),
        (CLEAN, {"first_date": datetime(2030, 1, 1)}, "from env.kwargs.first_date to last_date"),
        (CLEAN.replace("1234.5", "1,234.5"), {}, "more cells than headings on line 2"),
        (CLEAN.replace("1200", "12OO"), {}, "'12OO' on line 3 as the price of ACME, which is not a number"),
        (CLEAN.replace("1200", '"1200,5"'), {}, "'1200,5' .* not a number with a decimal point"),
        (CLEAN.replace("1200", "0"), {}, "on line 3 as the price of ACME, and a price must be above 0"),
        (CLEAN.replace("1200", "1e999"), {}, "too large"),
        (CLEAN.replace("1200", ""), {}, "'2024-01-31' on line 3, but no price of ACME.*fill_gaps=true"),
        (CLEAN.replace("01-05", "01-55"), {}, "'2024-01-55' on line 2, which is not a date"),
        (CLEAN.replace("-01-", "-21-"), {}, "'2024-21-05' on line 2"),
        (CLEAN.replace("-01-", "-21-").removeprefix("Date"), {}, "'2024-21-05' on line 2"),
        (CLEAN.replace("02-01", "02-30"), {}, "'2024-02-30' on line 4, which is not a date"),
        (CLEAN.replace("02-01", "01-31"), {}, "'2024-01-31' on line 4, with a second price"),
        ("Date,A\n13/01/2024,1\n01/14/2024,2\n", {}, "on line 3, which is not a date with the day first"),
        (CLEAN.replace("Société", "ACME"), {}, r"ACME \(column 3\) may not be an asset"),
        ("Date,A,Date,B\n2024-01-02,1,2024-01-03,2\n2024-01-03,3,2024-01-04,4\n", {}, "other dates under Date"),
        (f"{CLEAN}2024-02-02;5;6\n2024-02-05,7,8\n", {}, "'2024-02-02;5;6' on line 5, which is not a date"),
        ("Date,A\n99-01-04,1\n99-01-05,2\n", {}, "env.kwargs.year_first"),
        (LONG.replace("close", "settle"), {}, "no Close column.*env.kwargs.close"),
        (LONG, {"features": ("volumes",)}, "Did you mean volume?"),
        (CLEAN, {"assets": ("ACNE",)}, "Did you mean ACME?"),
    ],
)
def test_what_cannot_be_read_is_named(content, options, message):
    with pytest.raises(RequestError, match=f"The price file prices.csv .*{message}"):
        read(content, **options)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("Date,Open,Close,Volume\n2024-01-02,1,2,300\n2024-01-03,2,400\n", {}, "fewer cells than headings on line 3"),
        ("Date Close Adj Close Volume\n2024-01-02 1 2 300\n2024-01-03 2 3 400\n", {}, "fewer cells than headings"),
        ("Date,A\n12/31/62,1\n12/31/91,2\n", {}, "'12/31/62' on line 2, whose century"),
        ("Date,A,B\n2024-01-02,1,70p\n2024-01-03,2,71p\n", {"assets": ("A", "B")}, "'70p' on line 2 as the price of B"),
    ],
)
def test_what_would_give_wrong_prices_is_refused_with_its_place(content, options, message):
    with pytest.raises(RequestError, match=message):
        read(content, **options)


def test_four_tickers_that_move_together_are_not_taken_for_candles():
    assert read(CANDLES.replace("Eröffnung;Hoch;Tief;Schluss", "A;B;C;D")).assets == ["A", "B", "C", "D"]
