"""Ops on JAX's arrays: eager, and under jit, grad, vmap and shard_map."""

import os
import runpy
from functools import partial

import numpy as np
import pytest

import archload
from archload import ops
from support import CHECKOUT, REVERSE_SOURCE, run, run_python, seen_by, skip_for_gpu

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
jax = pytest.importorskip("jax", reason="JAX is not installed")
jax.config.update("jax_num_cpu_devices", 2)
jnp, assert_close = jax.numpy, partial(np.testing.assert_allclose, rtol=2e-5, atol=1e-6)


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def on_a_gpu(gpu, on_the_cpu):
    if jax.default_backend() != "gpu":
        skip_for_gpu("JAX cannot use the GPU")
    with jax.default_device(jax.devices()[0]):
        yield


@pytest.fixture(params=["on_the_cpu", "on_a_gpu"])
def anywhere(request):
    request.getfixturevalue(request.param)


@pytest.fixture
def x64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.fixture(params=["eager", "jit"])
def either(request):
    return jax.jit if request.param == "jit" else lambda function: function


def normal(*shape, seed=0, dtype=float):
    return jax.random.normal(jax.random.key(seed), shape, dtype)


def check_grads(function, *args, order=1):
    from jax.test_util import check_grads

    check_grads(lambda *each: function(*map(jnp.asarray, each)), args, order, ["rev"])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_op_returns_jax_arrays(anywhere, either, dtype):
    x, weight = normal(3, 64, dtype=dtype), normal(64, seed=1, dtype=dtype)
    y = either(lambda x: ops.rmsnorm(x, weight, 0.5))(x)
    wide = x.astype(float)
    expected = wide * jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 0.5) * weight
    assert (y.dtype, y.devices()) == (x.dtype, x.devices())
    assert_close(y.astype(float), expected, rtol=1e-2 if dtype == "bfloat16" else 1e-5)


def test_written_arguments_come_back_and_the_old_ones_stay(returning, either):
    a, b = jnp.ones(2), jnp.ones(3)
    new = either(lambda a, b: returning.scale_each([a, b], [2, 3]))(a, b)
    assert [each.tolist() for each in (*new, a)] == [[2, 2], [3, 3, 3], [1, 1]]
    assert either(lambda a: returning.negate(a, a))(a).tolist() == [-1, -1]
    assert a.tolist() == [1, 1]


def test_the_functions_of_archload_ops_return_what_they_write():
    x, residual = ops.fused_add_rmsnorm(jnp.ones((1, 4)), jnp.ones((1, 4)), jnp.full(4, 3.0), 0.0)
    assert (x.tolist(), residual.tolist()) == ([[3] * 4], [[2] * 4])
    with pytest.raises(archload.InvalidArgumentError, match="'size_limit'"):
        ops.store_cache(x, x, jnp.ones((8, 4)), jnp.ones((8, 4)), jnp.array([1]), size_limit=4)


def test_a_donated_argument_is_written_in_place(anywhere):
    def store(k, k_cache, v_cache):
        return ops.plugin.store_cache(k, k, k_cache, v_cache, jnp.array([3]))

    caches = jnp.zeros((1000, 8)), jnp.ones((1000, 8))
    addresses = [cache.unsafe_buffer_pointer() for cache in caches]
    new = jax.jit(store, donate_argnums=(1, 2))(jnp.full((1, 8), 7.0), *caches)
    assert [cache.unsafe_buffer_pointer() for cache in new] == addresses
    assert [cache[2:4, 0].tolist() for cache in new] == [[0, 7], [1, 7]]


def test_lists_dtypes_keywords_and_optional_outputs(returning, either, x64):
    x = normal(4, 2)
    assert_close(either(lambda x: returning.stack([x, x + 1]))(x), np.stack([x, x + 1]))
    for dtype in jnp.float32, np.dtype("float32"), "f32":
        filled = either(partial(returning.full, shape=[2, 1], value=3, dtype=dtype))(x)
        assert (filled.tolist(), filled.dtype) == ([[3], [3]], np.float32)
    assert either(returning.pair_sums)(x)[1] is None
    assert_close(either(partial(returning.pair_sums, with_total=True))(x)[1], x.sum())
    assert_close(either(lambda x: returning.product(x, np.ones((4, 2)), np.float32(2)))(x), 2 * x)


