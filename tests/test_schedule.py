import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctrlcot.commands.schedule import side_by_side
from ctrlcot.console import UserError

GRAPH = {"a": [], "b": [], "first": [], "second": ["first"], "third": ["second"], "table": ["a", "b", "third"]}


def test_the_longest_chain_never_waits_behind_other_stages():
    started = []
    side_by_side(GRAPH, 1, False, lambda stage: not started.append(stage))
    assert started[:2] == ["first", "second"] and started[-1] == "table"


def test_every_slot_is_used():
    three = threading.Barrier(3, timeout=30)
    side_by_side({"a": [], "b": [], "c": []}, 3, False, lambda _: three.wait() >= 0)
    assert not three.broken


@pytest.mark.parametrize(("keep_going", "wanted"), [(False, {"first"}), (True, {"first", "a", "b"})])
def test_a_failure_is_named_and_nothing_runs_on_its_output(keep_going, wanted):
    started = set()
    with pytest.raises(UserError, match=r"^first failed"):
        side_by_side(GRAPH, 1, keep_going, lambda stage: started.add(stage) or stage != "first")
    assert started == wanted


@given(st.lists(st.sets(st.integers(0, 8)), max_size=9), st.integers(1, 4))
def test_each_stage_runs_once_and_after_those_it_waits_for(needs, jobs):
    waits = {str(n): [str(other) for other in others if other < n] for n, others in enumerate(needs)}
    ended = []

    def run(stage):
        assert set(waits[stage]) <= set(ended)
        return not ended.append(stage)

    side_by_side(waits, jobs, False, run)
    assert sorted(ended) == list(waits)
