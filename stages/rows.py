"""The stages that serve every other method in Table 1, and the one that gathers and grades its rows."""

from ctrlcot.methods.kit.traces import graded
from ctrlcot.store.files import read_json
from ctrlcot.store.records import PLUS, Trace
from stages.harness.stage import Stage
from stages.lab import Lab, method


def examples(stage: Stage) -> None:
    stage.gives = ["examples.jsonl"]
    stage.save("examples.jsonl", method(stage.each).examples(Lab(stage)))


def train(stage: Stage) -> None:
    Lab(stage).publish_training("examples", stage.each)


def answer(stage: Stage) -> None:
    """A trained method's adapter and samples are stored beside its outputs, for the studies that use them again."""
    lab, own = Lab(stage), method(stage.each)
    tried: list[Trace] = []

    def outputs() -> list[Trace]:
        if hasattr(own, "examples"):
            lab.save_adapter(model := lab.adapted("train", stage.each))
            stage.save("examples.jsonl", lab.examples())
        else:
            model = lab.backbone()
        if stage.each == "plus":  # It can be exported, so the recommendation weighs it.
            tried.extend(trace for trace in own.answer(Lab(stage, "validation"), model) if trace.method == PLUS)
        return own.answer(lab, model)

    stage.save_rows({stage.each: outputs})
    stage.save("validation.jsonl", tried)


def grade(stage: Stage) -> None:
    """Give every test output its verdict, and every output that the recommendation is chosen from."""
    stage.chat()  # It notices a grader that has changed since the outputs were written.
    methods = stage.experiment.methods
    sources = [("answer", f"{name}/") for name in ["original", *methods.prompted, *methods.trained]]
    sources += [("eval_bcr", ""), ("eval_bfr", "")]
    traces = [trace for name, own in sources for trace in stage.traces(name, f"{own}traces.jsonl")]
    reasons = [read_json(stage.input(name, f"{own}missing.json")) for name, own in sources]
    stage.save_rows({"": lambda: graded(traces)}, {name: why for own in reasons for name, why in own.items()})
    tried = [
        trace for name, own in [("own_traces", ""), *sources] for trace in stage.traces(name, f"{own}validation.jsonl")
    ]
    stage.save("validation.jsonl", graded(tried + stage.traces("own_traces", "thinking_off.jsonl")))
