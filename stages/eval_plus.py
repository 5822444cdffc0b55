"""Run ctrlcot-plus on the test set at each requested length: with calibration alone, and under the hard limit."""

from ctrlcot.core import prompts
from ctrlcot.core.files import write_json
from ctrlcot.core.project import CALIBRATION
from ctrlcot.core.records import PLUS, PLUS_UNLIMITED
from ctrlcot.method.calibration import length_curve, refined, tags_for, wanted_lengths
from ctrlcot.method.limits import write_within
from ctrlcot.method.traces import Job, write
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    params, validation, test = stage.params, stage.problems("validation"), stage.problems("test")
    cap, reasoner = params.cap, generator(stage, params.cap, "train_bcr")
    lengths = wanted_lengths(params.strengths, params.lengths, stage.traces("own_traces", "validation.jsonl"))
    curve = length_curve(reasoner, validation, params.bfr_budgets, cap)
    curve = refined(reasoner, validation, list(lengths.values()), cap, curve)
    write_json(stage.out / CALIBRATION, curve)
    jobs = [
        Job(problem, name, prompts.with_budget(problem.question, tag), cap, lengths[name])
        for name, tag in tags_for(lengths, curve).items()
        for problem in test
    ]
    unlimited = write(reasoner, PLUS_UNLIMITED, jobs)
    stage.save("traces.jsonl", unlimited + write_within(reasoner, PLUS, jobs, [lengths[job.variant] for job in jobs]))
