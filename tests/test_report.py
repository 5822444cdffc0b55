import csv
import io
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from ruamel.yaml import YAML
from scipy.stats import bootstrap
from statsmodels.stats.proportion import proportion_confint

from ctrlcot.config import Experiment, validated
from ctrlcot.console import UserError
from ctrlcot.report import figures, page, paper, stats, tables
from ctrlcot.report.scores import flagged, score
from ctrlcot.report.table import Table, as_csv, renderings
from ctrlcot.store.records import Trace
from tests.conftest import ROOT

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"> $\\frac{1}{2$ \\input{none} 5% a_b & | ~^# *x* [y]"


def trace(method, variant, number, correct, tokens, output="text", stop="end"):
    return Trace(
        f"p{number}", f"Q{number} {HOSTILE}", "1", 1, method, variant, output, tokens, tokens, stop, None, correct
    )


def run_with(**cells):
    """Four problems. Each cell is (how many are right, tokens)."""
    return [
        trace(
            *name.replace("_", " ").split() if "_" in name else (name, "-"),
            number,
            number < right,
            tokens,
            f"{HOSTILE} {number}",
        )
        for name, (right, tokens) in cells.items()
        for number in range(4)
    ]


TRACES = run_with(
    Original=(4, 200), TokenSkip_High=(1, 100), TokenSkip_Low=(3, 140), CtrlCoT_High=(3, 120), BFR=(2, 50)
)


@given(st.integers(1, 1400), st.floats(0, 1))
def test_the_accuracy_interval_is_statsmodels_wilson(total, share):
    right = round(share * total)
    expected = 100 * np.array(proportion_confint(right, total, method="wilson"))
    assert stats.accuracy_interval(right, total) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_paired_interval_is_scipys_bootstrap(seed):
    rng = np.random.default_rng(seed)
    theirs = rng.random(500) < 0.6
    ours = np.where(rng.random(500) < 0.3, rng.random(500) < 0.7, theirs)
    expected = bootstrap(
        (ours * 100.0, theirs * 100.0), lambda a, b, axis: (a - b).mean(axis),
        paired=True, method="percentile", random_state=rng,
    ).confidence_interval  # fmt: skip
    gain, *interval = stats.paired_difference(ours, theirs)
    assert gain == pytest.approx(100 * (ours.mean() - theirs.mean()))
    assert interval == pytest.approx(list(expected), abs=0.21)  # One problem is 0.2 points.


def test_a_cell_holds_the_papers_metrics_and_the_comparison_with_tokenskip():
    scores = score(TRACES, "rules")
    wanted = {"accuracy": 75, "tokens": 120, "cr": 0.6, "te": 62.5, "vs_tokenskip": 50, "tokenskip_at_same_length": 50}
    assert wanted.items() <= scores["CtrlCoT"]["High"].items()
    assert "tokenskip_at_same_length" not in scores["BFR"]["-"]
    spread = tables.over_seeds([scores, score(run_with(Original=(4, 200), CtrlCoT_High=(1, 100)), "")])
    assert spread == {
        "CtrlCoT": {"High": {"seeds": 2, "accuracy": 50, "accuracy_sd": 35.36, "tokens": 110, "tokens_sd": 14.14}}
    }


@pytest.mark.parametrize(
    ("gold", "outputs", "flag"),
    [
        ("1", [f"Step {n}, so 7" for n in range(10)], None),
        ("1", ["It is 7."] * 8 + ["1", "2"], None),
        ("1", ["It is 7."] * 8 + ["It is\n7. ", "2"], "9 of 10 outputs are the same"),
        ("1", ["1", "1"], None),
        ("1", ["Hm", "<think>1", "1", "2"], None),
        ("1", ["Hm", "<think>1", "Well", "2"], "no answer found in 3 of 4 outputs"),
        ("1", [""] * 3, "3 of 3 outputs are the same; no answer found in 3 of 3 outputs"),
        ("B", ["It is hard", "Of the 4 options", "Answer: C"], "no answer found in 2 of 3 outputs"),
        (("B", "12"), ["14", "Answer: C", "Hm"], None),
        ("yes", ["Let me think about this for a while", "", "No."], "no answer found in 2 of 3 outputs"),
    ],
)
def test_outputs_are_flagged_if_nearly_all_are_the_same_or_most_have_no_answer(gold, outputs, flag):
    assert flagged([gold] * len(outputs), outputs).get("flag") == flag


def test_a_flag_shows_on_its_own_row_in_every_table_and_format():
    stuck = [replace(t, output="So 7.") if t.method == "CtrlCoT" else t for t in TRACES]
    mini = validated(Experiment, YAML(typ="safe").load(ROOT / "params.yaml")["experiment"], "params.yaml")
    sound, scores = score(TRACES, ""), score(stuck, "")
    assert "Flag" not in tables.results("", None, mini, {"run": sound}).columns
    for table in (
        tables.results("", None, mini, {"run": scores}),
        tables.against_tokenskip({"run": scores}),
        tables.seeds_table(mini, {"run": tables.over_seeds([sound, scores])}),
    ):
        for text in renderings([table]).values():
            (line,) = (line for line in text.splitlines() if "4 of 4 outputs are the same" in line)
            assert "CtrlCoT" in line


