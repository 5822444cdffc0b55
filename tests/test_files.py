"""Users' files: each gives the right result, or a message that names the cause."""

import json
import re
import unicodedata
import zipfile
from collections import Counter
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctrlcot.config import Dataset, DataSource
from ctrlcot.console import UserError
from ctrlcot.data.answers import golds_of, settled
from ctrlcot.data.columns import ALIASES, NOTATIONS, parse_columns
from ctrlcot.data.outputs import outputs_of
from ctrlcot.data.problems import load_problems
from ctrlcot.data.questions import question_of
from ctrlcot.data.rows import read_rows
from ctrlcot.data.splits import split
from ctrlcot.data.synthetic import synthetic
from ctrlcot.grading.grader import grade
from ctrlcot.task import Problem
from tests.conftest import read_jsonl, write_jsonl

CASES = Path(__file__).with_name("files")
LONG = "We add the two numbers, and find \\boxed{4}"
SIZES = Dataset(name="set", train=DataSource(synthetic=1), watch=".", validation_size=1)


def rows_of(file, options="", join=None):
    return settled(read_rows(file, parse_columns(options.split()), join))


def golds(file, options="", graded=False):
    return [gold.answers for gold in golds_of(rows_of(file, options), graded)]


def outputs(file, options=""):
    return [text for row in rows_of(file, options) for _, text in outputs_of(row)]


def verdicts(file, options=""):
    return [verdict.correct for verdict in grade(golds(file, options, graded=True), outputs(file, options))]


def problems(file, options=""):
    return load_problems(DataSource(file=str(file), columns=parse_columns(options.split())), "x", 0)


@pytest.fixture
def saved(tmp_path):
    """Text is saved as CSV, and rows as JSON Lines."""

    def save(content, name=None):
        if not isinstance(content, str):
            return write_jsonl(tmp_path / "a.jsonl", content if isinstance(content, list) else [content])
        (file := tmp_path / (name or "a.csv")).write_text(content, encoding="utf-8")
        return file

    return save


def chat(*texts, first="user"):
    speakers = ["system"] * (first == "system") + ["user", "assistant"] * len(texts)
    return [{"role": role, "content": text} for role, text in zip(speakers, texts, strict=False)]


@pytest.mark.parametrize(
    ("name", "message", "options", "expected"),
    [
        (
            "two_answers.jsonl",
            "line 1: `answer` (5) and `ground_truth` (4)",
            "answer=ground_truth",
            [False, False, True],
        ),
        ("label.jsonl", "line 1: `label` could be a verdict", "answer=solution", [True]),
        ("mmlu.csv", "line 2: the answer could mean option A or B", "index0=answer", [True, True]),
        ("decimal3.csv", "line 2: the answer 2,375", "decimal_comma=answer", [True, True, True, False]),
        ("prose_answer.jsonl", "line 1: no final answer is marked", "exact=answer", [False] * 12),
    ],
)
def test_an_ambiguous_case_is_refused_with_an_option_that_works(name, message, options, expected):
    with pytest.raises(UserError, match=f"{re.escape(message)}.*--column {options}"):
        verdicts(CASES / name)
    assert verdicts(CASES / name, options) == expected


def test_the_other_cases_give_the_right_result(capfd):
    assert verdicts(CASES / "total_row.csv") == [True] * 5 + [False]
    assert "line 9: left out, because it is a row of totals" in capfd.readouterr().err
    assert verdicts(CASES / "generations.jsonl") == [True] * 3
    assert verdicts(CASES / "surrogate.jsonl") == [True]
    assert problems(CASES / "surrogate.jsonl")[0].question == "Ann \ufffd has 7?"
    assert golds(CASES / "option_text.jsonl")[:2] == [("A", "positive")] * 2
    assert [(p.gold, p.also) for p in problems(CASES / "several_golds.jsonl")[:1]] == [("positive", ("pos",))]
    assert re.fullmatch(
        r"<think>\n(long thinking ?)+\n</think>\n\n.boxed.84.", outputs(CASES / "reasoning_content.jsonl")[0]
    )
    for problem, row in zip(problems(CASES / "context.jsonl"), read_jsonl(CASES / "context.jsonl"), strict=True):
        assert re.search(
            ".*".join(re.escape(row[key]) for key in ("system", "context", "question")), problem.question, re.S
        )
    with pytest.raises(UserError, match="line 2: 4 cells for 3 columns"):
        problems(CASES / "unquoted.csv")
    with pytest.raises(UserError, match="2 test problems are in the training data"):
        split(problems(CASES / "leak_train.csv"), problems(CASES / "leak_test.csv"), SIZES)


