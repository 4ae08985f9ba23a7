from datetime import date

import numpy as np
import pandas as pd
import pytest

from service.datasets.load import feature_positions
from tests.service.datasets.expect import codes, records, refused

TRIAL = records(
    age=[10, None, 40, 1000, 10],
    city=["Oslo", "None", None, "Rome", "Oslo"],
    smokes=[True, False, True, True, False],
    y=[1, 2, 3, None, 5],
)


def test_rows_with_no_target_go_before_gaps_are_filled(loader):
    found = loader.train(records=TRIAL, target="y")
    assert found.feature_names == ["age", "city=None", "city=Oslo", "city=(missing)", "smokes"]
    assert found.x.tolist() == [[10, 0, 1, 0, 1], [20, 1, 0, 0, 0], [40, 0, 0, 1, 1], [10, 0, 1, 0, 0]]
    assert (found.y.tolist(), found.source_rows.tolist()) == ([1, 2, 3, 5], [0, 1, 2, 4])
    assert found.level_features == {"city": [1, 2, 3]}
    assert codes(found.notices) == ["rows_dropped", "values_imputed", "values_imputed"]
    assert all(notice.message.startswith("1 ") for notice in found.notices)


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize(("level_count", "is_sparse"), [(5, False), (700, True)])
def test_levels_agree_with_pandas_and_wide_tables_stay_sparse(loader, drop_first, level_count, is_sparse):
    random = np.random.default_rng(0)
    shops = [f"s{number}" for number in random.integers(level_count, size=2000)]
    frame = pd.DataFrame({"shop": shops, "size": random.normal(size=2000), "y": 1.0})
    expected = pd.get_dummies(frame[["shop"]], prefix_sep="=", drop_first=drop_first).assign(size=frame["size"])
    loader.upload(frame.to_csv(index=False))
    found = loader.train(target="y", drop_first_level=drop_first)
    assert found.feature_names == list(expected.columns)
    assert isinstance(found.x, np.ndarray) != is_sparse
    np.testing.assert_array_equal(found.x.toarray() if is_sparse else found.x, expected.to_numpy(float))
    dense = loader.train(target="y", drop_first_level=drop_first, allow_sparse=False).x
    np.testing.assert_array_equal(dense, expected.to_numpy(float))

    later = loader.match(records=records(size=[3] * 100, shop=["new", *shops[1:100]]))
    assert isinstance(later.x, np.ndarray) != is_sparse
    np.testing.assert_allclose((later.x.toarray() if is_sparse else later.x)[0], [*dense.mean(axis=0)[:-1], 3])
    assert codes(later.notices) == ["unseen_level"]


def test_a_table_that_explodes_into_levels_is_refused(loader):
    loader.upload("code,y\n" + "".join(f"c{row},1\n" for row in range(3000)))
    loader.limit(max_memory_bytes=10**7)
    assert loader.train(target="y", categorical=["code"]).x.nnz == 3000
    with refused("data.dataset_id", "'code'", "REGFIT_MAX_MEMORY_BYTES", code="limit_exceeded"):
        loader.train(target="y", categorical=["code"], allow_sparse=False)


def test_records_with_keys_of_their_own_are_refused_before_they_are_spread(loader):
    loader.limit(max_memory_bytes=10**7)
    with refused("data.records", code="limit_exceeded"):
        loader.train(records=[{f"k{row}": 1} for row in range(1000)], target="k0")


def test_a_stray_word_is_an_error_unless_the_column_is_categorical_or_unused(loader):
    table = records(dose=[1, 2.5, "4o", 1], age=[1, 2, 3, 4], y=[1, 2, 3, 4])
    with refused("data.records", "Row 2", "'dose'", "categorical") as caught:
        loader.train(records=table, target="y")
    assert "4o" not in caught.value.message
    assert loader.train(records=table, target="y", exclude=["dose"]).feature_names == ["age"]
    found = loader.train(records=table, target="y", categorical=["dose"])
    assert found.feature_names == ["dose=1", "dose=2.5", "dose=4o", "age"]
    with refused("data.target", "Row 2", "'dose'"):
        loader.train(records=table, target="dose")


