"""examples/generate against transformers."""

from pathlib import Path

import pytest

from models import real_model, tiny_model

PROMPT = [5, 77, 301, 9, 9]


@pytest.fixture
def generate(torch, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/generate")
    from generate import generate

    return generate


@pytest.fixture
def assert_same_tokens(torch, generate):
    def check(model, prompt, count):
        start = torch.tensor([prompt], device=model.device)
        expected = model.generate(start, max_new_tokens=count, do_sample=False)[0, len(prompt) :]
        assert len(set(expected.tolist())) > count / 3
        assert list(generate(model, prompt, count, temperature=0)) == expected.tolist()

    return check


@pytest.mark.parametrize("family", ["Llama", "Qwen3"])
def test_greedy_tokens_of_a_random_model(device, assert_same_tokens, family):
    assert_same_tokens(tiny_model(family).to(device), PROMPT, 20)


def test_greedy_tokens_of_a_real_model(assert_same_tokens):
    assert_same_tokens(*real_model(), 40)


def test_top_p_is_a_share_of_what_top_k_leaves(torch, generate):
    model = tiny_model("Llama")
    from transformers import TopKLogitsWarper, TopPLogitsWarper

    logits = model(torch.tensor([PROMPT])).logits[:, -1]
    kept = TopPLogitsWarper(0.6)(None, TopKLogitsWarper(10)(None, logits))[0].isfinite()
    drawn = {next(generate(model, PROMPT, 1, seed, top_k=10, top_p=0.6)) for seed in range(80)}
    assert drawn == set(kept.nonzero().flatten().tolist())


@pytest.mark.parametrize(
    ("holder", "name", "value"),
    [
        ("config", "sliding_window", 8),
        ("config", "is_causal", False),
        ("config", "a_setting_of_next_year", 1),
        ("generation_config", "repetition_penalty", 1.1),
        ("generation_config", "suppress_tokens", [3]),
    ],
)
def test_a_setting_that_the_example_lacks_is_refused(generate, holder, name, value):
    model = tiny_model("Llama")
    setattr(getattr(model, holder), name, value)
    with pytest.raises(ValueError, match=name):
        next(generate(model, PROMPT, 1))


def test_a_layer_that_the_example_lacks_is_refused(torch, generate):
    model = tiny_model("Llama")
    model.model.layers[1].mlp.up_proj.__class__ = type("Linear", (torch.nn.Linear,), {})
    with pytest.raises(ValueError, match=r"layers\.1\.mlp\.up_proj"):
        next(generate(model, PROMPT, 1))


def test_a_nan_logit_is_refused(torch, generate):
    model = tiny_model("Llama")
    model.lm_head.weight[7] = torch.nan
    with pytest.raises(ValueError, match="NaN"):
        next(generate(model, PROMPT, 1, temperature=0))
