"""The task: what a problem is, and every prompt and target format.

The four tier prompts are the paper's Table 11. The plain prompt, the LC-Prompt sentence, TokenSkip's
ratio tag and the answer line are those of TokenSkip (Xia et al., 2025).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import regex

SYSTEM = "You are a helpful assistant."
INSTRUCTION = "Please reason step by step, and put your final answer within \\boxed{}."
ANSWER = "{answer}"  # Where an answer format has the answer.
SHORT_FORMAT = "Answer: {answer}"
ANSWER_FORMAT = "The final answer is: $\\boxed{{answer}}$"

ULTRA_CONCISE = "Ultra-Concise"
_BRIEF = "Your output should be as brief and concise as possible. "
_TIER_STYLE = {
    "Detailed": "Your output should be as detailed as possible. ",
    "Standard": "",
    "Concise": _BRIEF,
    ULTRA_CONCISE: _BRIEF,
}
TIERS = tuple(_TIER_STYLE)


@dataclass(frozen=True)
class Problem:
    id: str
    question: str
    gold: str
    reference: str = ""
    level: int | None = None
    also: tuple[str, ...] = ()  # other answers that are as right as `gold`


@dataclass(frozen=True)
class Prompt:
    """A user turn. `text` is always plain text; in `tag`, which we write, special tokens are live.

    Prompts are written with the paper's instruction. A task that has another gets its own in that place.
    """

    text: str
    tag: str = ""
    start: str = ""  # plain text with which the reply is made to begin
    may_think: bool = True  # If not, a thinking model is asked with its thinking off.


def rows_system(system: str) -> str:
    """A system prompt that a single problem has, as it stands before that problem's question."""
    return f"Instructions:\n{system}\n\nTask:\n"


def plain(question: str, tag: str = "") -> Prompt:
    return Prompt(f"{INSTRUCTION}\n{question}", tag)


def tier(problem: Problem, name: str, mathematical: bool = True) -> Prompt:
    """π_t of Eq. 2, which shows the answer, or π_u of Eq. 3, which shows the reference trace.

    Thinking is off, since a model would think about these requirements, and about the answer that it was shown.
    """
    expert, kind = ("a mathematics expert", "mathematical problem") if mathematical else ("an expert", "problem")
    if name == ULTRA_CONCISE:
        task = f"a reasoning text related to a {kind}. You need to rephrase the text"
        shown = f"\nThe text: {problem.reference}"
    else:
        task = f"a {kind} and its correct answer. You need to output the correct reasoning process"
        shown = f"\nThe correct answer: {problem.gold}"
    return Prompt(
        f"You are {expert}. Now I will present you with {task} according to the requirements. "
        f"{_TIER_STYLE[name]}Don't output any other text.\n"
        f"Requirements: {INSTRUCTION}\nThe question: {problem.question}{shown}",
        may_think=False,
    )


def with_ratio(question: str, ratio: float) -> Prompt:
    """The multi-ratio generator's prompt (Eq. 7). The paper describes it but does not print it."""
    return plain(question, f"\nPlease reason coherently, at a compression ratio of {ratio}")


def with_budget(question: str, budget: int) -> Prompt:
    """The Budget-Controlled Reasoner's prompt (§3.5)."""
    return plain(question, f"\nPlease answer using approximately {budget} tokens for the reasoning.")


def with_lines(question: str, lines: int) -> Prompt:
    """The prompt of a stored reasoner that counts its lines down."""
    return plain(question, f"\nPlease answer using exactly {lines} lines for the reasoning.")


def only_equations(question: str) -> Prompt:
    """ctrlcot-plus's prompt for a small budget. For any other, it has the plain one."""
    return plain(question, "\nWrite only the equations.")


def lc_prompt(question: str, ratio: float) -> Prompt:
    percent = round((1 - ratio) * 100)
    return plain(question, f"\nPlease reduce {percent}% of the words in your Chain-of-Thought process.")


def tokenskip(question: str, ratio: float) -> Prompt:
    return plain(question, f"<|eot_id|>{ratio}<|eot_id|>" if ratio < 1 else "")


def after_examples(head: str, examples: Sequence[tuple[str, str, str]], question: str, line: "AnswerLine") -> Prompt:
    """Each example is a question, its reasoning and its answer. All prompts start alike, which is computed once."""
    shown = [f"Q: {asked}\nA: {line.target(steps, gold)}" for asked, steps, gold in examples]
    return Prompt("\n\n".join([head, *shown, f"Q: {question}\nA:"]))