def test_none_among_numbers_is_a_stray_word(loader):
    with refused("data.records", "Row 1"):
        loader.train(records=records(a=[1, "None", 3], y=[1, 2, 3]), target="y")


def test_numbers_sent_as_text_are_read_with_a_warning(loader):
    found = loader.train(records=records(a=["1.5", "2"], y=[1, 2]), target="y")
    assert (found.x.tolist(), codes(found.notices)) == ([[1.5], [2]], ["read_as_numbers"])


@pytest.mark.parametrize(
    ("target", "categorical", "names"),
    [(["b", "a"], None, ["a", "b"]), ([True, False], None, ["false", "true"]), ([10, 9], ["y"], ["9", "10"])],
)
def test_targets_that_are_classes(loader, target, categorical, names):
    found = loader.train(records=records(a=[1, 2], y=target), target="y", categorical=categorical)
    assert (found.y, found.labels.names, found.labels.codes.tolist()) == (None, names, [1, 0])
    assert loader.match(records=records(a=[1], y=target[:1]), with_target=True).labels.names == names[1:]


def test_columns_with_a_role_are_never_features(loader):
    loader.upload(
        "key,w,o,g,f,t,a,y\n007,1,5,u,10,2024-03-01,1,1\n008,,,,,,2,\n"
        "12345678901234567891,2,6,v,9,2024-01-01,3,2\n,0,7,u,9,2024-02-01,4,3\n"
    )
    roles = {"weight": "w", "offset": "o", "group": "g", "fold": "f", "time": "t", "id": "key"}
    found = loader.train(target="y", **{f"{role}_column": name for role, name in roles.items()})
    assert found.feature_names == ["a"]
    assert (found.weights.tolist(), found.offset.tolist()) == ([1, 2, 0], [5, 6, 7])
    assert (found.group_ids.tolist(), found.fold_ids.tolist()) == ([0, 1, 0], [1, 0, 0])
    assert np.argsort(found.times).tolist() == [1, 2, 0]
    assert found.ids == ["007", "12345678901234567891", ""]

    later = loader.match(records=records(a=[1], o=[2], key=[2**60 + 1]))
    assert (later.offset.tolist(), later.ids, later.weights) == ([2], [str(2**60 + 1)], None)
    with refused("data.offset_column", "'o'"):
        loader.match(records=records(a=[1]))
    scored = loader.match(records=records(a=[1, 2], o=[2, 3], w=[4, 5], y=[None, 6]), with_target=True)
    assert (scored.y.tolist(), scored.weights.tolist(), scored.x.tolist()) == ([6], [5], [[2]])


@pytest.mark.parametrize(
    ("options", "field", "words"),
    [
        ({"target": None}, "target", "'city'"),
        ({"target": "smoke"}, "target", "Did you mean 'smokes'"),
        ({"features": ["age", "y"]}, "features", "`target`"),
        ({"features": ["age", "age"]}, "features", "twice"),
        ({"features": ["age"], "exclude": ["city"]}, "exclude", "not both"),
        ({"features": ["age"], "categorical": ["city"]}, "categorical", "ignored"),
        ({"exclude": ["height"]}, "exclude", "'height'"),
        ({"exclude": ["age", "city", "smokes"]}, "features", "No column"),
        ({"weight_column": "y"}, "weight_column", "is the target"),
        ({"weight_column": "age"}, "weight_column", "Row 1"),
        ({"group_column": "city"}, "group_column", "Row 2"),
        ({"records": [{"a": [1], "y": 1}]}, "records", "Row 0 of column 'a'"),
        ({"records": [{"a": 1e200, "y": 1}]}, "records", "overflow"),
        ({"records": [{"a": 1, "y": None}]}, "target", "no values"),
        ({"records": [{}]}, "records", "no rows"),
    ],
)
def test_bad_options_are_named(loader, options, field, words):
    with refused(f"data.{field}", words):
        loader.train(**{"records": TRIAL, "target": "y"} | options)


def test_features_sets_the_order_and_names_find_their_positions(loader):
    found = loader.train(records=TRIAL, target="y", features=["smokes", "city", "age"])
    assert [feature_positions(name, found, "f") for name in ("age", "city", "city=Oslo")] == [[4], [1, 2, 3], [2]]
    with refused("f", "'smokes'"):
        feature_positions("height", found, "f")