def test_scratch_memory(anywhere, either):
    reverse = archload.open("reverse", sources=REVERSE_SOURCE).reverse
    assert either(reverse)(jnp.arange(300.0)).tolist() == list(range(299, -1, -1))


def test_first_and_second_derivatives(returning, training, either, x64):
    a, b = normal(3, 2), normal(3, 2, seed=1)
    check_grads(either(lambda a, b: returning.product(a, b, 3)), a, b)
    check_grads(either(returning.shifted_exp), a)
    check_grads(either(lambda a, b: training.square(a, b, 1.5)), a, b, order=2)
    check_grads(either(lambda a: training.times(a, [2, 3])), a)


def test_an_op_that_updates_a_buffer_has_a_gradient(training, x64):
    def loss(x, total):
        y, total = training.twice(x, total)
        y, total = training.twice(y, total)
        return y.sum(), total

    gradient, total = jax.grad(loss, has_aux=True)(x := normal(3), jnp.ones(3))
    assert gradient.tolist() == [4, 4, 4]
    assert_close(total, 3 * x + 1)


def test_a_missing_gradient_is_named(returning, training, either, x64):
    x = normal(4)
    for function, message in [
        (lambda x: returning.stack([x]), "stack has no gradient, as its plugin declares no"),
        (lambda x: returning.scale_each([x], [2])[0], "scale_each has no gradient"),
        (lambda bias: returning.shifted_exp(x, bias), "no gradient for 'bias'"),
        (lambda y: training.twice(x, y)[0], "no gradient for 'total'"),
    ]:
        with pytest.raises(archload.OpFailedError, match=message):
            jax.grad(lambda x, function=function: either(function)(x).sum())(x)
    assert_close(jax.grad(lambda x: (x * returning.stack([jax.lax.stop_gradient(x)])).sum())(x), x)


def test_vmap(returning, either):
    x, b = normal(3, 4), normal(4, seed=1)
    assert_close(either(jax.vmap(returning.product, (0, None)))(x, b), x * b)
    assert_close(either(jax.vmap(lambda x: returning.scale_each([x], [2])[0], 1))(x), 2 * x.T)
    gradient = jax.vmap(jax.grad(lambda x: returning.product(x, x).sum()))
    assert_close(either(gradient)(x), 2 * x)


def test_shard_map(returning):
    mesh = jax.sharding.Mesh(jax.devices("cpu"), ["rows"])
    split, whole = jax.sharding.PartitionSpec("rows"), jax.sharding.PartitionSpec()
    product = jax.shard_map(returning.product, mesh=mesh, in_specs=(split, whole), out_specs=split)
    x, b = normal(4, 3), normal(2, 3, seed=1)
    assert_close(jax.jit(product)(x, b), x * jnp.tile(b, (2, 1)))
    gradients = jax.jit(jax.grad(lambda x, b: product(x, b).sum(), (0, 1)))(x, b)
    assert_close(gradients[0], jnp.tile(b, (2, 1)))
    assert_close(gradients[1], x[:2] + x[2:])


def test_a_key_seeds_a_random_op(training, either, x64):
    noisy, x = either(training.noisy), jnp.ones(100)
    first = noisy(x, jax.random.key(1))
    assert first.tolist() == noisy(x, jax.random.PRNGKey(1)).tolist()
    assert first.tolist() != noisy(x, jax.random.key(2)).tolist()
    assert_close(jax.grad(lambda x: noisy(x, jax.random.key(1)).sum())(x), first)
    with pytest.raises(
        archload.InvalidArgumentError, match=r"'seed' is missing.* jax\.random\.key"
    ):
        noisy(x)


def test_calls_with_side_effects_are_kept(training, x64):
    first, second = jax.jit(lambda x: (training.own_noise(x), training.own_noise(x)))(jnp.ones(1))
    assert abs(first - second) == 1
    with pytest.raises(RuntimeError, match="'x' must be positive"):
        jax.jit(lambda x: (training.require_positive(x), x + 1)[1])(
            -jnp.ones(1)
        ).block_until_ready()


