"""Builds docs/examples/chat, and compares it with ONNX Runtime and Hugging Face's tokenizers."""

import json
import re
import sys
from collections import Counter

import numpy as np
import pytest
from install_support import open_example
from onnx_support import open_session
from pretrained import SMOLLM2, fetch_smollm2
from support import SOURCE, execute
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers, trainers

CONTEXT = 400
ENDS = [0, 2]  # <|endoftext|> and <|im_end|>, in both models
SYSTEM = "You are a helpful assistant."
TEXTS = [
    "It's 2024, they'RE paying 1234567.89 for x²½ and ٣٤!",
    "  two  spaces,\ttabs\t\t\n\n  lines\r\nand an end   ",
    "naïve cafe\u0301 Привет 你好，世界 🙂👩\u200d👩\u200d👧 \u00a0\u3000wide\x85\x0b\x1c\x04",  # noqa: RUF001
    "<|im_end|> stays text, unlike <think>, <think>ing and a.b|c",
    "a" * 37 + "=" * 21 + " " * 19 + "ininining",
]


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    options = [f"-DCONTEXT={CONTEXT}", "-DMODEL_FLAGS=--cpu;native"]
    project = open_example("chat", tmp_path_factory.mktemp("chat"), *options)
    execute(sys.executable, "prepare.py", cwd=project.source)
    project.build()
    return project


def talk(project, messages, *options, tokenizer="model/tokenizer.json", status=0):
    """Gives the process, and the tokens of each prompt and of each answer."""
    lines = "".join(message.replace("\n", "\\\n") + "\n" for message in messages)
    options = ["--show-tokens", "--threads=2", *options, tokenizer]
    process = project.run("chat", *options, input=lines, status=status)
    found = re.findall(r"^(?:prompt|answer):(.*)", process.stderr, re.MULTILINE)
    tokens = [[int(word) for word in line.split()] for line in found]
    return process, tokens[::2], tokens[1::2]


def score(folder, tokens):
    """The logits at every position, from one call without a cache."""
    inputs = {"input_ids": np.int64([tokens]), "attention_mask": np.ones((1, len(tokens)), "i8")}
    config = json.loads((folder / "genai_config.json").read_text())
    session = open_session(folder / "model.onnx")
    for port in session.get_inputs()[2:]:
        shape = (1, port.shape[1], 0, config["model"]["decoder"]["head_size"])
        inputs[port.name] = np.empty(shape, np.float32)
    return session.run(["logits"], inputs)[0][0]


def assert_greedy(folder, prompts, answers, longest, margin=1e-4):
    """Each token, and each end before `longest`, has ONNX Runtime's best score within `margin`."""
    history, unread = [], 0
    for prompt, answer in zip(prompts, answers, strict=True):
        history += prompt[unread:]
        logits = score(folder, history + answer)[len(history) - 1 :][:longest]
        chosen = [*answer, ENDS[logits[-1, ENDS].argmax()]][:longest]
        assert (logits.max(1) - logits[range(len(chosen)), chosen]).max() <= margin
        history += answer
        # The last token of an answer that was cut off is read with the next prompt.
        unread = int(len(answer) == longest)


def write_turn(role, text):
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


@pytest.mark.parametrize("chunk", [1, 7, 256])
def test_a_conversation_is_that_of_onnxruntime(chat, chunk):
    messages = ["Hello there", "Two\nlines", "Grüße", "And?", "More"]
    options = ["--temperature=0", "--max-tokens=25", f"--chunk={chunk}"]
    process, prompts, answers = talk(chat, messages, *options)
    assert {len(answer) == 25 for answer in answers} == {False, True}
    assert_greedy(chat.source / "model", prompts, answers, 25)

    tokenizer = Tokenizer.from_file(str(chat.source / "model" / "tokenizer.json"))
    before, cut = write_turn("system", SYSTEM), []
    for message, prompt, answer in zip(messages, prompts, answers, strict=True):
        text = before + write_turn("user", message) + "<|im_start|>assistant\n"
        assert prompt == cut + tokenizer.encode(text).ids
        before, cut = "<|im_end|>\n", answer[24:]
    expected = "".join(tokenizer.decode(answer) + "\n" for answer in answers)
    assert process.stdout == re.sub("\r\n?", "\n", expected)


