"""examples/generate against transformers."""

import os
from pathlib import Path

import pytest

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def transformers(torch):
    return pytest.importorskip("transformers")


@pytest.fixture
def assert_same_tokens(torch, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/generate")
    from generate import generate

    def check(model, prompt, count):
        model.eval().requires_grad_(False)
        start = torch.tensor([prompt], device=model.device)
        expected = model.generate(start, max_new_tokens=count, do_sample=False)[0, len(prompt) :]
        assert len(set(expected.tolist())) > count / 3
        assert list(generate(model, prompt, count, temperature=0)) == expected.tolist()

    return check


@pytest.mark.parametrize("family", ["Llama", "Qwen3"])
def test_greedy_tokens_of_a_random_model(torch, device, transformers, assert_same_tokens, family):
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        vocab_size=500,
        hidden_size=96,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=6,
        num_key_value_heads=2,
        head_dim=16,
        eos_token_id=None,
    )
    model = getattr(transformers, f"{family}ForCausalLM")(config)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, mean=float(weight.ndim == 1), std=0.2)
    assert_same_tokens(model.to(device), [5, 77, 301, 9, 9], 20)


@pytest.mark.skipif(
    os.environ.get("ARCHLOAD_TEST_DOWNLOADS") != "1",
    reason="ARCHLOAD_TEST_DOWNLOADS=1 fetches 270 MB",
)
def test_greedy_tokens_of_a_real_model(torch, transformers, assert_same_tokens):
    model = transformers.AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL).encode(
        "Why is the sky blue? It is"
    )
    assert_same_tokens(model, prompt, 40)