def test_what_only_running_can_tell_works_eagerly_and_is_refused_under_jit(returning):
    x = jnp.array([1.0, -2, 3])
    places = returning.positives(x)
    assert (places.tolist(), places.dtype) == ([[0], [2]], np.int32)
    rest, first = returning.first(x)
    assert (rest.tolist(), first, returning.count(x)) == ([-2, 3], 1, 3)
    for function in returning.positives, lambda _: returning.positives(x):
        with pytest.raises(archload.InvalidArgumentError, match="the size of 'places' depends on"):
            jax.jit(function)(x)
    with pytest.raises(archload.InvalidArgumentError, match="it returns a Python int"):
        jax.jit(returning.count)(x)


def test_64_bit_integers_are_right_or_refused_without_x64(training, either):
    x = jnp.ones(2)
    assert either(lambda x: training.echo_seed(x, -5))(x).tolist() == -5
    assert jax.vmap(lambda x: training.echo_seed(x, 7))(x).tolist() == [7, 7]
    mesh = jax.sharding.Mesh(jax.devices("cpu"), ["rows"])
    split = jax.sharding.PartitionSpec("rows")
    each = jax.shard_map(
        lambda x: training.echo_seed(x, 7)[None], mesh=mesh, in_specs=split, out_specs=split
    )
    assert jax.jit(each)(x).tolist() == [7, 7]
    assert either(lambda x: ops.sample(x, seeds=np.array([3])))(
        jnp.array([[0.0, 99]])
    ).tolist() == [1]
    with pytest.raises((RuntimeError, ValueError), match="'out' has a value that needs 64 bits"):
        either(lambda x: training.echo_seed(x, 2**40 + 5))(x).block_until_ready()
    with pytest.raises(
        archload.InvalidArgumentError, match="'seed' has a value that needs 64 bits"
    ):
        training.noisy(x, np.array([2**40]))


def test_a_python_number_can_be_differentiated(returning):
    assert jax.grad(lambda x: returning.product(x, x))(3.0) == 6


def test_wrong_arguments_get_our_message(returning, either):
    x = jnp.ones(3)
    with pytest.raises(
        (jax.errors.JaxRuntimeError, ValueError), match="product: 'b' must have the"
    ):
        either(returning.product)(x, x[:2]).block_until_ready()
    with pytest.raises(archload.InvalidArgumentError, match=r"'scale' is traced.* static"):
        jax.jit(returning.product)(x, x, 2.0)
    with pytest.raises(archload.InvalidArgumentError, match=r"'total' is float64.* jax_enable_x64"):
        either(partial(returning.pair_sums, with_total=True))(x)
    with pytest.raises(archload.InvalidArgumentError, match="'out' must be JAX's array"):
        jax.jit(lambda x: returning.negate(np.zeros(3, "f4"), x))(x)


def test_another_frameworks_output_takes_jax_inputs_without_a_copy(returning, probe):
    x, out = jnp.arange(3.0), np.zeros(3, np.float32)
    assert returning.negate(out, x) is out
    assert out.tolist() == [0, -1, -2]
    probe.observe.on("cpu")(x)
    assert seen_by(probe).data == x.unsafe_buffer_pointer()
    with pytest.raises(archload.InvalidArgumentError, match="'out' is read-only"):
        returning.negate.on("cpu")(x, x)


def test_a_jax_that_cannot_be_served_is_named_and_keeps_working():
    for spoil, message in [
        ("jax.__version_info__ = 0, 4, 38", "needs JAX 0.6.2 or later"),
        ("jax.ffi.register_ffi_target = refuse", "does not take the handlers.* too old"),
    ]:
        code = f"""
            import jax, pytest
            def refuse(*args, **options):
                raise RuntimeError("too old")
            {spoil}
            x = jax.numpy.ones(4)
            with pytest.raises(archload.UnusableError, match={message!r}):
                archload.ops.rmsnorm(x, x)
            assert (x + x).sum() == 8
        """
        run_python(code, JAX_PLATFORMS="cpu")


