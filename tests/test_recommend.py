from ctrlcot.report.recommend import recommendation
from ctrlcot.store.records import Trace


def row(method, right, tokens, variant="-", budget=None):
    """Of 100 problems. Its reasoning is always 1 token, since what counts is all that the model writes."""
    return [Trace(str(n), "", "", None, method, variant, "", 1, tokens, "end", budget, n < right) for n in range(100)]


ORIGINAL = row("Original", 80, 200)
SETTINGS = row("CtrlCoT", 70, 40, "High", 30) + row("CtrlCoT", 78, 90, "Mid", 80) + row("BFR", 85, 120)


def test_the_cheapest_setting_within_the_loss_is_chosen_whatever_the_test_set_says():
    test = ORIGINAL + row("CtrlCoT", 99, 10, "High", 30) + row("CtrlCoT", 50, 100, "Mid", 80)
    table = recommendation({"mine": ORIGINAL + SETTINGS}, {"mine": test}, 2)
    found = [(own["Setting"], own["On"], round(own["Tokens saved, %"]), own["Acc. change"]) for own in table.rows]
    assert found == [("CtrlCoT, Mid", "validation", 55, -2), ("CtrlCoT, Mid", "test", 50, -30)]
    assert table.notes[-1] == "To ship mine: ctrlcot export mine adapter --budget 80"
    assert recommendation({"mine": ORIGINAL + SETTINGS}, {"mine": test}, 0).notes[-1].endswith("export mine adapter")


def test_it_says_so_when_thinking_off_wins_and_when_nothing_does():
    off = recommendation({"mine": ORIGINAL + SETTINGS + row("Thinking off", 80, 60)}, {"mine": ORIGINAL}, 2)
    assert off.notes[-1].endswith("serve the backbone with its thinking off")
    nothing = recommendation({"mine": ORIGINAL + row("BFR", 90, 201) + row("CtrlCoT", 77, 9, "High")}, {"mine": []}, 2)
    assert nothing.rows == [] and "nothing beats the plain model" in nothing.notes[-1]
