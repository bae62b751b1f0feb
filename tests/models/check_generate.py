"""Checks that docs/examples/generate.py gives the same tokens as Transformers, and never copies its caches."""

import itertools
import resource
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

sys.path.append(str(Path(__file__).parents[2] / "docs/examples"))
import generate

QUESTIONS = ["What is a compiler?", "What is the capital of France?", "Write a Python function that adds two numbers."]
TOKENS = 40


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def check_tokens(step):
    tokenizer = AutoTokenizer.from_pretrained(generate.REPOSITORY)
    model = AutoModelForCausalLM.from_pretrained(generate.REPOSITORY, dtype=torch.float32)
    for question in QUESTIONS:
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True, return_tensors="pt")
        (ids,) = prompt["input_ids"].tolist()
        wanted = model.generate(**prompt, max_new_tokens=TOKENS, do_sample=False)[0, len(ids) :].tolist()
        found = list(generate.generate(step, ids, TOKENS))
        assert found == wanted, f"{tokenizer.decode(found)!r} is not {tokenizer.decode(wanted)!r}"
        print(f"SmolLM2 gives the same {len(found)} tokens as Transformers for {question!r}")


def check_in_place(step):
    """Pages of a new cache take memory only once they are written."""
    capacity = 1 << 16
    size = len(generate.CACHES) * generate.KEY_HEADS * capacity * generate.FEATURES * 4
    before, tokens = resident_bytes(), generate.generate(step, [1, 2, 3], capacity)
    assert list(itertools.islice(tokens, 1))
    written = resident_bytes() - before
    assert written < size / 4, f"a step wrote {written} bytes of {size}"
    print(f"A step left {1 - written / size:.0%} of {size >> 20} MiB of caches untouched")


if __name__ == "__main__":
    program = generate.compile_step()
    check_tokens(program)
    check_in_place(program)
