"""The task: what a problem is, and every prompt and target format.

The four tier prompts are the paper's Table 11. The plain prompt, the LC-Prompt sentence, TokenSkip's
ratio tag and the answer line are those of TokenSkip (Xia et al., 2025).
"""

from dataclasses import dataclass

import regex

SYSTEM = "You are a helpful assistant."
INSTRUCTION = "Please reason step by step, and put your final answer within \\boxed{}."
ANSWER_MARK = "\n\nThe final answer is:"
ANSWER_OPENING = f"{ANSWER_MARK} $\\boxed{{"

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
    """A user turn. `text` is always plain text; in `tag`, which we write, special tokens are live."""

    text: str
    tag: str = ""
    start: str = ""  # plain text with which the reply is made to begin


def plain(question: str, tag: str = "") -> Prompt:
    return Prompt(f"{INSTRUCTION}\n{question}", tag)


def tier(problem: Problem, name: str, blind: bool = False) -> Prompt:
    """π_t of Eq. 2, which shows the answer unless it is `blind`, or π_u of Eq. 3, which shows the reference trace."""
    if name == ULTRA_CONCISE:
        task = "a reasoning text related to a mathematical problem. You need to rephrase the text"
        shown = f"\nThe text: {problem.reference}"
    else:
        given, shown = ("", "") if blind else (" and its correct answer", f"\nThe correct answer: {problem.gold}")
        task = f"a mathematical problem{given}. You need to output the correct reasoning process"
    return Prompt(
        f"You are a mathematics expert. Now I will present you with {task} according to the requirements. "
        f"{_TIER_STYLE[name]}Don't output any other text.\n"
        f"Requirements: {INSTRUCTION}\nThe question: {problem.question}{shown}"
    )


def with_ratio(question: str, ratio: float) -> Prompt:
    """The multi-ratio generator's prompt (Eq. 7). The paper describes it but does not print it."""
    return plain(question, f"\nPlease reason coherently, at a compression ratio of {ratio}")


def with_budget(question: str, budget: int) -> Prompt:
    """The Budget-Controlled Reasoner's prompt (§3.5)."""
    return plain(question, f"\nPlease answer using approximately {budget} tokens for the reasoning.")


def with_lines(question: str, lines: int) -> Prompt:
    """The prompt of a ctrlcot-plus reasoner that counts down."""
    return plain(question, f"\nPlease answer using exactly {lines} lines for the reasoning.")


def lc_prompt(question: str, ratio: float) -> Prompt:
    percent = round((1 - ratio) * 100)
    return plain(question, f"\nPlease reduce {percent}% of the words in your Chain-of-Thought process.")


def tokenskip(question: str, ratio: float) -> Prompt:
    return plain(question, f"<|eot_id|>{ratio}<|eot_id|>" if ratio < 1 else "")


def recovery(question: str, compressed: str) -> Prompt:
    """Appendix D. The paper shows its prompt only as an image, so this wording is ours."""
    return Prompt(
        "Below are a problem and a compressed Chain-of-Thought that solves it. Rewrite the compressed text "
        "as a complete, readable solution. Keep its steps and its final answer, and put that answer within "
        f"\\boxed{{}}.\nThe question: {question}\nThe compressed Chain-of-Thought: {compressed}"
    )


def target(reasoning: str, gold: str) -> str:
    """A training target: the trace, then an answer line that is never pruned."""
    return f"{reasoning}{ANSWER_OPENING}{gold}}}$"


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


def reasoning(output: str) -> str:
    """An output without its closing answer line. If the model reasoned on in that line or after it, all of it."""
    head, mark, tail = output.rpartition(ANSWER_MARK)
    return head if mark and _only_answers(tail.strip()) else output