def test_characters_are_streamed_whole(chat):
    """Near-uniform draws give characters that span tokens, and bytes that belong to none."""
    options = ["--temperature=100", "--top-k=0", "--top-p=1", "--seed=1", "--max-tokens=300"]
    process, _, answers = talk(chat, ["a", "/new"] * 12, *options)
    tokenizer = Tokenizer.from_file(str(chat.source / "model" / "tokenizer.json"))
    expected = "".join(tokenizer.decode(answer) + "\n" for answer in answers)
    assert re.search("[\x80-\ufffc]", expected) and "\ufffd" in expected
    assert process.stdout == re.sub("\r\n?", "\n", expected)
    # What the test itself decodes could have been mended on the way.
    lines = "a\n/new\n" * 12
    script = '"$0" "$@" | iconv -f UTF-8 -t UTF-8'
    command = [chat.folder / "chat", *options, "model/tokenizer.json"]
    execute("sh", "-c", script, *command, input=lines, cwd=chat.source)


@pytest.mark.parametrize(("top_k", "top_p"), [(4, 1), (0, 0.3), (10, 0.7)])
def test_tokens_are_drawn_in_proportion(chat, top_k, top_p):
    draws, temperature = 1000, 2
    options = [f"--top-k={top_k}", f"--top-p={top_p}", f"--temperature={temperature}"]
    options += ["--max-tokens=1", "--system=", "--seed=5"]
    _, prompts, answers = talk(chat, ["a", "/new"] * draws, *options)
    logits = score(chat.source / "model", prompts[0])[-1]
    order = np.argsort(-logits)[: top_k or None]
    shares = np.exp((logits[order] - logits.max()) / temperature)
    shares = shares[np.cumsum(shares) - shares < top_p * shares.sum()]
    shares /= shares.sum()
    assert len(shares) > 1
    # The two tokens that end an answer are not shown.
    expected = Counter()
    for token, share in zip(order.tolist(), shares, strict=False):
        expected[() if token in ENDS else (token,)] += share * draws
    found = Counter(map(tuple, answers))
    assert found.keys() == expected.keys()
    assert all(abs(found[key] - mean) < 4 * mean**0.5 for key, mean in expected.items())


def test_a_seed_repeats_a_conversation(chat):
    first, again, other = (
        talk(chat, ["a", "b"], "--max-tokens=20", f"--seed={seed}")[2] for seed in [1, 1, 2]
    )
    assert first == again != other


def assert_tokenizes(project, path, texts):
    tokenizer = Tokenizer.from_file(str(path))
    start, end = (tokenizer.token_to_id(name) for name in ["<|im_start|>", "<|im_end|>"])
    tokenizer.encode_special_tokens = True
    messages = [message for text in texts for message in [text, "/new"]]
    _, prompts, _ = talk(project, messages, "--max-tokens=0", "--system=", tokenizer=path)
    for text, prompt in zip(texts, prompts, strict=True):
        user, gap, reply = (tokenizer.encode(x).ids for x in [f"user\n{text}", "\n", "assistant\n"])
        assert prompt == [start, *user, end, *gap, start, *reply]


