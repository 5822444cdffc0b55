"""Real architectures at toy size, with their families' tokenizer, template and stop conventions."""

import copy
import json
import random
from dataclasses import replace

from ctrlcot import task
from ctrlcot.config import Task
from ctrlcot.methods import concise_examples
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.task import Problem

QWEN_TEMPLATE = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nYou are Qwen.<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
LLAMA_TEMPLATE = (
    "{{ bos_token }}{% if date_string is not defined %}{% set date_string = strftime_now('%d %b %Y') %}{% endif %}"
    "{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n"
    "{% if m.role == 'system' %}Today Date: {{ date_string }}\n\n{% endif %}"
    "{{ m.content | trim }}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
)
QWEN = {
    "special": ["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
    "tokens": {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "chat_template": QWEN_TEMPLATE},
    "stops": ["<|im_end|>", "<|endoftext|>"],
}
LLAMA = {
    "special": [
        "<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eom_id|>", "<|eot_id|>",
    ],
    "tokens": {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>", "chat_template": LLAMA_TEMPLATE},
    "stops": ["<|end_of_text|>", "<|eom_id|>", "<|eot_id|>"],
}  # fmt: skip
THINKER = QWEN | {"tokens": QWEN["tokens"] | {"chat_template": QWEN_TEMPLATE + "{# </think> #}"}}
CONVENTIONS = {"llama": LLAMA, "qwen3": THINKER}  # The rest have Qwen's.

_WINDOW = {"sliding_window": 37, "layer_types": ["sliding_attention", "full_attention"]}
_GEMMA_3 = _WINDOW | {"head_dim": 32, "hidden_size": 72, "tie_word_embeddings": False}
_LLAMA_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_LONG_ROPE = {"type": "longrope", "short_factor": [1.5] * 16, "long_factor": [4.0] * 16}
# What sets each architecture apart, at sizes where it changes the outputs.
FAST = {
    "qwen2": {"tie_word_embeddings": True},
    "llama": {"rope_scaling": _LLAMA_ROPE | {"original_max_position_embeddings": 64}},
    "qwen3": {"head_dim": 48},
    "olmo2": {"num_key_value_heads": 2},
    "smollm3": {"no_rope_layers": [1, 0]},
    "mistral": {"sliding_window": 21},
    "gemma": {"head_dim": 32, "tie_word_embeddings": False},
    "gemma2": _WINDOW | {
        "head_dim": 32, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0, "query_pre_attn_scalar": 16,
        "tie_word_embeddings": False,
    },
    "gemma3_text": _GEMMA_3,
    "gemma3": _GEMMA_3,
    "phi": {"partial_rotary_factor": 0.5},
    "phi3": {"rope_scaling": _LONG_ROPE, "original_max_position_embeddings": 68},
    "granite": {
        "embedding_multiplier": 3.0, "attention_multiplier": 0.3, "residual_multiplier": 0.6, "logits_scaling": 4.0,
    },
    "gpt_neox": {},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
}  # fmt: skip
SLOW = "bloom"  # Its attention has a bias for each distance.

NAMES = ["Ann", "Bob", "Cy", "Di", "Ed", "Flo", "Gil", "Hal"]
STEPS = ["First we read the question with care.", "Then we add the two numbers.", "Next we check our work again."]


def problems():
    """Four in six have the answer 7, which is all that the taught backbone ever says."""
    return [
        Problem(
            f"{name}{a}", f"{name} has {a} pens and gets {total - a} more. How many?", str(total), "Add them.", a % 2
        )
        for name in NAMES
        for a, total in [(1, 7), (2, 7), (3, 7), (4, 7), (5, 8), (6, 9)]
    ]


def _solution(problem):
    return " ".join([*STEPS[: 1 + NAMES.index(problem.question.split()[0]) % 3], "So the sum is 7."])


def _prompts(problem):
    question = problem.question
    return [
        *(task.tier(problem, tier) for tier in task.TIERS),
        task.plain(question), task.lc_prompt(question, 0.5), task.recovery(question, "sum 7"),
        task.with_ratio(question, 0.5), task.with_budget(question, 12), task.tokenskip(question, 0.5),
    ]  # fmt: skip


def _corpus():
    return [
        f"system user assistant {task.SYSTEM}\n{prompt.text}{prompt.tag}\n{task.target(_solution(p), '7')}"
        for p in problems()
        for prompt in _prompts(p)
    ]


def build_backbone(folder, family, dtype="float32"):
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    spec = CONVENTIONS.get(family, QWEN)
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    bpe.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    bpe.train_from_iterator(
        _corpus(),
        trainers.BpeTrainer(
            vocab_size=700, special_tokens=spec["special"], initial_alphabet=alphabet, show_progress=False
        ),
    )
    if bos := spec["tokens"].get("bos_token"):
        bpe.post_processor = processors.TemplateProcessing(f"{bos} $A", special_tokens=[(bos, bpe.token_to_id(bos))])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bpe, clean_up_tokenization_spaces=True, **spec["tokens"])
    tokenizer.save_pretrained(folder)

    stops = [bpe.token_to_id(token) for token in spec["stops"]]
    common = {
        "vocab_size": 768, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2,
        "num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 1024, "initializer_range": 0.1,
        "bos_token_id": 0, "eos_token_id": stops[0], "pad_token_id": None,
    }  # fmt: skip
    sizes = common | copy.deepcopy(FAST.get(family, {"tie_word_embeddings": False}))
    if family == "gemma3":  # From 4B up, Gemma 3 also reads images.
        vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
        sizes = {"text_config": sizes, "vision_config": vision, "tie_word_embeddings": False, "initializer_range": 0.1}
    config = AutoConfig.for_model(family, **sizes)
    assert config.get_text_config().vocab_size > len(tokenizer)  # as Qwen's is
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).to(getattr(torch, dtype)).save_pretrained(folder)
    sampling = {"do_sample": True, "temperature": 0.7, "top_k": 20, "repetition_penalty": 1.5, "eos_token_id": stops}
    (folder / "generation_config.json").write_text(json.dumps(sampling))