@pytest.mark.parametrize(
    ("name", "count", "ending", "answers"),
    [
        ("formats/chat_messages_gsm8k.jsonl", 50, "daily?\nSolution:", ["2", "12", "8"]),
        ("formats/alpaca_gsm8k.json", 50, "bathroom?", ["576", "120", "63"]),
        ("formats/verl_aime24.parquet", 30, "within \\boxed{}.", ["204", "25", "809"]),
        ("formats/verl_gsm8k.jsonl", 50, "market?", ["18", "3", "70000"]),
        ("formats/choice_aqua.json", 50, "\nE. None of these", ["A", "E", "A"]),
        ("formats/choice_mmlu.jsonl", 50, "\nD. increase the mortality rate", ["C", "C", "A"]),
        ("formats/choice_mmlu_no_header.csv", 50, "\nD. p = 24", ["C", "C", "D"]),
        ("formats/lm_eval_samples_math.jsonl", 10, "{x^3-x}$ have?", ["3", "9"]),
        ("formats/llamafactory_generated_predictions.jsonl", 50, "Federal Mogul.", ["3: Business", "4: Sci/Tech"]),
        ("formats/reasoning_split_ollama.json", 5, "paper).", ["0", "98", "4"]),
        ("formats/sheet_mmmu.xlsx", 50, "\nD. $77,490", ["D", "A", "C"]),
        ("other/mgsm_zh.tsv", 50, "\uff1f", ["18", "3", "70000"]),
        ("other/SVAMP.json", 1000, "each pack\n\nHow much do you have to pay to buy each pack?", ["51", "1"]),
    ],
)
def test_real_problems_are_read_with_no_options(real_data, name, count, ending, answers):
    read = problems(real_data / name)
    assert len(read) == count and read[0].question.endswith(ending)
    assert [problem.gold for problem in read[: len(answers)]] == answers


def test_real_outputs_are_read_with_no_options(real_data):
    folder = real_data / "formats"
    predictions = folder / "llamafactory_generated_predictions.jsonl"
    assert verdicts(predictions) == [row["label"] == row["predict"] for row in read_jsonl(predictions)]
    logged = folder / "lm_eval_samples_math.jsonl"
    assert outputs(logged) == [row["resps"][0][0] for row in read_jsonl(logged)]
    apart = folder / "reasoning_split_ollama.json"
    for text, row in zip(outputs(apart), json.loads(apart.read_bytes()), strict=True):
        assert row["message_thinking"].strip() in text and text.endswith(row["message_content"])
    assert outputs(folder / "sheet_mmmu.xlsx")[1] == "A. $171,900"
    thinks = ["</think>" in text for text in outputs(folder / "reasoning_content_messages.jsonl")]
    assert thinks == [False, True, True, False, True, True]


@pytest.mark.parametrize("name", ["sharegpt_fastchat.json", "reasoning_content_messages.jsonl"])
def test_real_chats_without_answers_can_be_asked_but_give_no_gold(real_data, name):
    file = real_data / "formats" / name
    assert any("\nAssistant: " in question_of(row) for row in rows_of(file))
    with pytest.raises(UserError, match="no final answer is marked") as refusal:
        problems(file)
    assert len(problems(file, str(refusal.value).rpartition(" ")[2])) == len(rows_of(file))


