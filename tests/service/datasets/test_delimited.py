import gzip

import numpy as np
import pytest

from tests.service.datasets.expect import codes, refused

CLEAN = "size,city,rate,y\n1200.5,Malmö,0.25,1\n-3,None,,2\n7,Malmö,1.125,3\n8.25,Évry,2,4\n"
HEADER, BODY = CLEAN.split("\n", 1)
NAMES = ["size", "city=Malmö", "city=None", "city=Évry", "rate"]
X = [[1200.5, 1, 0, 0, 0.25], [-3, 0, 1, 0, 1.125], [7, 1, 0, 0, 1.125], [8.25, 0, 0, 1, 2]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def each_cell(change, delimiter=","):
    return "".join(delimiter.join(map(change, line.split(","))) + "\n" for line in CLEAN.splitlines())


def numbered(header):
    return "".join([f"{header}\n", *(f"{row + 1},{line}\n" for row, line in enumerate(BODY.splitlines()))])


SAVED = {
    "clean": (CLEAN, []),
    "gzip": (gzip.compress(CLEAN.encode()), []),
    "decimal commas": (GERMAN, []),
    "thousands points": (GERMAN.replace("1200", "1.200"), []),
    "thousands spaces": (GERMAN.replace("1200", "1\N{NO-BREAK SPACE}200"), []),
    "thousands commas": (CLEAN.replace("1200.5", '"1,200.5"'), []),
    "quoted decimal commas": (each_cell(lambda cell: '"' + cell.replace(".", ",") + '"'), []),
    "tabs": (CLEAN.replace(",", "\t"), []),
    "pipes": (CLEAN.replace(",", "|"), []),
    "aligned": (each_cell(lambda cell: f"{cell or '?':>8}", " "), []),
    "bom": (CLEAN.encode("utf-8-sig"), []),
    "utf-16": (CLEAN.replace(",", "\t").encode("utf-16"), []),
    "windows-1252": (CLEAN.encode("cp1252"), ["encoding_assumed"]),
    "decomposed accents": (CLEAN.replace("ö", "o\N{COMBINING DIAERESIS}", 1), []),
    "crlf": (CLEAN.replace("\n", "\r\n"), []),
    "cr": (CLEAN.replace("\n", "\r"), []),
    "no last newline": (CLEAN.strip(), []),
    "title": (f"Sales by city\n\n{CLEAN}", ["title_skipped"]),
    "padded title": (f"Sales by city,,,\n,,,\n{CLEAN}", ["title_skipped"]),
    "title with commas": (f"Sales, by city, 2024\n{CLEAN}", ["title_skipped"]),
    "separator line": (f"sep=;\n{GERMAN}", ["title_skipped"]),
    "units": (f"{HEADER}\nm²,,%,kg\n{BODY}", ["units_skipped"]),
    "empty rows": (CLEAN.replace("\n", "\n\n,,,\n"), []),
    "blank rows": (CLEAN.replace("\n", "\n  \n"), []),
    "padded": (each_cell(lambda cell: f"  {cell} "), []),
    "padded quotes": (each_cell(lambda cell: f' "{cell}" '), []),
    "NA": (CLEAN.replace(",,", ",NA,"), []),
    "question mark": (CLEAN.replace(",,", ", ?,"), []),
    "dash": (CLEAN.replace(",,", ",-,"), []),
    "true minus": (CLEAN.replace("-", "\N{MINUS SIGN}"), []),
    "trailing delimiter": (CLEAN.replace("\n", ",\n"), []),
    "trailing delimiter below the header": (HEADER + "\n" + BODY.replace("\n", ",\n"), []),
    "total": (f"{CLEAN}Total,,3.375,10\n", ["footer_skipped"]),
    "note": (f"{CLEAN}\nSource: a survey\n", ["footer_skipped"]),
    "padded note": (f"{CLEAN}Source: a survey,,,\n", ["footer_skipped"]),
    "comment": (CLEAN.replace("\n7", "\n# checked\n7"), ["comments_skipped"]),
    "pandas index": (numbered(f",{HEADER}"), ["columns_left_out"]),
    "R row names": (numbered(HEADER), ["columns_left_out"]),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(loader, name):
    content, warnings = SAVED[name]
    assert codes(loader.upload(content).warnings) == warnings
    found = loader.train(target="y")
    assert (found.feature_names, found.x.tolist(), found.y.tolist()) == (NAMES, X, [1, 2, 3, 4])


def test_the_reply_describes_each_column(loader):
    described = loader.upload(CLEAN.replace("8.25", "eight"))
    assert (described.format, described.rows, described.column_count) == ("csv", 4, 4)
    size, city, rate, _ = (column.model_dump(exclude_none=True) for column in described.columns)
    assert city == {"name": "city", "type": "text", "missing": 0, "level_count": 3, "levels": ["Malmö", "None", "Évry"]}
    assert rate == {"name": "rate", "type": "number", "missing": 1, "minimum": 0.25, "maximum": 2}
    assert (size["type"], codes(described.warnings)) == ("mixed", ["bad_cell"])
    assert "Row 3 of column 'size'" in described.warnings[0].message


def test_aligned_columns_with_no_header(loader):
    described = loader.upload('18.0   8   130.0\t"ford torino"\n25.0   4   ?    \t"ford pinto"\n9.0   8   190.\t"hi"\n')
    assert codes(described.warnings) == ["no_header"]
    found = loader.train(target="column_0")
    assert found.x[:, :2].tolist() == [[8, 130], [4, 160], [8, 190]]
    assert found.feature_names[2] == "column_3=ford pinto"


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,200.50", "($3.00)", "-$4"], [1200.5, -3, -4]),
        (["12,5 €", "1.200,00 €", "0"], [12.5, 1200, 0]),
        (["12.3%", "7%", "0"], [0.123, 0.07, 0]),
        (["1.50-", "+2", "1E3"], [-1.5, 2, 1000]),
        (["1'200.5", "12,34,567", "\N{FULLWIDTH DIGIT FIVE}"], [1200.5, 1234567, 5]),
    ],
)
def test_formatted_numbers(loader, cells, numbers):
    loader.upload("a\ty\n" + "".join(f"{cell}\t1\n" for cell in cells))
    assert loader.train(target="y").x[:, 0].tolist() == numbers