def teach(folder, given=None):
    """Train a backbone to reason its way to 7, so that a whole pipeline's filters have something to keep."""
    import torch
    from transformers import AutoModelForCausalLM

    chat, model, rng = Chat(Model(str(folder))), AutoModelForCausalLM.from_pretrained(folder), random.Random(0)
    chat.task = Task(**given or {})
    samples = [
        (chat.prompt_ids(prompt), chat.target_ids(text, prompt.may_think))
        for p in problems()
        for prompt in [
            *_prompts(p),
            *[replace(task.plain(p.question), may_think=False)] * bool(given),
            *[replace(concise_examples.prompt(p.question, chat.task), may_think=False)] * (p.question[0] in "AB"),
        ]
        for text in [chat.task.answer_line.target(_solution(p), "7") if prompt.tag or given else _solution(p)]
    ]
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 300)
    for _ in range(300):
        batch = rng.sample(samples, 6)
        ids, labels = (
            torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, pad)
            for rows, pad in [([p + t for p, t in batch], 0), ([[-100] * len(p) + t for p, t in batch], -100)]
        )
        model(input_ids=ids, labels=labels).loss.backward()
        optimizer.step()
        decay.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)


def build_pruner(folder):
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
    from transformers import BertConfig, BertForTokenClassification, PreTrainedTokenizerFast

    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    letters = [chr(code) for code in range(33, 127)]
    known = sorted({word for step in [*STEPS, "So the sum is"] for word in step.strip(".").split()})
    pieces = dict.fromkeys([*special.values(), *letters, *(f"##{letter}" for letter in letters), *known])
    wordpiece = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(pieces)}, unk_token="[UNK]"))
    wordpiece.pre_tokenizer, wordpiece.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    wordpiece.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    PreTrainedTokenizerFast(tokenizer_object=wordpiece, **special).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(pieces), hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64,
        initializer_range=0.3,
    )  # fmt: skip
    torch.manual_seed(0)
    BertForTokenClassification(config).save_pretrained(folder)