@pytest.mark.parametrize("traces", [TRACES + TRACES[-4:], TRACES[:-1]])
def test_a_row_that_is_doubled_or_lacks_a_problem_gives_no_figures(traces):
    with pytest.raises(UserError, match="the row `BFR` at `-` must have one output for each test problem"):
        score(traces, "")


def test_the_papers_figures_stand_beside_matching_runs_only_with_misprints_flagged():
    experiments = YAML(typ="safe").load(ROOT / "experiments.yaml")["experiments"]
    full, mini = (validated(Experiment, experiments[name], "") for name in ("paper", "gsm8k-mini"))
    table = tables.results("", 1, full, {"qwen7b-math": score(TRACES, "")})
    original = table.rows[0]
    assert (original["Acc."], original["Paper acc."]) == (100, 71.2) and "Eq. 14 gives 12.39" in original["Misprint"]
    assert sum(row["Acc."] == "not run" for row in table.rows) == len(paper.reported(1)) - 4
    assert paper.GRADER_NOTE in table.notes
    assert "Paper acc." not in tables.results("", 1, mini, {"gsm8k-mini": score(TRACES, "")}).columns
    repeats = {key for key, row in paper.reported(8).items() if "repeats" in (paper.misprint(row) or "")}
    settings = [("Qwen2.5-3B", "gsm8k"), ("Qwen2.5-7B", "math500"), ("Qwen2.5-14B", "math500")]
    assert repeats == {(setting, "CtrlCoT", "High+") for setting in settings}


def test_text_stays_text_in_markdown_and_csv():
    table = Table("T", [{"Run": "=1+1", "Gain": -1.0}, {"Run": "a|b\n<i>", "Gain": None}])
    assert r"a\|b \<i\>" in table.markdown()
    assert list(csv.reader(io.StringIO(as_csv([table])))) == [["Run", "Gain"], ["'=1+1", "-1.00"], ["a|b <i>", ""]]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_text_stays_text_in_latex(tmp_path):
    body = Table(HOSTILE, [{"Run": HOSTILE}, {"Run": "[1] \\hline"}], [HOSTILE]).latex()
    source = r"\documentclass{article}\usepackage{booktabs,adjustbox}\begin{document}" + body + r"\end{document}"
    (tmp_path / "t.tex").write_text(source)
    result = subprocess.run(["pdflatex", "-halt-on-error", "t"], cwd=tmp_path, input="", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(("controls", "grey"), [(2, []), (8, ["BFR", *(f"Control{n}" for n in range(8))])])
def test_a_crowded_figure_keeps_colour_for_the_main_comparison(controls, grey):
    traces = TRACES + run_with(**{f"Control{n}": (2, 60 + n) for n in range(controls)})
    plot, axes = figures.curves("", {"run": score(traces, "")}), Figure().add_subplot()
    figures._panel(axes, plot, plot.points)
    lines = {line.get_label(): line for line in axes.lines}
    assert [name for name, line in lines.items() if line.get_color() == figures._MUTED] == grey
    assert (lines["Original's accuracy"].get_ydata()[0], lines["Half its length"].get_xdata()[0]) == (100, 100)


def test_figures_take_any_text_and_are_the_same_each_time(tmp_path):
    for name in "ab":
        figures.save_plot(figures.curves("Title", {"$\\bad{$": score(TRACES, "")}), HOSTILE, tmp_path / name)
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()
    (won,) = figures.cases(TRACES, "High")
    assert [(t.method, t.correct) for t in won] == [("Original", True), ("TokenSkip", False), ("CtrlCoT", True)]
    figures.save_cases({"run": [won]}, "", tmp_path / "cases")
    assert "\\input{none}" in (tmp_path / "cases.svg").read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_page_works_offline_in_a_browser_and_shows_outputs_as_text(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    figures.save_plot(figures.curves("Title", {"run": score(TRACES, "")}), "", tmp_path / "figure")
    pruned = [trace("Pruned", "0.5", 0, True, 3, "3 + 4 <b>")]
    browsers = {
        "test": page.outputs_to_browse(TRACES),
        "pruned": page.prunings_to_browse(pruned, {"p0": "So 3 + 4 is <b>"}),
    }
    sections = {"Tables": [Table("Ours", [{"Run": HOSTILE}])]}
    (tmp_path / "index.html").write_text(
        page.render("Report", [HOSTILE], sections, [tmp_path / "figure.svg"], browsers)
    )

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        faults, requests = [], []
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda request: requests.append(request.url.partition(":")[0]))
        tab.goto((tmp_path / "index.html").as_uri())
        expect(tab.locator("article pre")).to_have_text([f"{HOSTILE} 0"] * 5)
        expect(tab.locator("td")).to_have_text(HOSTILE)
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
        tab.click("#next")
        expect(tab.locator("#question")).to_contain_text("Q1")
        tab.fill("#search", "q3")
        expect(tab.locator("article.correct h4")).to_have_text(["Original"])
        tab.fill("#search", "")
        tab.select_option("#set", "pruned")
        expect(tab.locator("del")).to_have_text(["So", "is"])
        assert tab.title() == "Report" and not faults and set(requests) <= {"file", "data", "blob"}
