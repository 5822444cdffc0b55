"""A control: Chain of Draft (Xu et al., 2025), a prompt whose worked examples take a few words for each step.

The first sentence is theirs. The answer format and the examples are ours, and none is from a data set.
"""

from ctrlcot.config import Task
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import Job, write
from ctrlcot.store.records import NO_STRENGTH, Trace
from ctrlcot.task import INSTRUCTION, Prompt, after_examples

DRAFT = "Think step by step, but only keep a minimum draft for each thinking step, with 5 words at most."
EXAMPLES = [
    ("A ferry leaves with 48 people, and 19 get off. How many are left?", "48 - 19 = 29", "29"),
    ("Noor buys 6 plants at $7 each, and pays with $50. What is her change?", "6 * 7 = 42; 50 - 42 = 8", "8"),
    ("Ivo is 9, and his aunt is 4 times as old. How old is she in 5 years?", "4 * 9 = 36; 36 + 5 = 41", "41"),
    ("A $60 coat is 15% off. What do two of them cost?", "60 * 0.15 = 9; 60 - 9 = 51; 2 * 51 = 102", "102"),
    ("Solve 5x + 4 = 2x + 22.", "3x = 18; x = 6", "6"),
]


def prompt(question: str, given: Task) -> Prompt:
    asking = "Put your final answer within \\boxed{}." if given.asking == INSTRUCTION else given.asking
    return after_examples(f"{DRAFT} {asking}", EXAMPLES, question, given.answer_line)


def answer(lab: Lab, model: Generator) -> list[Trace]:
    jobs = [Job(p, NO_STRENGTH, prompt(p.question, model.chat.task), lab.params.cap) for p in lab.problems("test")]
    return write(model, "Chain of Draft", jobs)