def test_ids_dates_and_row_numbers_are_left_out_with_a_warning(loader):
    rows = [f"{row},name {row},2024-01-{row + 1:02},,{row % 3},1" for row in range(12)]
    described = loader.upload("\n".join([",name,day,blank,a,y", *rows]))
    assert [column.type for column in described.columns] == ["row_number", "text", "date", "empty", "number", "number"]
    found = loader.train(target="y")
    assert found.feature_names == ["a"]
    assert codes(found.notices) == codes(described.warnings) == ["columns_left_out"] * 4
    assert loader.train(target="y", features=["column_0", "name"]).x.shape == (12, 13)


def test_levels_that_look_alike_are_kept_apart_with_a_warning(loader):
    found = loader.train(records=records(gene=["Aa", "AA", "Aa"], y=[1, 2, 3]), target="y")
    assert (found.feature_names, codes(found.notices)) == (["gene=AA", "gene=Aa"], ["similar_levels"])


def test_a_constant_column_stays_constant_when_its_gaps_are_filled(loader):
    assert set(loader.train(records=records(a=[0.1, 0.1, 0.1, None], y=[1] * 4), target="y").x[:, 0]) == {0.1}


def test_later_rows_match_by_name_and_take_the_training_means(loader):
    loader.train(records=TRIAL, target="y")
    later = loader.match(records=records(extra=["x", 1], smokes=["TRUE", None], city=[" Oslo ", None], age=[None, 3]))
    assert later.x.tolist() == [[20, 0, 1, 0, 1], [3, 0, 0, 1, 0.5]]
    with refused("data.records", "'city'"):
        loader.match(records=records(age=[1], smokes=[True]))
    with refused("data.records", "Row 0", "'age'"):
        loader.match(records=records(age=["old"], city=["Oslo"], smokes=[True]))
    with refused("data.features", "ignored"):
        loader.match(records=TRIAL, features=["age"])


def test_a_code_matches_however_it_is_typed(loader):
    loader.upload("code,y\n020,1\n100,2\n020,3\n")
    assert loader.train(target="y", categorical=["code"]).feature_names == ["code=020", "code=100"]
    for code in (20, "020"):
        assert loader.match(records=[{"code": code}]).x.tolist() == [[1, 0]]


DAYS = [date(2024, 1, 2), date(2023, 12, 25), date(2024, 3, 1)]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y", "%d %B %Y", "%b %d, %Y"),
        *("%d%b%Y", "%A, %B %d, %Y", "%Y-%m-%dT00:00:00Z", "%Y-%m-%d 02:00:00+02:00", "%m/%d/%Y 12:00 AM"),
    ],
)
def test_dates_in_usual_spellings(loader, spelling):
    table = records(day=[day.strftime(spelling) for day in DAYS], a=[1, 2, 3], y=[1, 2, 3])
    assert loader.train(records=table, target="y").feature_names == ["a"]
    days = [(day - date(1970, 1, 1)).days for day in DAYS]
    assert loader.train(records=table, target="y", time_column="day").times.tolist() == days
    assert loader.train(records=table, target="y", features=["day"]).x[:, 0].tolist() == days
    assert loader.match(records=table[:1]).x.tolist() == [days[:1]]


def test_an_ambiguous_date_matters_only_when_it_is_used(loader):
    table = "day,a,y\n01/02/2024,1,1\n02/01/2024,2,2\n"
    loader.upload(table)
    assert loader.train(target="y").feature_names == ["a"]
    with refused("data.time_column", "Row 0", "date_order"):
        loader.train(target="y", time_column="day")
    for order, gap in (("day_first", -30), ("month_first", 30)):
        loader.upload(table, date_order=order)
        assert np.diff(loader.train(target="y", time_column="day").times).tolist() == [gap]


@pytest.mark.parametrize("levels", [["10-19", "20-29"], ["Jan", "May"], ["1Story", "2Story"], ["1.2.3", "1.2.4"]])
def test_text_that_resembles_dates_or_numbers_stays_text(loader, levels):
    found = loader.train(records=records(a=levels, y=[1, 2]), target="y")
    assert found.feature_names == [f"a={level}" for level in levels]
