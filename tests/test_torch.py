"""The losses and `record`."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from clouds import cloud

import topocli

torch = pytest.importorskip("torch")
from topocli.torch import record, rtd_loss, srtd_loss  # noqa: E402

nn = torch.nn
VARIANTS = [
    (loss, {"lite": lite, "metric": metric})
    for loss in (srtd_loss, rtd_loss)
    for lite in (False, True)
    for metric in ("euclidean", "cosine")
]


def saved(path):
    with h5py.File(path) as file:
        return {name: file[name][:] for name in file}


@pytest.mark.parametrize(("loss", "options"), VARIANTS)
def test_gradcheck(loss, options):
    inputs = [torch.tensor(cloud("gaussian", 14, 4 - k, k), requires_grad=True) for k in (0, 1)]
    assert torch.autograd.gradcheck(lambda a, b: loss(a, b, **options), inputs)


@pytest.mark.parametrize("kind", ["gaussian", "duplicates", "integers", "few distinct"])
@pytest.mark.parametrize(("loss", "options"), VARIANTS)
def test_a_loss_is_the_commands_score_with_finite_gradients(loss, options, kind):
    x, y = cloud(kind, 90).astype(float), cloud(kind, 90, 3, 1).astype(float)
    a, b = (torch.tensor(z, requires_grad=True) for z in (x, y))
    value = loss(a, b, **options)
    (wanted,) = topocli.srtd(x, y, score=loss.__name__[:-5], **options).scores.values()
    assert value.item() == pytest.approx(wanted, rel=1e-6)
    assert all(g.isfinite().all() and g.any() for g in torch.autograd.grad(value, (a, b)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_autocast_and_a_collapsed_latent(dtype):
    x, encoder = torch.tensor(cloud("float32", 50)), nn.Linear(9, 2)
    with torch.autocast("cpu", dtype):
        value = srtd_loss(x, z := encoder(x))
    value.backward()
    assert (z.dtype, value.dtype, bool(encoder.weight.grad.any())) == (dtype, torch.float32, True)
    assert value.item() == pytest.approx(topocli.srtd(x, z).scores["srtd"], rel=1e-5)
    assert srtd_loss(x, 0 * z).item() == pytest.approx(
        topocli.srtd(x, 0 * z).scores["srtd"], rel=1e-5
    )
    with pytest.raises(topocli.InputError, match="NaN"):
        srtd_loss(x, z * np.nan)


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.twice, self.drop = nn.ReLU(inplace=True), nn.Dropout()
        self.rnn, self.blocks = nn.GRU(3, 4, batch_first=True), nn.ModuleList([nn.Linear(4, 4)])

    def forward(self, x, attention_mask):
        return self.twice(self.blocks[0](self.twice(self.drop(self.rnn(x)[0]))))


def test_record(here):
    model, x = Tokens(), torch.randn(6, 5, 3)
    model.rnn.eval()
    mask = torch.arange(5) < torch.tensor([5, 1, 2, 3, 4, 2])[:, None]
    batches = [
        {"x": x[k : k + 4], "attention_mask": mask[k : k + 4], "ids": [*"abcdef"][k : k + 4]}
        for k in (0, 4)
    ]
    record(model, batches, "m.h5")
    found, states = saved("m.h5"), model.rnn(x)[0].detach()
    assert list(found) == ["rnn", "drop", "twice", "blocks.0", "twice#2", "ids"]
    assert found["rnn"] == pytest.approx(
        ((states * mask[..., None]).sum(1) / mask.sum(1, True)).numpy(), abs=1e-6
    )
    assert np.array_equal(found["drop"], found["rnn"])
    assert topocli.drift("m.h5", "m.h5", neighbours=2).rows == list(found)[:-1]
    record(model, batches, "m.h5", layers="rnn", pool="last")
    assert saved("m.h5")["rnn"] == pytest.approx(
        states[range(6), mask.sum(1) - 1].numpy(), abs=1e-6
    )

    before = Path("m.h5").read_bytes()
    with pytest.raises(RuntimeError):
        record(model, [batches[0], batches[1] | {"x": x[4:, :, :2]}], "m.h5")
    with pytest.raises(topocli.InputError, match="no module matches"):
        record(model, batches, "m.h5", layers="block.*")
    assert [path.read_bytes() for path in here.iterdir()] == [before]
    assert (model.training, model.rnn.training) == (True, False)
    assert not any(module._forward_hooks for module in model.modules())


@pytest.mark.parametrize("lite", [False, True])
def test_a_loss_within_a_compiled_step(lite):
    x, encoder = torch.tensor(cloud("float32", 40)), nn.Linear(9, 2)

    def step(x):
        return 2 * srtd_loss(x, encoder(x), lite=lite)

    wanted, found = step(x), torch.compile(step, backend="aot_eager")(x)
    assert found.item() == pytest.approx(wanted.item())
    assert torch.allclose(*(torch.autograd.grad(v, encoder.weight)[0] for v in (found, wanted)))


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def swap():
    return Apply(lambda x: x.movedim(1, -1))


@pytest.mark.parametrize("pool", ["mean", None])
def test_each_layer_is_pooled_over_what_is_not_its_channels(here, pool):
    model = nn.Sequential(
        nn.Conv1d(2, 5, 3),
        nn.ReLU(),
        Apply(lambda x: torch.cat([x, x], 1)),
        nn.MaxPool1d(2),
        swap(),
        nn.Linear(10, 6),
        nn.Tanh(),
    )
    x = torch.randn(7, 2, 16)
    record(model, [x], "m.h5", pool=pool)
    for k, (name, rows) in enumerate(saved("m.h5").items()):
        states = model[: k + 1](x).detach()
        tokens = states.movedim(1, -1) if k < 4 else states
        assert rows == pytest.approx((tokens.mean(1) if pool else tokens).numpy(), abs=1e-6), name


def test_a_transposed_layer_keeps_its_features(here):
    model = nn.Sequential(nn.Embedding(9, 5), swap(), nn.Conv1d(5, 3, 2))
    record(model, [torch.randint(9, (4, 7))], "m.h5")
    assert saved("m.h5")["1"] == pytest.approx(saved("m.h5")["0"], abs=1e-6)


def test_images_with_their_channels_last(here):
    model, x = (
        nn.Sequential(nn.Conv2d(3, 5, 3), swap(), nn.Linear(5, 7), nn.Tanh()),
        torch.rand(4, 3, 6, 6),
    )
    record(model, [x], "m.h5")
    found = saved("m.h5")
    assert found["1"] == pytest.approx(found["0"], abs=1e-6)
    assert found["3"] == pytest.approx(model(x).detach().mean((1, 2)).numpy(), abs=1e-6)


class Block(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, x):
        return self.function(x, *self.parts)


def conv(channels=6):
    return nn.Conv1d(channels, channels, 1)


def then_linear(x, conv, linear):
    return linear(conv(x).mT)


SQUARE = {  # a model of (4, 6, 6), and the axis that its output is to be pooled over
    "transposed": (Block(lambda x, c: c(x).mT, conv()), 1),
    "copied": (Block(lambda x, c: c(x).mT.contiguous(), conv()), 1),
    "with positions": (Block(lambda x, c: torch.ones(1, 6, 6) + c(x).mT, conv()), 1),
    "with a class token": (Block(lambda x, c: torch.cat([x[:, :1], c(x).mT], 1), conv()), 1),
    "residual": (Block(lambda x, c: x + c(x.mT).mT, conv()), 1),
    "mixing tokens": (Block(lambda x, n, c: x + c(n(x)), nn.LayerNorm(6), conv()), 1),
    "tokens normalized": (nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6), nn.ReLU()), 1),
    "time normalized": (nn.Sequential(conv(), nn.LayerNorm(6), nn.ReLU()), 2),
    "functional": (Apply(lambda x: nn.functional.conv1d(x, torch.eye(6)[..., None]).relu()), 2),
    "flattened": (Block(lambda x, c: c(x[:, None]).flatten(1, 2), nn.Conv2d(1, 2, 1)), 2),
    "averaged": (Block(lambda x, c: c(x[:, None]).mean(2), nn.Conv2d(1, 2, 1)), 2),
    "linear": (Block(then_linear, conv(), nn.Linear(6, 6)), 1),
}


@pytest.mark.parametrize("name", SQUARE)
def test_a_square_shape_does_not_hide_the_channels(here, name):
    (model, axis), x = SQUARE[name], torch.randn(4, 6, 6)
    with torch.inference_mode():
        record(nn.Sequential(model), [x], "m.h5")
        assert saved("m.h5")["0"] == pytest.approx(model.eval()(x).mean(axis).numpy(), abs=1e-6)


def test_a_layer_before_the_first_convolution_and_named_channels(here):
    model, x = nn.Sequential(nn.ConstantPad1d(1, 0.0), nn.Tanh(), conv()), torch.randn(4, 6, 9)
    assert set(record(model, [x], "m.h5").values()) == {(4, 6)}
    assert set(record(model, [x], "m.h5", channels="last").values()) == {(4, 11)}
    decoder = nn.Sequential(nn.Linear(3, 54), nn.Unflatten(1, (6, 9)), conv())
    assert record(decoder, [torch.randn(4, 3)], "m.h5")["1"] == (4, 6)


@pytest.mark.filterwarnings("ignore")
def test_a_quantized_model_is_pooled_like_its_original(here):
    model, x = nn.Sequential(Block(then_linear, conv(), nn.Linear(6, 6))), torch.randn(4, 6, 6)
    record(model, [x], "a.h5")
    record(torch.ao.quantization.quantize_dynamic(model, {nn.Linear}), [x], "b.h5")
    assert saved("b.h5")["0"] == pytest.approx(saved("a.h5")["0"], abs=0.05)


class Padded(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(9, 8)
        self.encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 2
        )

    def forward(self, tokens):
        return self.encoder(self.words(tokens), src_key_padding_mask=tokens == 0)


def test_a_transformer_encoders_padding_mask_is_followed(here):
    model, tokens = Padded(), torch.tensor([[1, 2, 3, 4], [5, 6, 0, 0], [7, 0, 0, 0]])
    layers = ["words", "encoder.layers.*", "encoder"]
    record(model, [tokens], "padded.h5", layers=layers)
    record(model, [row[row > 0][None] for row in tokens], "alone.h5", layers=layers)
    for name, rows in saved("alone.h5").items():
        assert saved("padded.h5")[name] == pytest.approx(rows, abs=1e-5)
    assert torch.backends.mha.get_fastpath_enabled()


def test_each_sequence_keeps_its_own_padding(here):
    def twice(tokens, model):
        return model(tokens) + model(tokens.flip(0))

    inner, tokens = Padded(), torch.tensor([[1, 2, 3, 4], [5, 6, 0, 0], [7, 0, 0, 0]])
    record(Block(twice, inner), [tokens], "m.h5", layers="parts.0.encoder", verify=False)
    first, second = saved("m.h5").values()
    assert second == pytest.approx(first[::-1], abs=1e-5)
    with pytest.raises(topocli.InputError, match="several sequences"):
        record(Block(twice, inner), [tokens], "m.h5", layers="parts.0.words", verify=False)


def test_a_shared_tensor_is_not_taken_for_samples(here):
    class Weighted(nn.Linear):
        def forward(self, x, weights):
            return super().forward(x * weights)

    batch = {"x": torch.randn(8, 8), "weights": torch.rand(8)}
    assert record(Weighted(8, 3), [batch], "m.h5") == {"output": (8, 3)}


@pytest.mark.parametrize("layers", [None, "**"])
def test_wrappers_change_no_name_and_no_row(here, layers):
    model = nn.Sequential(nn.Sequential(nn.Linear(3, 4), nn.Tanh()), nn.Linear(4, 2))
    x = torch.randn(5, 3)
    record(model, [x], "plain.h5", layers=layers)
    compiled = torch.compile(model, backend="eager")
    compiled(x)
    partly = nn.Sequential(torch.compile(model[0], backend="eager"), model[1])
    for wrapped in (compiled, nn.DataParallel(model), nn.DataParallel(compiled), partly):
        record(wrapped, [x], "m.h5", layers=layers)
        np.testing.assert_equal(saved("m.h5"), saved("plain.h5"))


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (Apply(nn.functional.dropout), "random"),
        (nn.BatchNorm1d(5, track_running_stats=False), "depend on their batch"),
        (nn.GRU(3, 3), "depend on their batch"),  # it takes the first axis for time
        (Apply(lambda x: x.transpose(0, 1)), "depend on their batch"),
    ],
)
def test_rows_that_are_not_a_samples_own_are_refused(here, module, cause):
    x = torch.randn(5, 5, 3)
    with pytest.raises(topocli.InputError, match=cause):
        record(module, [x], "m.h5")
    assert not Path("m.h5").exists()
    assert list(record(module, [x], "m.h5", verify=False)) == ["output"]


def test_a_first_batch_of_one_does_not_pass_the_guard(here):
    with pytest.raises(topocli.InputError, match="depend on their batch"):
        record(Apply(lambda x: x - x.mean(0)), torch.randn(9, 3).split([1, 8]), "m.h5")


@pytest.mark.filterwarnings("ignore")
def test_rounding_is_no_ground_for_refusal(here):
    model = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(30, 30), nn.Tanh(), nn.Linear(30, 4))
    x = torch.randn(40, 30) * torch.logspace(-1, 1, 40)[:, None]
    quantized = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
    assert record(quantized, [x], "m.h5")["3"] == (40, 4)
    assert record(model.bfloat16(), [x.bfloat16()], "m.h5")["3"] == (40, 4)


def test_without_pytorch_the_error_names_the_extra():
    script = "import sys; sys.modules['torch'] = None; import topocli.api, topocli.torch"
    assert (
        "topocli[torch]"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
