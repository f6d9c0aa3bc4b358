"""Write known tables as people save them, and read them back: `python tests/support/fuzz_csv.py CASES`."""

import random
import tempfile
from pathlib import Path

import numpy as np
import seeded

import chanford as cf

NAMES = [
    "x",
    "y",
    "depth",
    "flow rate",
    "größe",
    "price, net",
    "a;b",
    "t (s)",
    "x1",
    "#id",
    'the "best"',
    "%",
]
TITLES = [
    "Gauge 7",
    "Report",
    "Exported 2024-03-01 12:00",
    "# made by a logger",
    "# rate: 2.5",
    "",
    "",
    "Tab. 3",
]
TITLES += [
    "Sales, by region",
    "Source: survey; wave 2",
    '5" nails',
    "# a, b; c",
    "Année 2020",
    "2024",
    "# 1,2,3",
]
WORDS = ["north", "süd", "a b", "x,y", "p;q", "two\nlines", 'said "no"']
JUNK = [
    b'"',
    b",",
    b";",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"\xef\xbb\xbf",
    b"#",
    b"sep=",
    b" ",
    b"\t",
    b"9" * 5000,
]
JUNK += [
    "\u00b2".encode(),
    "\u0663".encode(),
    b"\x0c",
    b"\x1c",
    b"1e999",
    b"-",
    b".",
    b"sep=\xc3\xa9\n",
    b"\\",
]


def numbers(rng, rows):
    match rng.randrange(4):
        case 0:
            return [str(rng.randrange(-50, 5000)) for _ in range(rows)]
        case 1:
            return [repr(rng.gauss(0, 1) * 10 ** rng.randrange(-8, 8)) for _ in range(rows)]
    decimals, scale = rng.randrange(1, 5), rng.choice([1, 100])
    return [f"{rng.gauss(0, scale):.{decimals}f}" for _ in range(rows)]


def saved_table(rng):
    """A file's bytes, and the names (or None) and values of its numeric columns."""
    rows, width = rng.choice([2, 3, 5, 20, 100]), rng.choice([1, 2, 2, 3, 4, 7])
    sep = rng.choice(",,;;\t|")
    mark = rng.choice(".,") if sep != "," and width > 1 else "."
    table = [list(row) for row in zip(*(numbers(rng, rows) for _ in range(width)), strict=True)]
    if width > 1 and rows > 3 and rng.random() < 0.3:
        table[rng.randrange(rows)][rng.randrange(width)] = "nan"
    if width > 1 and rows > 5 and rng.random() < 0.2:
        table[rng.randrange(1, rows - 1)] = ["nan"] * width
    values, gap = np.array(table, float), rng.choice(["", "NA", "NaN", "#N/A"])
    table = [[cell.replace(".", mark).replace("nan", gap) for cell in row] for row in table]
    names = rng.sample(NAMES, width) if rng.random() < 0.8 else None
    if names:
        table.insert(0, list(names))
        if rng.random() < 0.3:
            place = rng.randrange(width + 1)
            for k, row in enumerate(table):
                row.insert(place, rng.choice(WORDS) if k else "note")
        if rng.random() < 0.2:
            table = [[str(k - 1) if k else "", *row] for k, row in enumerate(table)]

    always, joint, end = rng.random() < 0.15, sep + " " * (rng.random() < 0.15), sep * (rng.random() < 0.1)

    def line(cells):
        special = {sep, '"', "\n"}
        quoted = ['"' + c.replace('"', '""') + '"' if always or special & set(c) else c for c in cells]
        return joint.join(quoted) + end

    lines, titles = list(map(line, table)), rng.sample(TITLES, rng.choice([0, 0, 1, 2, 4]))
    if not names or len(table[0]) == 1:  # where other titles cannot be told from the table
        titles = [title for title in titles if title[:1] in "#"]
        if len(table[0]) == 1:  # and a comment with more cells than that is a header, as np.savetxt writes it
            titles = [title for title in titles if "," not in title]
    elif rng.random() < 0.3:  # a spreadsheet fills them up to the table's width
        titles = [line([title] + [""] * (len(table[0]) - 1)) for title in titles]
    if rng.random() < 0.2 and len(table[0]) > 1:  # in a file of one column, a blank line is a missing value
        lines.insert(rng.randrange(1, len(lines) + 1), "")
    empty_rows = rng.choice([0, 0, 0, 3 * (len(table[0]) > 1)])  # which `keep_empty_rows=True` keeps
    lines += [sep * (len(table[0]) - 1)] * empty_rows
    values = np.vstack([values, np.full((empty_rows, width), np.nan)])
    newline = rng.choice(["\n", "\n", "\r\n", "\r"])
    text = newline.join([f"sep={sep}"] * (rng.random() < 0.05) + titles + lines) + newline * rng.randrange(
        3 if len(table[0]) > 1 else 2
    )
    return text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])), names, values


def garbled(rng, content):
    for _ in range(rng.randrange(1, 5)):
        start = rng.randrange(min(len(content), 200) + 1)
        stop = rng.choice([start, start, start + 1, start + 10, len(content)])
        content = content[:start] + rng.choice(JUNK) + content[stop:]
    return content


def check(seed):
    """A file gives the table that was saved, or one of our own errors. Garbage gives no other error."""
    rng = random.Random(seed)
    content, names, values = saved_table(rng)
    is_garbled = rng.random() < 0.3
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "table.csv")).write_bytes(garbled(rng, content) if is_garbled else content)
        try:
            file = cf.csv(path, keep_empty_rows=True)
            found = cf.Variance(nan_policy="omit").update(file, columns=names, threads=1)
        except (ValueError, TypeError) as error:
            if type(error) not in (ValueError, TypeError):  # a library's own, such as UnicodeError
                raise
            return "garbled" if is_garbled else "refused"
    if is_garbled:
        return "garbled"
    expected = cf.Variance(nan_policy="omit").update(values)
    assert np.array_equal([found.count, found.n_omitted], [expected.count, expected.n_omitted]), content[:200]
    assert np.allclose(found.mean(), expected.mean(), rtol=0, atol=1e-14 * np.nanmax(abs(values))), content[
        :200
    ]
    return "read"


if __name__ == "__main__":
    seeded.run(check)
