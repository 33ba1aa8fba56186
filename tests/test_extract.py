"""`extract`. The models are tiny and random, so nothing is downloaded."""

import json
from pathlib import Path

import numpy as np
import pytest
from test_torch import saved, torch

import topocli

transformers = pytest.importorskip("transformers")
from PIL import Image  # noqa: E402

from topocli.torch import pretrained  # noqa: E402
from topocli.torch.image_models import open_image  # noqa: E402

pytestmark = pytest.mark.usefixtures("here")
TEXTS = ["a b c", "c", "b " * 30, "c a b b a"]
SMALL = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
WORDS = {"vocab_size": 5, "pad_token_id": 1, "max_position_embeddings": 12, **SMALL}
PIXELS = {"image_size": 16, "patch_size": 4, **SMALL}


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


def text_model(kind, config):
    """Saved as `net`, with a tokenizer that states no limit."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({w: k for k, w in enumerate("?_abc")}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="_", model_input_names=["input_ids", "attention_mask"]
    ).save_pretrained("net")
    torch.manual_seed(0)
    model = getattr(transformers, kind)(config).eval().requires_grad_(False)
    model.save_pretrained("net")
    return model


def tokens(text):
    return torch.tensor([["?_abc".index(word) for word in text.split()]])


def extracted(inputs, **options):
    topocli.extract("net", inputs, "x.h5", **options)
    return saved("x.h5")


T5 = {"vocab_size": 5, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 2, "num_heads": 2}
BART = {"vocab_size": 5, "d_model": 16, "encoder_layers": 2, "decoder_layers": 1}
XLNET = {"vocab_size": 5, "d_model": 8, "n_layer": 2, "n_head": 2, "d_inner": 8}


@pytest.mark.parametrize(
    ("kind", "config", "limit"),
    [
        ("XLNetModel", transformers.XLNetConfig(**XLNET), None),
        ("RobertaModel", transformers.RobertaConfig(**WORDS), 10),
        ("T5EncoderModel", transformers.T5Config(**T5), None),
        ("T5Model", transformers.T5Config(**T5), None),
        ("DPRContextEncoder", transformers.DPRConfig(**WORDS), 12),
        ("DPRQuestionEncoder", transformers.DPRConfig(**WORDS), 12),
        ("CLIPTextModel", transformers.CLIPTextConfig(**WORDS), 12),
        ("CLIPModel", transformers.CLIPConfig(text_config=WORDS, vision_config=PIXELS), 12),
    ],
)
def test_a_row_is_what_the_model_gives_its_text_alone(kind, config, limit):
    model = text_model(kind, config)
    model = model.encoder if kind == "T5Model" else getattr(model, "text_model", model)
    for text, row in zip(TEXTS, extracted(TEXTS)["layer_2"], strict=True):
        states = model(input_ids=tokens(text)[:, :limit], output_hidden_states=True).hidden_states
        assert row == pytest.approx(states[2][0].mean(0).numpy(), abs=1e-5)


@pytest.mark.parametrize("size", [1, 4])
def test_siglip_is_padded_to_its_full_length(size):
    config = transformers.SiglipConfig(text_config=WORDS, vision_config=PIXELS)
    model = text_model("SiglipModel", config).text_model
    padded = tokens("a b c" + " _" * 9)
    states = model(input_ids=padded, output_hidden_states=True).hidden_states
    found = extracted(["a b c", "c", "a b c a"], batch_size=size)["layer_2"]
    assert found[0] == pytest.approx(states[2][0, :3].mean(0).numpy(), abs=1e-5)


def test_a_model_that_padding_leaks_into_runs_only_one_text_at_a_time():
    config = transformers.ConvBertConfig(embedding_size=8, initializer_range=1.0, **WORDS)
    text_model("ConvBertModel", config)
    with pytest.raises(topocli.InputError, match=r"depend on their batch.*batch_size=1"):
        extracted(TEXTS)
    assert not Path("x.h5").exists()
    assert extracted(TEXTS, batch_size=1)["layer_2"].shape == (4, 8)


def test_a_random_model_is_refused(monkeypatch):
    text_model("BertModel", transformers.BertConfig(**WORDS))
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda _, x: x + torch.rand_like(x))
    with pytest.raises(topocli.InputError, match="random"):
        extracted(TEXTS, batch_size=1)


def test_missing_weights_are_refused():
    text_model("BertModel", transformers.BertConfig(**WORDS))
    transformers.BertConfig(**WORDS | {"num_hidden_layers": 3}).save_pretrained("net")
    with pytest.raises(topocli.InputError, match="lacks weights"):
        extracted(TEXTS)


@pytest.mark.filterwarnings("ignore")
def test_a_sentence_model_gives_what_its_own_library_does(refused):
    from sentence_transformers import SentenceTransformer, models

    model = text_model("BertModel", transformers.BertConfig(**WORDS))
    modules = [
        models.Transformer("net", max_seq_length=6),
        models.Pooling(8, "max"),
        models.Dense(8, 3),
        models.Normalize(),
    ]
    sentences = SentenceTransformer(modules=modules, device="cpu")
    sentences.save("net", create_model_card=False)
    found = extracted(TEXTS, batch_size=3)
    assert list(found) == ["layer_0", "layer_1", "layer_2", "output", "ids"]
    assert found["output"] == pytest.approx(sentences.encode(TEXTS), abs=1e-5)
    for rows, limit in ((found, 6), (extracted(TEXTS, max_length=99), 12)):
        states = model(tokens(TEXTS[2])[:, :limit]).last_hidden_state
        assert rows["layer_2"][2] == pytest.approx(states[0].mean(0).numpy(), abs=1e-5)

    Path("net/custom.py").write_text("open('ran', 'w')")
    Path("net/modules.json").write_text(json.dumps([{"path": "", "type": "custom.Module"}]))
    with pytest.raises(topocli.InputError, match="never run"):
        extracted(TEXTS)
    assert not Path("ran").exists()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weighted", [False, True])
def test_sentence_models_of_an_encoder_and_decoder_or_of_weighted_layers(weighted):
    from sentence_transformers import SentenceTransformer, models

    if weighted:
        text_model("BertModel", transformers.BertConfig(output_hidden_states=True, **WORDS))
    else:
        text_model("BartModel", transformers.BartConfig(**BART))
    mixing = [models.WeightedLayerPooling(8, 2, 0)] if weighted else []
    modules = [
        models.Transformer("net", max_seq_length=6),
        *mixing,
        models.Pooling(8 if weighted else 16),
    ]
    sentences = SentenceTransformer(modules=modules, device="cpu")
    sentences.save("net", create_model_card=False)
    found = extracted(TEXTS)
    assert list(found) == ["layer_0", "layer_1", "layer_2", "output", "ids"]
    assert found["output"] == pytest.approx(sentences.encode(TEXTS), abs=1e-5)


def test_a_librarys_message_keeps_its_sentences_whole():
    message = "\nIt requires a library. Check out the\ninstructions. " + "Or, " * 200 + "no."
    with pytest.raises(topocli.InputError) as raised, pretrained.loading("net", "tokenizer"):
        raise ImportError(message)
    assert str(raised.value).endswith("It requires a library. Check out the instructions.")


SAM = {"output_channels": 4, "window_size": 2, "global_attn_indexes": [1], "mlp_dim": 8, **PIXELS}


@pytest.mark.parametrize(
    ("kind", "config", "axes"),
    [
        ("ViTMAEModel", transformers.ViTMAEConfig(**PIXELS), 1),
        ("SamVisionModel", transformers.SamVisionConfig(initializer_range=0.5, **SAM), (1, 2)),
        ("CLIPModel", transformers.CLIPConfig(text_config=WORDS, vision_config=PIXELS), 1),
    ],
)
def test_a_row_is_the_mean_over_the_whole_image(kind, config, axes):
    model = getattr(transformers, kind)(config).eval().requires_grad_(False)
    model.save_pretrained("net")
    settings = {"image_processor_type": "ViTImageProcessor", "size": 16, "do_normalize": False}
    Path("net/preprocessor_config.json").write_text(json.dumps(settings))
    pixels = np.random.default_rng(0).integers(256, size=(3, 16, 16, 3), dtype="u1")
    Path("images").mkdir()
    for k, image in enumerate(pixels):
        Image.fromarray(image).save(f"images/{k}.png")
    model.config.mask_ratio = 0.0
    model = getattr(model, "vision_model", model)
    output = model(torch.tensor(pixels).movedim(-1, 1) / 255, output_hidden_states=True)
    wanted = output.hidden_states[1].mean(axes).numpy()
    assert extracted("images")["layer_1"] == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "scale", "dtype"),
    [("x.png", 257, "u2"), ("x.tif", 257, ">u2"), ("x.pgm", 257, "i4"), ("x.tif", 1 / 255, "f4")],
)
def test_deep_images_keep_their_range(name, scale, dtype):
    grey = np.arange(256).reshape(16, 16)
    Image.fromarray((grey * scale).astype(dtype)).save(name)
    assert np.array_equal(open_image(Path(name)), np.dstack([grey] * 3))


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (np.eye(4, dtype="u2") * 255, "lowest bits"),
        (np.eye(4, dtype="u1")[..., None] * np.array([0, 0, 0, 255], "u1"), "transparency"),
        (np.eye(4, dtype="f4") * 900, "which is white"),
    ],
)
def test_an_image_that_would_lose_its_picture_is_refused(pixels, cause):
    Image.fromarray(pixels).save("x.tif")
    with pytest.raises(topocli.InputError, match=cause):
        open_image(Path("x.tif"))


def test_linked_folders_of_images_are_followed():
    from topocli.sources.images import find_images

    for folder in ("images", "store"):
        Path(folder).mkdir()
        Path(folder, "x.png").touch()
    Path("images/cats").symlink_to("../store")
    Path("store/back").symlink_to("../images")
    assert list(map(str, find_images(Path("images")))) == ["images/cats/x.png", "images/x.png"]
    Path("images/dogs").symlink_to("../gone")
    with pytest.raises(topocli.InputError, match="missing"):
        find_images(Path("images"))