def test_a_real_batch_is_joined_to_its_requests(real_data):
    replies, requests = (real_data / f"formats/batch_{part}.jsonl" for part in ("output", "input"))
    with pytest.raises(UserError, match="--join FILE"):
        verdicts(replies)
    row = rows_of(replies, join=requests)[0]
    assert question_of(row).endswith("spanish.\n\nTask:\nHello, how are you today?")
    assert outputs_of(row)[0][1].startswith('"Hola') and row.values("tokens") == {"tokens": 76}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ({"answer": "1,250", "target": 1250.0}, "", [("1250",)]),
        ({"answer": "First add.\nThen we halve it.", "final_answer": 4}, "", [("4",)]),
        ({"answer": "We add two and two. The answer is **4**."}, "", [("4",)]),
        ({"answer": "#### Steps\nWe add both numbers.\nAnswer: 4"}, "", [("4",)]),
        ({"reference": "4"}, "", [("4",)]),
        ({"answer": "So\n#### 5!"}, "", [("5!",)]),
        ({"answer": "The Treaty of Versailles"}, "", [("The Treaty of Versailles",)]),
        ({"answers": {"text": ["Ann", "Dr Ann"], "answer_start": [3, 0]}}, "", [("Ann", "Dr Ann")]),
        ({"meta": {"Key": [7]}}, "gold=meta.key.0", [("7",)]),
        ({"instruction": "Add", "input": "2, 2", "output": "It makes \\boxed{4}"}, "", [("4",)]),
        ({"messages": chat("Good?", "<think>It is \\boxed{bad}?</think>good")}, "", [("good",)]),
        ({"messages": chat("Good?", "[THINK]It is \\boxed{bad}?[/THINK]good")}, "", [("good",)]),
        ({"messages": chat("Good?", "<thinking>It is \\boxed{bad}?</thinking>\ngood")}, "", [("good",)]),
        ({"choices": ["x", "y"], "answer": "y", "label": 1}, "", [("B", "y")]),
        ({"choices": {"label": ["A", "B"], "text": ["B", "O"]}, "answerKey": "A"}, "", [("A",)]),
        ({"options": "a ) 38 , b ) 27 , c ) 30", "correct_answer": "b"}, "", [("B", "27")]),
        ([{"choices": ["x", "y"], "answer": n} for n in (1, 2)], "", [("A", "x"), ("B", "y")]),
        ([{"choices": ["2", "1", "9"], "answer": n} for n in (1, 9)], "", [("B", "1"), ("C", "9")]),
        ({"choices": ["2", "1", "5"], "answer": 2}, "exact=answer", [("A", "2")]),
        ("choices,answer\n['x' 'y' 'z'],0\n", "", [("A", "x")]),
        ("question,option 1,option 2,answer\nWhich?,x,y,2\n", "", [("B", "y")]),
        ("question,a,b,answer\nSum?,1,2,3\n", "", [("3",)]),
        ("answer\n\"['a', 'b']\"\n\"[1, 2]\"\n", "", [("a", "b"), ("[1, 2]",)]),
        ('question,answer\nOne?,"2,375"\n', "", [("2375",)]),
        ("question;answer\nOne?;2,375\nTwo?;0.5\n", "", [("2375",), ("0.5",)]),
        ("q;a\nOne?;1.234,5\nTwo?;1.250\n", "decimal_comma=a", [("1234.5",), ("1250",)]),
        ("question,answer\nOne?,1\u202f250,\nTwo?,2,\n", "", [("1250",), ("2",)]),
        ("question,answer\n,(count)\nOne?,1\nTwo?,2\nAverage:,1.5\n", "", [("1",), ("2",)]),
        ("op,gold,output\nsum,7,7\n", "", [("7",)]),
        ("gold,output\nyes,yes\n1,1\n2,2\n", "", [("yes",), ("1",), ("2",)]),
        ("```csv\nquestion,answer\nOne?,1\n```\n", "", [("1",)]),
        ('question\tanswer\n"Go" has how many?\t2\n', "", [("2",)]),
        ("Which is it?,solution,answer,A\nAnd now?,x,y,B\n", "", [("A", "solution"), ("B", "y")]),
        ("Paris,Capital of France?\n", "question=2 answer=1", [("Paris",)]),
    ],
)
def test_the_gold_answer_is_found(saved, content, options, expected):
    assert golds(saved(content), options) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"gold": 4, "final_answer": 5}, "could both be the gold answer"),
        ({"solution": "\\boxed{4}", "label": "algebra"}, "`label` (algebra) and `solution` (4)"),
        ({"answer": 5, "reference": "4", "output": "5"}, "`answer` (5) and `reference` (4)"),
        ({"response": "\\boxed{4}", "label": True}, "could be a verdict"),
        ({"messages": chat("2+2?", "\\boxed{4}")}, "`messages` is read as the output"),
        ({"instruction": "2+2?", "output": "\\boxed{4}"}, "`output` is read as the output"),
        ({"messages": chat("2+2?", LONG), "generations": [LONG]}, "`messages` is read as the output"),
        ({"reasoning": "\\boxed{4}", "output": "\\boxed{4}"}, "no value for `answer`"),
        ({"answer": "So she has 4 pens left."}, "no final answer is marked"),
        ({"answer": {"value": "x", "aliases": []}}, "ROLE=answer.PART"),
        ([{"choices": ["x", "y"], "answer": n} for n in (0, 0, -1)], "line 3: the answer `-1` is none of"),
        ('question,options,answer\nOne?,"3, 4, 5",1\n', "could be an index"),
        ("question;answer\nOne?;1.250\n", "line 2: the answer 1.250 could have a decimal mark or"),
        ("question\tanswer\nOne?\t2,375\n", "line 2: the answer 2,375"),
        ('question,answer\nOne?,"12,50 €"\n', "could be a decimal"),
        ("question,answer\nOne?,2-Jan\n", "could be a fraction"),
        ("question,answer\nOne?,#DIV/0!\n", "marks a missing value"),
        ("question,answer,note\nOne?,1\nMany?,1,250\n", "line 3: 1,250 could be one number or two cells"),
        ("question,answer,solution\nMany?,1,250\nOne?,1,Count.\n", "line 2: 1,250 could be one number"),
        ("Frage;Antwort\nWie viele sind es?;1\n", "starts with Frage, Antwort); name the columns with --column"),
    ],
)
def test_a_gold_answer_is_never_guessed(saved, content, message):
    with pytest.raises(UserError, match=re.escape(message)):
        golds(saved(content), graded=True)


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        ({"instruction": "Add.", "input": "2, 2"}, "", "Add.\n\n2, 2"),
        ({"question": "Who?", "prompt": "Q: Who?\nA:"}, "", "Who?"),
        ({"question": "Who?", "passage": ["Ann ran.", "Bob sat."]}, "", "Ann ran.\n\nBob sat.\n\nWho?"),
        ({"question": "Who?", "problem": "Ann ran."}, "context=problem", "Ann ran.\n\nWho?"),
        ({"question": "Who?", "system": "gpt-4"}, "system=", "Who?"),
        ({"messages": chat("Be curt.", "Who?", first="system")}, "", "Instructions:\nBe curt.\n\nTask:\nWho?"),
        ({"prompt": chat("Hi", "Hello", "Who?")}, "", "User: Hi\nAssistant: Hello\n\nWho?"),
        ({"messages": chat([{"type": "text", "text": "Who?"}])}, "", "Who?"),
        (
            {"prompt": "system\nBe curt.\nuser\nWho?\nassistant\n", "predict": ""},
            "",
            "Instructions:\nBe curt.\n\nTask:\nWho?",
        ),
        ({"question": "Who?", "options": ["(a) Ann", "(b) Bob"]}, "", "Who?\nA. Ann\nB. Bob"),
    ],
)
def test_all_of_a_question_reaches_the_model(saved, row, options, expected):
    assert question_of(*rows_of(saved(row), options)) == expected


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        ({"responses": ["a", "b"], "thinking": ["x", ""]}, "", ["<think>\nx\n</think>\n\na", "b"]),
        ({"output": "<think>x</think>a", "reasoning_content": "x"}, "", ["<think>x</think>a"]),
        ({"output": "[THINK]x[/THINK]a", "reasoning_content": "x"}, "", ["[THINK]x[/THINK]a"]),
        ({"output": None, "reasoning_content": "x"}, "", ["<think>\nx\n</think>\n\n"]),
        ({"output": "a", "reasoning": "x"}, "thinking=reasoning", ["<think>\nx\n</think>\n\na"]),
        ({"output": "So 4", "prediction": "4"}, "", ["So 4"]),
        ({"instruction": "2+2?", "output": "4", "response": "5"}, "", ["5"]),
        ({"response": {"choices": [{"message": {"content": "a"}}, {"text": "b"}]}}, "", ["a", "b"]),
        ({"output": "new", "total_tokens": 1, "stop": "end", "response": "old", "thinking": "old"}, "", ["new"]),
        ([{"doc": {}, "resps": [["a"]], "filter": name} for name in ("strict", "flexible")], "", ["a"]),
    ],
)
def test_every_output_is_read_whole(saved, row, options, expected):
    assert outputs(saved(row), options) == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": "Who?", "problem": "Ann ran.", "output": ""}, "could both be the question"),
        ({"messages": chat([{"type": "image_url"}])}, "only text is read"),
        ({"output": "a", "response": "b"}, "could both be the output"),
        ({"output": "a", "reasoning": "x"}, "--column thinking=reasoning or --column solution=reasoning"),
        ({"response": {"status_code": 429, "body": {}}}, "this request failed"),
        ({"doc": {}, "resps": [[["-1.5", "False"]]]}, "holds likelihoods"),
    ],
)
def test_a_question_or_an_output_is_never_guessed(saved, row, message):
    with pytest.raises(UserError, match=f"line 1: .*{re.escape(message)}"):
        question_of(outputs_of(*rows_of(saved(row)))[0][0])