@pytest.mark.parametrize("stray", ["0x1F", "5%", "€5", "inf", "1_000", "1e400", "true"])
@pytest.mark.parametrize("rows", ["1,1\n2,1\n", "1.5,1\n2.25,1\n"], ids=["integers", "fractions"])
def test_a_cell_unlike_the_others_is_never_retyped(loader, stray, rows):
    loader.upload("a,y\n" + rows * 2000 + f"{stray},1\n")
    with refused("data.dataset_id", "Row 4000 of column 'a'"):
        loader.train(target="y")


@pytest.mark.parametrize(
    ("content", "field", "parameter", "options", "y"),
    [
        ("a;y\n1;1,234\n2;5,678\n", "body", "decimal=", {"decimal": "comma"}, [1.234, 5.678]),
        ("a;y\n1;1,234\n2;5,678\n3;-\n", "body", "decimal=", {"decimal": "point"}, [1234, 5678]),
        ("a;y\n1;1.234\n2;678\n", "body", "decimal=", {"decimal": "comma"}, [678, 1234]),
        ("y\n1,5\n2,5\n", "delimiter", "delimiter=", {"delimiter": "semicolon"}, [1.5, 2.5]),
        ("y,2019,2020\nu,1,2\nv,3,5\n", "header", "header=", {"header": True}, ["u", "v"]),
        ("a,y\n1,Ѓа\n2,Да\n".encode("cp1251"), "encoding", "`encoding`", {"encoding": "cp1251"}, ["Ѓа", "Да"]),
        ("a,y\n1,2\n".encode("utf-16-le"), "encoding", "`encoding`", {"encoding": "utf-16-le"}, [2, 2]),
    ],
)
def test_an_ambiguity_names_the_parameter_that_settles_it(loader, content, field, parameter, options, y):
    with refused(field, parameter):
        loader.upload(content)
    column = next(column for column in loader.upload(content, **options).columns if column.name == "y")
    assert (column.levels or [column.minimum, column.maximum]) == y


def test_other_columns_settle_the_decimal_mark(loader):
    loader.upload("a;y\n0,5;1.234\n1,250;678\n")
    found = loader.train(target="y")
    assert (found.x.tolist(), found.y.tolist()) == ([[0.5], [1.25]], [1234, 678])
    loader.upload("a;y\n0.5;1.234\n1.25;678\n")
    assert loader.train(target="y").y.tolist() == [1.234, 678]


def test_a_no_break_space_makes_no_new_level(loader):
    assert loader.upload("a,y\nNew York,1\nNew\N{NO-BREAK SPACE}York,2\n").columns[0].levels == ["New York"]


def test_numbers_can_be_names(loader):
    assert [column.name for column in loader.upload("y,900,902\n1,0.5,7\n2,0.25,8\n").columns] == ["y", "900", "902"]


def test_skip_rows_and_header_overrule_what_the_file_suggests(loader):
    assert loader.upload(f"a,b,c,d\n{CLEAN}", skip_rows=1).rows == 4
    assert loader.upload(CLEAN, header=False).rows == 5


def test_repeated_names_are_told_apart(loader):
    described = loader.upload("a,a,a_2,\n1,2,3,4\n")
    assert [column.name for column in described.columns] == ["a", "a_3", "a_2", "column_3"]
    assert codes(described.warnings) == ["columns_renamed"]


def test_quotes_hold_delimiters_and_line_breaks(loader):
    described = loader.upload('a,y\n"u, v",1\n"two\nlines",2\n"5"" nail",3\n')
    assert described.columns[0].levels == ['5" nail', "two\nlines", "u, v"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no rows"),
        ("a,y\n", "no rows"),
        (f"{CLEAN}1,u,2\n3,v,4,5\n", "Line 6 has 3"),
        (f"{CLEAN}1,u,2,3,4\n", "Line 6 has 5"),
        (f"{CLEAN}Second part\n3,v,4,5\n", "Line 6 has 1"),
        ('y,a\n1,u\n2,"v\n3,w\n', "Line 3 opens a quote"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(loader, content, words):
    with refused("body", words):
        loader.upload(content)


@pytest.mark.parametrize("shape", [(20, 1500), (25_000, 3)])
def test_wide_and_tall_files_keep_every_digit(loader, shape):
    table = np.random.default_rng(0).normal(size=shape)
    lines = [[f"c{column}" for column in range(shape[1])], *table.tolist()]
    loader.upload("\n".join(",".join(map(str, line)) for line in lines))
    found = loader.train(target="c0")
    np.testing.assert_array_equal(found.x, table[:, 1:])
    assert found.x.flags.c_contiguous
