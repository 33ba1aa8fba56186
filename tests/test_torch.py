"""The losses, `record` and `extract`. The models are tiny and random, so nothing is downloaded."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from clouds import cloud

import topocli

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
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


def tiny_gpt(folder, side):
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({w: k for k, w in enumerate("?abc")}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="?", padding_side=side
    ).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=4, n_positions=8, n_embd=8, n_layer=2, n_head=2)
    transformers.GPT2Model(config).save_pretrained(folder)


def test_extract_text(cli, refused):
    texts = ["a b c", "", "c", "a " * 20, "b, a"]
    Path("t.txt").write_text("\n".join(texts) + "\n")
    Path("t.csv").write_text(
        "Title\nn;Text\n" + "".join(f"{k};{text}\n" for k, text in enumerate(texts))
    )
    for side in ("left", "right"):
        tiny_gpt(side, side)
    assert (
        "1 of the 5 texts were truncated to 8"
        in cli("extract right t.txt -o one.h5 --batch-size 1").err
    )
    assert cli("extract left t.csv::text -o all.h5 --batch-size 64").code == 0
    one, together = saved("one.h5"), saved("all.h5")
    assert [text.decode() for text in together.pop("ids")] == texts
    assert list(together) == ["layer_0", "layer_1", "layer_2"]
    assert all(one[name] == pytest.approx(rows, abs=1e-4) for name, rows in together.items())

    cli("extract left t.txt -o last.h5 --pool last")
    assert "pooled by mean, and a copy by last" in cli("drift all.h5 last.h5").err
    config = transformers.BertConfig(
        vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4
    )
    transformers.BertModel(config).save_pretrained("bare")
    refused("extract bare t.txt -o x.h5", "tokenizer")

    Path("right/custom.py").write_text("open('ran', 'w')")
    Path("right/config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "custom.C", "AutoModel": "custom.M"}}'
    )
    refused("extract right t.txt -o x.h5", "never run")
    assert not Path("ran").exists()


def test_extract_images(cli, refused):
    from PIL import Image

    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1])
    transformers.ResNetModel(config).save_pretrained("net")
    Path("net/preprocessor_config.json").write_text(
        '{"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 32}}'
    )
    Path("images").mkdir()
    for k in (10, 2):
        Image.new("L", (40, 30 + k), 20 * k).save(f"images/{k}.png")
    assert cli("extract net images -o x.h5").code == 0
    assert (saved("x.h5")["ids"].tolist(), saved("x.h5")["layer_2"].shape) == (
        [b"2.png", b"10.png"],
        (2, 8),
    )
    Path("images/5.png").write_text("no image")
    refused("extract net images -o y.h5", "5.png")
    refused("extract net net/config.json::text -o y.h5", "config.json")


def test_without_pytorch_the_error_names_the_extra():
    script = "import sys; sys.modules['torch'] = None; import topocli.api, topocli.torch"
    assert (
        "topocli[torch]"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
