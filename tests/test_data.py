import csv
import io
import json
import re
import tracemalloc

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctrlcot.config import Dataset, DataSource, read_yaml, validated
from ctrlcot.console import UserError
from ctrlcot.data.problems import load_problems
from ctrlcot.data.splits import load_splits, split
from ctrlcot.data.synthetic import synthetic
from ctrlcot.grading.grader import grade
from ctrlcot.task import Problem
from tests.conftest import ROOT, read_jsonl, write_jsonl

CLEAN = [("Café: 5, then 20; how many?", "25"), ("Two\nlines", "27")]
ROWS = [{"question": question, "answer": answer} for question, answer in CLEAN]
BODY = '"Café: 5, then 20; how many?",25\n"Two\nlines",27\n'


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(p.question, p.gold) for p in load_problems(DataSource(file=str(tmp_path / name), **options), "x", 0)]


def sizes(**given):
    return Dataset(name="set", train=DataSource(synthetic=1), watch=".", **{"validation_size": 4} | given)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f"question,answer\n{BODY}"),
        ("a.CSV", f"\ufeffProblem , Final Answer\n{BODY}".replace("\n", "\r\n")),
        ("a.csv", f"My problems,\n\nQUESTION,Gold,\n,\n{BODY}\n,,\n"),
        ("a.csv", 'question;answer\n"Café: 5, then 20; how many?";025\n"Two\nlines";27.0\n'),
        ("a.csv", 'question,answer\n"Café: 5,\xa0then 20; how many?",2.50E+01\n"Two\nlines",\uff12\uff17\n'),
        ("a.tsv", 'answer\tquestion\n25\tCafé: 5, then 20; how many?\n27\t"Two\nlines"'),
        ("a.json", "\ufeff" + json.dumps(ROWS, indent=2)),
        ("a.json", "\r\n\r\n".join(map(json.dumps, ROWS))),
        ("a.jsonl", json.dumps([{"Input": question, "target": float(answer)} for question, answer in CLEAN])),
        ("a.jsonl", "\n".join(json.dumps({"problem": q, "solution": f"So $\\boxed{{{a}}}$."}) for q, a in CLEAN)),
    ],
)
def test_files_as_people_save_them_read_as_a_clean_one(tmp_path, name, content):
    assert read(tmp_path, name, content) == CLEAN


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "question,answer\nOne,1\nFive, then six,11\n", "line 3: 3 cells for 2 columns"),
        ("a.csv", 'question,answer\nOne,1\n"Open,2\nThree,3\n', "line 3: not valid CSV"),
        ("a.csv", "question;answer\nHalf of 7;3,5\n", "line 2: the answer 3,5 could be a decimal or a list"),
        ("a.csv", "question,answer\nOne,1\nTwo,\n", "line 3: no value for `answer`"),
        ("a.csv", "question,answer,Answer\nOne,1,2\n", "line 2: both `answer` and `Answer`"),
        ("a.csv", "question,answer\nOne,(5)\n", "line 2: the answer (5) could be a negative number"),
        ("a.csv", "One,1\nTwo,2\n", "no header row"),
        ("a.csv", "question,answer\nCafé,1\n".encode("cp1252"), "line 2: the text is not UTF-8"),
        ("a.jsonl", '{"question": "a", "answer": 1}\n{"question": "b",}\n', "line 2: not valid JSON"),
        ("a.jsonl", '{"question": ["a"], "answer": 1}', "line 1: `question` holds a list"),
        ("a.jsonl", '{"question": "a", "choices": ["2", "1", "5"], "answer": 1}', "give its letter"),
        ("a.json", "\n", "has no rows"),
        ("a.parquet", "text", "not valid Parquet"),
        ("a.xlsx", "", "not a valid workbook"),
        ("a.docx", "", "save it as JSONL"),
    ],
)
def test_a_bad_file_is_refused_with_the_line_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{re.escape(message)}"):
        read(tmp_path, name, content)