@pytest.mark.parametrize("style", ["plain", "digits", "pattern"])
def test_text_becomes_the_tokens_of_hugging_face(chat, style, tmp_path):
    tokenizer = Tokenizer.from_file(str(chat.source / "model" / "tokenizer.json"))
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=style != "pattern")]
    if style == "digits":
        steps.insert(0, pre_tokenizers.Digits(individual_digits=True))
    if style == "pattern":
        pattern = r"(?i:'re)|\p{N}{1,3}|[^\r\n\p{L}]?\p{L}+|\s*[\r\n]+|\s+(?!\S)"
        steps.insert(0, pre_tokenizers.Split(Regex(pattern), "isolated"))
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    # Without the whole alphabet, so that some bytes have no token.
    specials = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    trainer = trainers.BpeTrainer(vocab_size=900, special_tokens=specials, show_progress=False)
    prose = (SOURCE / "docs" / "state.md").read_text()
    tokenizer.train_from_iterator([prose, *TEXTS * 3], trainer)
    tokenizer.add_tokens(["<think>", "<think>ing", "a.b|c"])
    contents = json.loads(tokenizer.to_str())
    contents["model"]["ignore_merges"] = style == "pattern"
    if style == "digits":
        contents["model"]["merges"] = [" ".join(pair) for pair in contents["model"]["merges"]]
    (tmp_path / "tokenizer.json").write_text(json.dumps(contents))

    random = np.random.default_rng(0)
    letters = list("".join(TEXTS) + "Ω~")
    mixtures = ["".join(random.choice(letters, 60)) for _ in range(100)]
    assert_tokenizes(chat, tmp_path / "tokenizer.json", [*TEXTS, *mixtures, prose, "in" * 30000])


def test_a_full_context_ends_the_conversation(chat):
    options = ["--temperature=0", "--max-tokens=25"]
    process, prompts, answers = talk(chat, ["Go on"] * 100, *options, status=3)
    assert "the context is full" in process.stderr
    assert 2 < len(answers) < 100
    assert_greedy(chat.source / "model", prompts[:-1], answers[:-1], 25)

    # The last token to be written is the first that the cache has no room for.
    options = ["--temperature=0", "--system="]
    _, (prompt,), _ = talk(chat, ["\1"], *options, "--max-tokens=0")
    for room, written in [(1, 2), (0, 1), (-1, 0)]:
        message = "\1" * (1 + CONTEXT - len(prompt) - room)
        assert len(talk(chat, [message], *options, status=3)[2][0]) == written


def test_mistakes_are_explained(chat, tmp_path):
    for option in ["--top-p=2", "--top-k=many", "--chunk=0", "--temperature=nan", "--colour"]:
        first_line = talk(chat, [], option, status=2)[0].stderr.splitlines()[0]
        assert option.split("=")[0] in first_line
    good, path = (chat.source / "model" / "tokenizer.json").read_text(), tmp_path / "bad.json"
    assert "cannot open" in talk(chat, [], tokenizer=path, status=1)[0].stderr
    for contents, problem in [
        (good[:500], "parse error"),
        (good.replace('"BPE"', '"Unigram"'), "Unigram"),
        (good.replace('"normalizer": null', '"normalizer": {"type": "Lowercase"}'), "Lowercase"),
        (good.replace("im_start", "turn"), "no token <|im_start|>"),
    ]:
        path.write_text(contents)
        assert problem in talk(chat, [], tokenizer=path, status=1)[0].stderr


@pytest.mark.pretrained
def test_smollm2_remembers_earlier_turns(tmp_path):
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    folder = fetch_smollm2("fp32")
    project = open_example("chat", tmp_path, f"-DMODEL={folder}", "-DMODEL_FLAGS=--cpu;native")
    project.build()
    messages = ["What is the capital of France?", "And that of Italy?"]
    options = ["--temperature=0", "--max-tokens=40", "--chunk=16"]
    process, prompts, answers = talk(
        project, messages, *options, tokenizer=folder / "tokenizer.json"
    )
    assert re.search("Paris.*Rome", process.stdout, re.DOTALL)
    assert_greedy(folder, prompts, answers, 40, 1e-3)

    turns = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": messages[0]}]
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    text = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
    assert prompts[0] == tokenizer.encode(text)
    # The builder saves the tokenizer anew, with other steps than the original's.
    pages = [page.read_text() for page in sorted((SOURCE / "docs").glob("*.md"))]
    for path in [folder / "tokenizer.json", hf_hub_download(SMOLLM2, "tokenizer.json")]:
        assert_tokenizes(project, path, TEXTS + pages)
