"""Run ctrlcot-plus on the test set at each requested length: with calibration alone, and under the hard limit."""

from dataclasses import asdict

from ctrlcot.core import records
from ctrlcot.core.files import write_json
from ctrlcot.core.project import CALIBRATION
from ctrlcot.core.records import PLUS, PLUS_UNLIMITED, Example
from ctrlcot.method.calibration import Calibration, wanted_lengths
from ctrlcot.method.countdown import trained_range
from ctrlcot.method.limits import write_within
from ctrlcot.method.traces import Job, write
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    params, validation, test = stage.params, stage.problems("validation"), stage.problems("test")
    cap, reasoner = params.cap, generator(stage, params.cap, "train_bcr")
    lengths = wanted_lengths(params.strengths, params.lengths, stage.traces("own_traces", "validation.jsonl"))
    if stage.variant.switches.countdown:
        grid = trained_range(records.load(stage.input("pool", "examples.jsonl"), Example))
        calibration = Calibration("lines").measured(reasoner, validation, grid, cap)
    else:
        calibration = Calibration().measured(reasoner, validation, params.bfr_budgets, cap)
    calibration = calibration.refined(reasoner, validation, lengths.values(), cap)
    calibration.report(lengths)
    write_json(stage.out / CALIBRATION, asdict(calibration))
    jobs = [
        Job(problem, name, calibration.prompt(problem.question, length), cap, length)
        for name, length in lengths.items()
        for problem in test
    ]
    unlimited = write(reasoner, PLUS_UNLIMITED, jobs)
    stage.save("traces.jsonl", unlimited + write_within(reasoner, PLUS, jobs, [lengths[job.variant] for job in jobs]))