@given(st.lists(st.text('ab ,;"\t\n\\|\u2028é', max_size=12).map("Q{}?".format), min_size=1), st.sampled_from(",;\t"))
def test_any_question_survives_a_spreadsheet(tmp_path_factory, questions, mark):
    text = io.StringIO()
    csv.writer(text, delimiter=mark).writerows([("question", "answer"), *((question, 1) for question in questions)])
    assert read(tmp_path_factory.getbasetemp(), "sheet.csv", text.getvalue()) == [(q, "1") for q in questions]


def test_unusual_columns_are_mapped_and_options_join_the_question(tmp_path):
    columns = {"question": ["Body", "Ask"], "answer": ["Result"]}
    assert read(tmp_path, "a.csv", "Body,Ask,Result\nOne.,Why?,2\n", columns=columns) == [("One. Why?", "2")]
    lettered = [("Sky?\nA. red\nB. blue\nC. green", "B")]
    assert read(tmp_path, "a.csv", "question,A,B,C,answer\nSky?,red,blue,green,(b)\n") == lettered
    row = {"question": "Sky?", "choices": ["red", "blue", "green"], "answer": "blue"}
    assert read(tmp_path, "a.jsonl", json.dumps(row)) == lettered


def test_parquet_is_read_as_a_file_and_through_datasets(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    (tmp_path / "set").mkdir()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "set/train.parquet")
    assert read(tmp_path, "a.parquet", (tmp_path / "set/train.parquet").read_bytes()) == CLEAN
    assert [(p.question, p.gold) for p in load_problems(DataSource(hub=str(tmp_path / "set")), "x", 0)] == CLEAN
    with pytest.raises(UserError, match="set test could not be loaded"):
        load_problems(DataSource(hub=str(tmp_path / "set"), split="test"), "x", 0)


def test_a_reference_loses_calculator_notes_diagrams_and_the_answer_line(tmp_path):
    row = {"question": "a\u2028b", "answer": "[asy]draw[/asy]2*600 = <<2*600=1200>>1,200\n#### 1,200"}
    (tmp_path / "a.jsonl").write_text(json.dumps(row, ensure_ascii=False))
    (problem,) = load_problems(DataSource(file=str(tmp_path / "a.jsonl")), "x", 0)
    assert problem == Problem("x-1", "a\u2028b", "1200", "2*600 = 1,200")


@given(st.randoms(), st.integers(0, 9))
def test_splits_are_disjoint_and_do_not_depend_on_the_files_order(rng, seed):
    problems = synthetic(30, 0)
    splits = split(problems, None, sizes(seed=seed))
    assert [len(own) for own in splits.values()] == [6, 4, 10, 10]
    assert {problem for own in splits.values() for problem in own} == set(problems)
    assert (
        split(rng.sample(problems, 30), None, sizes(seed=seed)) == splits != split(problems, None, sizes(seed=seed + 1))
    )


def test_shortest_first_picks_the_training_problems_and_no_others():
    def lengths(splits):
        return sorted(len(problem.question + problem.reference) for problem in splits["a"] + splits["b"])

    whole, short = (
        split(synthetic(30, 0), None, sizes(**own)) for own in ({}, {"train_size": 6, "shortest_first": True})
    )
    assert lengths(short) == lengths(whole)[:6]
    assert (short["test"], short["validation"]) == (whole["test"], whole["validation"])


def test_test_problems_in_the_training_data_and_too_few_problems_are_refused():
    problems = synthetic(30, 0)
    with pytest.raises(UserError, match="1 test problems are in the training data, such as test-1"):
        split(problems, [Problem("test-1", problems[3].question.replace(" ", "\n"), "1")], sizes())
    with pytest.raises(UserError, match="add problems"):
        split(problems[:5], None, sizes())


