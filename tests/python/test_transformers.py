"""archload.transformers against the models' own code."""

import copy
import gc
import importlib
import pickle
import weakref
from collections import Counter

import pytest

import archload
from archload import ops
from models import real_model, tiny_model

FAMILIES = ["Llama", "Mistral", "Qwen2", "Qwen3", "Gemma", "Gemma2", "Gemma3"]
LLAMA_CALLS = {"rmsnorm": 5, "apply_rotary_pos_emb": 2, "activate_and_mul": 2}


@pytest.fixture
def accelerate(torch):
    pytest.importorskip("transformers")
    return archload.transformers.accelerate


@pytest.fixture
def prompt(torch):
    return torch.tensor([[0, 0, 301, 9, 9], [5, 77, 12, 400, 3]])


@pytest.fixture
def calls(monkeypatch):
    """How often each op has given a result."""
    counts = Counter()

    def counted(name, op):
        def call(*args):
            result = op(*args)
            counts[name] += 1
            return result

        return call

    for name in [*LLAMA_CALLS, "gemma_rmsnorm"]:
        monkeypatch.setattr(ops, name, counted(name, getattr(ops, name)))
    return counts


def greedy(model, prompt, count=20, **settings):
    prompt = prompt.to(model.device)
    return model.generate(
        prompt, attention_mask=prompt != 0, max_new_tokens=count, do_sample=False, **settings
    ).tolist()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_padded_batch_gives_the_stock_tokens(accelerate, device, prompt, calls, family):
    model = tiny_model(family).to(device)
    expected = greedy(model, prompt)
    assert len(set(expected[1])) > 8
    swapped = accelerate(model)
    assert greedy(model, prompt) == expected
    norms = {name for name, module in model.named_modules() if "Norm" in type(module).__name__}
    assert {name for name, kind in swapped.items() if kind == "norm"} == norms
    assert Counter(swapped.values()) == {"norm": len(norms), "rotation": 2, "activation": 2}
    assert calls.total() == 20 * len(swapped)


def test_a_real_model_gives_the_stock_tokens(torch, accelerate):
    model, prompt = real_model()
    expected = greedy(model, torch.tensor([prompt]), 30)
    assert len(accelerate(model)) == 4 * 30 + 1
    assert greedy(model, torch.tensor([prompt]), 30) == expected


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_narrow_dtypes_are_as_near_to_fp32_as_stock(torch, accelerate, device, prompt, dtype):
    model, prompt = tiny_model("Qwen3").to(device, getattr(torch, dtype)), prompt.to(device)
    exact = copy.deepcopy(model).float()(prompt).logits
    stock_error = (model(prompt).logits - exact).square().mean()
    accelerate(model)
    assert (model(prompt).logits - exact).square().mean() < 1.5 * stock_error


def test_it_can_be_undone_and_changes_no_other_model(accelerate, prompt, calls):
    model, other = tiny_model("Llama"), tiny_model("Llama")
    swapped = accelerate(model)
    assert accelerate(model) == swapped
    expected = other(prompt).logits
    assert not calls
    assert archload.transformers.restore(model) == swapped
    assert model(prompt).logits.equal(expected)
    assert not calls
    assert list(map(type, model.modules())) == list(map(type, other.modules()))


def test_a_call_that_needs_gradients_takes_the_models_own_code(accelerate, prompt, calls):
    model, stock = (tiny_model("Qwen3").requires_grad_() for _ in range(2))
    accelerate(model)
    for each in model, stock:
        each(prompt, labels=prompt).loss.backward()
    assert not calls
    for ours, theirs in zip(model.parameters(), stock.parameters(), strict=True):
        assert ours.grad.equal(theirs.grad)


def test_tensors_that_the_ops_refuse_take_the_models_own_code(torch, accelerate, prompt, calls):
    model, stock = (tiny_model("Qwen3").double() for _ in range(2))
    accelerate(model)
    assert model(prompt).logits.equal(stock(prompt).logits)
    assert not calls
    with torch.autocast("cpu", torch.bfloat16):
        logits = [each.float()(prompt).logits for each in (model, stock)]
    torch.testing.assert_close(*logits, atol=0.2, rtol=0.02)
    x = torch.randn(2, 96, dtype=torch.bfloat16)
    assert model.model.norm(x).equal(stock.model.norm(x))