def recovery(question: str, compressed: str) -> Prompt:
    """Appendix D. The paper shows its prompt only as an image, so this wording is ours."""
    return Prompt(
        "Below are a problem and a compressed Chain-of-Thought that solves it. Rewrite the compressed text "
        "as a complete, readable solution. Keep its steps and its final answer, and put that answer within "
        f"\\boxed{{}}.\nThe question: {question}\nThe compressed Chain-of-Thought: {compressed}",
        may_think=False,
    )


# How thinking is marked in saved text. A model's own marks come from its template.
THINKING_OPENS = regex.compile(r"<think(?:ing)?>|\[THINK\]")
THINKING_CLOSES = regex.compile(r"</think(?:ing)?>|\[/THINK\]")


def after_thinking(text: str) -> str:
    return THINKING_CLOSES.split(text)[-1].strip()


def thought(thinking: str, reply: str | None) -> str:
    """Thinking and reply as one text. With no reply, the thinking was cut off."""
    return f"<think>\n{thinking}" + ("" if reply is None else f"\n</think>\n\n{reply}")


_BOX = regex.compile(r"\\boxed(\{(?:[^{}\\]++|\\.|(?1))*+\})", regex.DOTALL)
_LONGEST_ANSWER, _LONGEST_UNBOXED = 1000, 200  # characters
_MOST_WORDS = 30
# A script with no spaces has a word in every few characters. A LaTeX command or environment is no word.
_WORD = regex.compile(r"\\(?:begin|end)\{\w+|\\[a-zA-Z]+|([\p{Han}\p{Hiragana}]{1,2}|\p{L}[\p{L}\p{M}]{1,11})")
_NUMERIC = r"(?:[\d.$%() ]|\\[$%])"
_TIMES = r"(?:[-+−*/×÷^]|\\(?:times|cdot|div)\b)"
_WORKING = regex.compile(
    # Arithmetic that is worked out, an inference, a second sentence other than a sign-off, or thinking aloud.
    rf"(?:[{{=:;,]|\p{{L}}\p{{L}} |^){_NUMERIC}*+(?<=\d\W*)(?:{_TIMES}{_NUMERIC}++)++=|⇒|\\(?:Rightarrow|implies)\b"
    r"|(?<!\b\p{Lu}\p{Ll}{0,2})[.?!] +(?!I hope)\p{Lu}\p{Ll}*+,? \p{Ll}|。\p{L}"
    r"|(?i:\b(?:wait|hmm|let me|let's|we)\b)"
)
_ARGUING = regex.compile(r"(?i)\b(?:but|because|since|so|then|thus|hence|therefore)\b")


def _only_answers(line: str) -> bool:
    """Whether what follows the answer mark states an answer, and does not reason on beside its box or inside it."""
    if len(line) > _LONGEST_ANSWER or _WORKING.search(line) or sum(map(bool, _WORD.findall(line))) > _MOST_WORDS:
        return False
    # Inside its box, a matrix may take several lines, and an answer in words may well say "because".
    around = _BOX.sub("", line)
    return not (len(around) > _LONGEST_UNBOXED or "\n" in around or _ARGUING.search(line if "=" in line else around))


class AnswerLine:
    """The line with which a reply ends. It is never pruned, and does not count as reasoning."""

    def __init__(self, form: str = ANSWER_FORMAT) -> None:
        self.form, (before, _, self.closing) = form, form.partition(ANSWER)
        self.label = before.removesuffix("\\boxed{").rstrip("$ ")
        self.mark, self.opening = f"\n\n{self.label}", f"\n\n{before}"

    def target(self, reasoning: str, gold: str) -> str:
        """A training target: the trace, and then this line."""
        return f"{reasoning}{self.opening}{gold}{self.closing}"

    def restated(self, target: str, line: "AnswerLine") -> str:
        """A target that ends on this line, with the other line in its place."""
        reasoning, opening, answer = target.rpartition(self.opening)
        ends = opening and answer.endswith(self.closing)
        return line.target(reasoning, answer.removesuffix(self.closing)) if ends else target

    def reasoning(self, output: str) -> str:
        """An output without this line. If the model reasoned on in it or after it, all of the output."""
        head, mark, tail = output.rpartition(self.mark)
        return head if mark and _only_answers(tail.strip()) else output

    def boxed(self, output: str) -> str:
        """The output as our grader reads it. An answer that is stated in the task's own format is put in a box."""
        _, label, tail = output.rpartition(self.label)
        if not label or "\\boxed" in self.form + tail:
            return output
        end = self.closing if self.closing and self.closing in tail else "\n"
        answer = tail.lstrip(" *\n")
        answer = answer.partition(end)[0] if end == "\n" else answer.rpartition(end)[0]
        return f"\\boxed{{{answer.strip(' *$')}}}"


# The paper's, for text that comes with no task.
target, reasoning = AnswerLine().target, AnswerLine().reasoning