def test_a_rare_sentence_among_bare_answers_is_kept_with_a_warning(saved, capfd):
    assert golds(saved([{"gold": 1}] * 20 + [{"gold": "Each room costs 240 yuan."}]))[-1] == (
        "Each room costs 240 yuan.",
    )
    assert "line 21: the gold answer reads like a sentence" in capfd.readouterr().err


def test_a_project_takes_every_role_that_the_commands_take():
    columns = parse_columns([f"{role}=x" for role in (*ALIASES, *NOTATIONS)])
    assert DataSource(file="a.csv", columns=columns).columns == columns


def test_json_may_be_wrapped_or_by_column_but_may_not_repeat_a_key(saved):
    assert golds(saved('{"canary": "x", "examples": [{"target": 1}, {"target": 2}]}', "a.json")) == [("1",), ("2",)]
    assert golds(saved('{"gold": [1, 2], "output": ["2", "1"]}', "a.json")) == [("1",), ("2",)]
    with pytest.raises(UserError, match=r"line 2: .*`gold` is given twice"):
        golds(saved('{"gold": 1}\n{"gold": 1, "gold": 2}', "a.jsonl"))


def write_workbook(file, **sheets):
    """The least that makes an XLSX file. A number in a tuple is formatted as a date."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return f'<c s="1"><v>{value[0]}</v></c>' if isinstance(value, tuple) else f"<c><v>{value}</v></c>"

    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(f'<Relationship Id="{n}" Type="{kind}/worksheet" Target="worksheets/{n}.xml"/>' for n in sheets)
    with zipfile.ZipFile(file, "w") as book:
        main = f'<Relationship Id="book" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{main}</Relationships>")
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        book.writestr("xl/styles.xml", '<styleSheet><cellXfs><xf/><xf numFmtId="14"/></cellXfs></styleSheet>')
        for name, rows in sheets.items():
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>")
    return file


def test_a_workbooks_table_is_found_among_its_sheets(tmp_path):
    file, table = tmp_path / "a.xlsx", [["Title"], [], ["Question", "Answer"], ["One?", 2.375], ["Two?", 0.1 + 0.2]]
    assert golds(write_workbook(file, notes=[["Answer"]], data=table)) == [("2.375",), ("0.3",)]
    assert golds(file, "decimal_comma=answer") == [("2.375",), ("0.3",)]
    with pytest.raises(UserError, match="`train` and `test` could both be meant"):
        golds(write_workbook(file, train=table, test=table))
    with pytest.raises(UserError, match="row 6: the answer is stored as the date or time 2024-01-02"):
        golds(write_workbook(file, data=[*table, ["Half?", (45293,)]]))


@given(st.decimals(-(10**7), 10**7, places=3), st.sampled_from([",.", ".,", "\xa0,"]), st.booleans(), st.integers(0, 3))
def test_a_number_in_any_locale_is_right_or_refused(tmp_path_factory, number, marks, grouped, places):
    written = f"{number:{',' * grouped}.{places}f}".translate(str.maketrans(",.", marks))
    (file := tmp_path_factory.getbasetemp() / "number.csv").write_text(f"question;answer\nWhat?;{written}", "utf-8")
    try:
        ((gold,),) = golds(file)
    except UserError:
        ((gold,),) = golds(file, "decimal_comma=answer" if marks[1] == "," else "exact=answer")
    assert float(gold) == float(round(number, places))


@given(st.lists(st.integers(0, 3), min_size=1, max_size=8), st.integers(0, 1), st.permutations("1235"))
def test_an_options_index_is_right_or_refused(tmp_path_factory, picks, first, options):
    rows = [{"choices": options, "answer": pick + first} for pick in picks]
    file = write_jsonl(tmp_path_factory.getbasetemp() / "index.jsonl", rows)
    try:
        found = golds(file)
    except UserError:
        found = golds(file, f"index{first}=answer")
    assert [answers[0] for answers in found] == ["ABCD"[pick] for pick in picks]


NAMES = ["question", "prompt", "messages", "choices", "answer", "label", "output", "responses", "thinking", "context"]
NAMES += ["role", "content", "text", "doc", "resps", "body", "usage", "reward_model", "A", "B", "solution"]
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "A", "user", "assistant", "\\boxed{}", "['a']", "[{}]", "\ud83d"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=3),
    max_leaves=5,
)


@given(st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=5))
def test_any_row_gives_text_or_a_message_with_its_line(tmp_path_factory, cells):
    file = write_jsonl(tmp_path_factory.getbasetemp() / "any.jsonl", [cells])
    for read in (lambda: [question_of(*rows_of(file))], lambda: golds(file)[0], lambda: outputs(file)):
        try:
            assert all(isinstance(text.encode(), bytes) for text in read())
        except UserError as error:
            assert "any.jsonl, line 1: " in str(error)


EDITS = [
    str.upper,
    lambda text: text.replace("'", "’"),
    lambda text: text.replace(" ", "\xa0\u200b"),
    lambda text: text.replace("2", "\uff12").replace("-", "–"),
    lambda text: unicodedata.normalize("NFD", text),
]


@given(st.lists(st.sampled_from(EDITS)), st.booleans())
def test_overlap_is_found_however_it_is_typed(edits, system):
    question = changed = "Zoë's café has 2² - 1 cups. How many?"
    for edit in edits:
        changed = edit(changed)
    train = [*synthetic(5, 0), Problem("mine", "Instructions:\nBe curt.\n\nTask:\n" * system + question, "3")]
    with pytest.raises(UserError, match=r"such as test \(mine\)"):
        split(train, [Problem("test", changed, "3")], SIZES)
    held_out = split(
        [*train, Problem("again", changed, "3"), Problem("other", question.replace("²", "2"), "3")], None, SIZES
    )
    kept = Counter(problem.id for own in held_out.values() for problem in own)
    assert (kept["mine"], kept["again"], kept["other"]) == (1, 0, 1)