def test_validation_problems_of_their_own_take_none_from_training_and_overlap_nothing(tmp_path):
    file = write_jsonl(tmp_path / "a.jsonl", [{"question": f"Why {n}?", "answer": n} for n in range(30)])

    def splits(train, test, validation):
        parts = {"train": train, "test": test, "validation": validation}
        sources = {part: DataSource(file=str(file), rows=rows) for part, rows in parts.items()}
        found = load_splits(Dataset(name="set", watch=str(tmp_path), validation_size=5, **sources))
        return {part: {int(problem.gold) for problem in own} for part, own in found.items()}

    found = splits([0, 9], [10, 19], [20, 29])
    assert found["a"] | found["b"] == set(range(10)) and found["test"] == set(range(10, 20))
    assert len(found["validation"]) == 5 and found["validation"] < set(range(20, 30))
    with pytest.raises(UserError, match="2 test problems are in the validation data, such as test-19"):
        splits([0, 9], [10, 19], [18, 29])
    with pytest.raises(UserError, match="1 validation problems are in the training data"):
        splits([0, 9], [20, 29], [9, 19])


def test_the_demos_references_end_on_their_answers():
    problems = synthetic(400, 42)
    assert len({problem.question for problem in problems}) == 400
    assert all(verdict.correct for verdict in grade([p.gold for p in problems], [p.reference for p in problems]))


def test_the_real_data_sets_load_whole_and_their_odd_rows_are_reported(real_data, monkeypatch, capfd):
    monkeypatch.setenv("CTRLCOT_DATA_DIR", str(real_data))
    catalogue = read_yaml(ROOT / "experiments.yaml")["catalogue"]
    loaded = {name: load_splits(validated(Dataset, catalogue["datasets"][name], "")) for name in ("gsm8k", "math")}
    counts = {name: (sum(map(len, own.values())) - len(own["test"]), len(own["test"])) for name, own in loaded.items()}
    assert counts == {"gsm8k": (7473, 1319), "math": (7496, 500)}
    assert re.findall(r"(?:line |train-)(\d+):? (?:is )?left out", capfd.readouterr().err) == [
        "5342",
        "5344",
        "960",
        "1228",
    ]
    math = {problem.id: problem for own in loaded["math"].values() for problem in own}
    assert (math["train-889"].gold, math["train-1012"].gold, math["train-2774"].level) == ("2", "9", None)
    assert all(
        re.fullmatch(r"-?\d+", p.gold) and "<<" not in p.reference for own in loaded["gsm8k"].values() for p in own
    )
    for name, count in {"svamp": 1000, "aime24": 30, "amc23": 40}.items():
        problems = load_problems(validated(DataSource, catalogue["tests"][name], ""), name, 0)
        assert len(problems) == count and all(re.fullmatch(r"0|-?[1-9]\d*", p.gold) for p in problems)


def test_memory_grows_in_proportion_to_the_rows(tmp_path):
    def peak(count):
        file = write_jsonl(tmp_path / "a.jsonl", [{"question": f"Why {n}?", "answer": n} for n in range(count)])
        tracemalloc.start()
        split(load_problems(DataSource(file=str(file)), "x", 0), None, sizes())
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(5000) < 12 * peak(500)


def test_a_range_of_rows_counts_from_0_and_keeps_each_problems_number(tmp_path):
    file = str(write_jsonl(tmp_path / "a.jsonl", [{"question": f"Row {n}?", "answer": n} for n in range(5)]))
    taken = load_problems(DataSource(file=file, rows=[2, 4]), "test", 0)
    assert taken == load_problems(DataSource(file=file), "test", 0)[2:] and taken[0].question == "Row 2?"
    with pytest.raises(UserError, match="has rows 0 to 4, and `rows` ends at 5"):
        load_problems(DataSource(file=file, rows=[2, 5]), "test", 0)
    with pytest.raises(UserError, match="the first and the last row"):
        validated(DataSource, {"file": file, "rows": [3, 2]}, "")


def test_gsm8k_mini_tests_on_rows_500_to_599(real_data, monkeypatch):
    monkeypatch.setenv("CTRLCOT_DATA_DIR", str(real_data))
    given = read_yaml(ROOT / "experiments.yaml")["experiments"]["gsm8k-mini"]["runs"]["gsm8k-mini"]["dataset"]
    wanted = {row["question"].replace("\xa0", " ") for row in read_jsonl(real_data / "gsm8k/test.jsonl")[500:600]}
    assert {problem.question for problem in load_splits(Dataset(**given))["test"]} == wanted
