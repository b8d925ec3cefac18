"""Models of transformers for the tests."""

import os

import pytest

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def tiny_model(family, **settings):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = getattr(transformers, "Gemma3TextConfig" if family == "Gemma3" else f"{family}Config")(
        vocab_size=500,
        hidden_size=96,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=6,
        num_key_value_heads=2,
        head_dim=16,
        eos_token_id=None,
        tie_word_embeddings=False,
        **settings,
    )
    model = getattr(transformers, f"{family}ForCausalLM")(config)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, mean=float(weight.ndim == 1), std=0.2)
    return model.eval().requires_grad_(False)


def real_model():
    """In fp32, with a prompt."""
    if os.environ.get("ARCHLOAD_TEST_DOWNLOADS") != "1":
        pytest.skip("ARCHLOAD_TEST_DOWNLOADS=1 fetches 270 MB")
    transformers = pytest.importorskip("transformers")
    model = transformers.AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)
    return model.requires_grad_(False), tokenizer.encode("Why is the sky blue? It is")