def test_what_is_unknown_or_patched_is_left_alone(accelerate, monkeypatch):
    model = tiny_model("Llama", hidden_act="relu")
    model.model.norm.forward = lambda x: x
    source = importlib.import_module(type(model).__module__)
    monkeypatch.setattr(source, "apply_rotary_pos_emb", lambda q, k, *_: (q, k))
    swapped = accelerate(model)
    assert Counter(swapped.values()) == {"norm": 4}
    monkeypatch.setattr(source.LlamaRMSNorm, "forward", lambda self, x: x)
    assert accelerate(tiny_model("Llama", hidden_act="relu")) == {}
    assert accelerate(tiny_model("Olmo2")) == {}
    with pytest.raises(archload.InvalidArgumentError, match="not a str"):
        accelerate("Qwen/Qwen3-0.6B")


def test_hooks_see_what_they_saw(torch, accelerate, prompt):
    seen = []
    for is_accelerated in False, True:
        model = tiny_model("Llama")
        if is_accelerated:
            accelerate(model)
        layer = model.model.layers[0]
        for module in layer.self_attn.q_proj, layer.mlp.act_fn:
            module.register_forward_hook(lambda _, __, out: seen.append(out))
        model(prompt)
    torch.testing.assert_close(seen[2:], seen[:2], atol=1e-4, rtol=1e-4)


def test_weights_load_and_save_as_before(torch, accelerate, prompt, calls, tmp_path):
    model, stock = tiny_model("Llama"), tiny_model("Llama")
    accelerate(model)
    stock.model.norm.weight.neg_()
    model.load_state_dict(stock.state_dict())
    torch.testing.assert_close(model(prompt).logits, stock(prompt).logits, atol=1e-4, rtol=1e-4)
    assert calls == LLAMA_CALLS
    model.save_pretrained(tmp_path)
    pickled = pickle.dumps(model.model.norm)  # with `kernels` installed, no attention pickles
    assert b"archload" not in pickled
    assert pickle.loads(pickled).weight.equal(stock.model.norm.weight)
    for saved in type(stock).from_pretrained(tmp_path), copy.deepcopy(model):
        assert saved(prompt).logits.equal(stock(prompt).logits)


def test_dropping_the_model_frees_its_weights_at_once(accelerate):
    model = tiny_model("Llama")
    accelerate(model)
    norm = weakref.ref(model.model.norm)
    gc.disable()
    try:
        del model.model.norm
        assert norm() is None
    finally:
        gc.enable()


def test_a_device_map_with_offloaded_layers(accelerate, device, prompt, calls, tmp_path):
    pytest.importorskip("accelerate")
    stock = tiny_model("Llama")
    stock.save_pretrained(tmp_path)
    home = 0 if device == "cuda" else device
    parts = ["model.embed_tokens", "model.rotary_emb", "model.layers.0", "model.norm", "lm_head"]
    places = {**dict.fromkeys(parts, home), "model.layers.1": "disk"}
    model = type(stock).from_pretrained(tmp_path, device_map=places, offload_folder=tmp_path)
    assert len(accelerate(model)) == 9
    assert greedy(model, prompt) == greedy(stock, prompt)
    assert calls.total() == 20 * 9
    archload.transformers.restore(model)
    assert greedy(model, prompt) == greedy(stock, prompt)
    assert calls.total() == 20 * 9


def test_it_compiles_as_one_graph(torch, accelerate, prompt):
    model = tiny_model("Qwen3")
    expected = model(prompt).logits, greedy(model, prompt)
    accelerate(model)
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    assert compiled(prompt).logits.equal(expected[0])
    assert greedy(model, prompt, cache_implementation="static", disable_compile=True) == expected[1]


def test_kernelize_takes_the_same_layers(accelerate, device, prompt, calls):
    kernels = pytest.importorskip("kernels")
    model = tiny_model("Llama").to(device)
    expected = greedy(model, prompt)

    def kernelize(mapping):
        with kernels.use_kernel_mapping(mapping, inherit_mapping=False):
            kernels.kernelize(model, mode=kernels.Mode.INFERENCE)

    kernels.replace_kernel_forward_from_hub(type(model.model.layers[0].mlp), "SwiGLUMLP")
    try:
        with pytest.warns(UserWarning, match="SiLU"):
            kernelize(archload.transformers.kernel_mapping())
        assert greedy(model, prompt) == expected
        assert calls == {name: 20 * count for name, count in LLAMA_CALLS.items()}
    finally:  # all models of a family share its rotation
        with pytest.warns(UserWarning, match="No kernel mapping"):
            kernelize({})
        del type(model.model.layers[0].mlp).kernel_layer_name