def test_the_tutorials_op_trains(anywhere, tmp_path):
    run(archload.command_path(), "new", "fancy", cwd=tmp_path)
    swish = archload.open("fancy", roots=tmp_path / "fancy").swish
    x = normal(256)
    gradient = jax.jit(jax.grad(lambda w: ((swish(w * x) - jax.nn.silu(2 * x)) ** 2).mean()))
    weight = 0.5
    for _ in range(60):
        weight -= 0.5 * gradient(weight)
    assert weight == pytest.approx(2, abs=1e-3)


def test_the_convolution_trains(anywhere):
    train = runpy.run_path(str(CHECKOUT / "examples" / "causal_conv" / "train_jax.py"))["train"]
    assert train().tolist() == pytest.approx([0, 0.9, 0, 0], abs=0.03)


def test_one_knn_serves_both_frameworks(on_a_gpu, cuda_torch):
    torch = cuda_torch
    plugin = runpy.run_path(str(CHECKOUT / "examples" / "neighbors" / "neighbors.py"))["ops"]
    x, y = normal(300, 3), normal(70, 3, seed=1)
    tensors = [torch.tensor(np.asarray(each), device="cuda", requires_grad=True) for each in (x, y)]
    theirs = plugin.knn(*tensors, 8)
    ours = jax.jit(lambda x, y: plugin.knn(x, y, 8))(x, y)
    ours += jax.grad(lambda x, y: plugin.knn(x, y, 8)[0].sum(), (0, 1))(x, y)
    theirs += torch.autograd.grad(theirs[0].sum(), tensors)
    assert [each.tolist() for each in ours] == [each.tolist() for each in theirs]
    pairs = plugin.radius_search(*(tensor.detach() for tensor in tensors), 0.5)
    assert plugin.radius_search(x, y, 0.5).tolist() == pairs.tolist()


def test_the_knn_passes_check_grads(on_a_gpu, x64):
    plugin = runpy.run_path(str(CHECKOUT / "examples" / "neighbors" / "neighbors.py"))["ops"]
    check_grads(lambda x, y: plugin.knn(x, y, 4)[0], normal(30, 3), normal(7, 3, seed=1))


def test_a_chain_of_ops_runs_in_a_command_buffer(on_a_gpu):
    def chain(x, weight):
        for _ in range(10):
            x = ops.rmsnorm(x + 1, weight)
        return x

    weight = normal(64)
    compiled = jax.jit(chain)
    for seed in range(4):
        x = normal(2, 64, seed=seed)
        assert_close(compiled(x, weight), chain(x, weight))


@pytest.mark.parametrize("name", [info.name for info in ops.plugin.ops()])
def test_every_op_of_common_ops_agrees_with_pytorch(torch, device, name, x64):
    from test_torch import example_arguments

    def to_jax(value):
        if not isinstance(value, torch.Tensor):
            return value
        dtype = jnp.dtype(str(value.dtype).removeprefix("torch."))
        memory = value.detach().cpu().contiguous().view(torch.uint8).numpy().copy()
        return jax.device_put(memory.view(dtype), jax.devices(device)[0])

    op, args = ops.plugin.op(name), example_arguments(torch, device)[name]
    info = next(info for info in ops.plugin.ops() if info.name == name)
    arrays = {at: to_jax(each) for at, each in enumerate(args) if isinstance(each, torch.Tensor)}
    results = jax.jit(lambda arrays: op(*(arrays.get(at, each) for at, each in enumerate(args))))(
        arrays
    )
    with torch.no_grad():
        op(*args)
    passed = dict(zip((arg.name for arg in info.args), args, strict=False))
    outputs = [output.name for output in info.outputs]
    names = outputs + [arg.name for arg in info.args if arg.written and arg.name not in outputs]
    expected = [to_jax(passed[name]) for name in names if passed.get(name) is not None]
    assert [each.tolist() for each in jax.tree.leaves(results)] == [
        each.tolist() for each in expected
    ]
    assert expected


def test_declined_calls_and_the_backward_op_come_from_a_later_variant(choice_root, either):
    triple = archload.open("choice", roots=choice_root).triple
    for size, taker in (2, 8), (3, 64):
        assert either(triple)(jnp.ones(size))[1] == taker
        gradient = either(jax.grad(lambda x: triple(x)[0].sum()))(jnp.ones(size))
        assert gradient.tolist() == [3] * size
