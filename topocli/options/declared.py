"""The options, in the groups that commands share. docs/commands.md explains them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, TypedDict, TypeVar, get_args

from topocli.options.kinds import (
    Choice,
    File,
    Masks,
    Option,
    Positive,
    Range,
    Repeated,
    Switch,
    Texts,
    Whole,
    Wholes,
)

G = TypeVar("G", bound=type)

Path = str | os.PathLike[str]
Data = Any  # a source, an array, a tensor, a DataFrame, or a dictionary or list of them
Stored = Path | Mapping[str, Any]  # a result, or its JSON file
Words = str | Iterable[str] | None
Axes = int | str | Sequence[int | str] | None
Target = Path | bool | None
Bounds = Mapping[str, float] | Words

RESULTS = (".json", ".csv", ".npy")
TABLES = (".csv", ".json", ".npy", ".npz")
MATRICES = (".npy", ".csv")
PICTURES = (".png", ".svg", ".pdf", ".html")

DEFAULTS: dict[str, Any] = {}  # shared code may read an option that its command lacks


def declarations(group: Any) -> dict[str, Option]:
    return {name: get_args(hint)[1] for name, hint in group.__annotations__.items()}


def panel(title: str) -> Callable[[G], G]:
    """Give a group's own options a heading in --help."""

    def declare(group: G) -> G:
        for name, option in declarations(group).items():
            option.panel = option.panel or title
            DEFAULTS.setdefault(name, option.default)
        return group

    return declare


# fmt: off
@panel("Output")
class Output(TypedDict, total=False):
    output: Annotated[Path | None, File("Write the result", RESULTS, "-o")]


@panel("Output")
class Plot(Output, total=False):
    plot: Annotated[Path | None, File("Draw the result", PICTURES)]


@panel("Reading (write X,Y to set A and B apart)")
class Opening(Output, total=False):
    metric: Annotated[Words, Choice(
        "auto|euclidean|cosine|correlation|precomputed", "The distance between rows.",
        each=True, default=["auto"])]
    pool: Annotated[Words, Choice(
        "mean|first|last|none", "Pool tokens or images; none flattens them.",
        each=True, recorded=True)]
    mask: Annotated[Data, Masks(
        "SOURCE", "Marks real tokens; or zeros, or none. Repeat for B. Default: an attention_mask "
        "beside the array.", recorded=True)]
    padding: Annotated[Words, Choice(
        "left|right", "The padded side, where the mask is a vector of lengths.",
        each=True, recorded=True)]
    layer_axis: Annotated[Axes, Choice(
        "0|1|none", "The axis of layers in one stacked array.", each=True, recorded=True)]
    sample_axis: Annotated[Axes, Choice(
        "0|1", "1 if the array is transposed.", each=True, recorded=True)]
    channels: Annotated[Words, Choice(
        "first|last", "Where images have their channels.", each=True, recorded=True)]
    members: Annotated[Words, Choice(
        "layers|shards|samples", "What a collection's members are. Default: layers.",
        each=True, recorded=True)]
    order: Annotated[str | None, Choice(
        "natural", "Sort the layers by name, and take that as their order.", recorded=True)]
    include: Annotated[Words, Texts("GLOB", "Keep only the members that match.", recorded=True)]
    exclude: Annotated[Words, Texts("GLOB", "Leave out the members that match.", recorded=True)]
    header: Annotated[bool | None, Switch(
        "", "Whether a table's first row is a header.", negatable=True, recorded=True)]
    label_column: Annotated[Axes, Texts(
        "COLUMN", "A table column that is not data, by name or number; or none.", recorded=True)]


@panel("Running")
class Running(TypedDict, total=False):
    like: Annotated[Stored | None, Option(
        "RESULT", "Take the settings and derived values of an earlier result.")]
    threads: Annotated[int | None, Whole(
        "N", "Also TOPOCLI_THREADS. Default: the cores available.", 1, 4096)]
    max_memory: Annotated[str | int | None, Option(
        "SIZE", "Such as 4G; also TOPOCLI_MAX_MEMORY. Default: four fifths of the limit.")]
    scheduler: Annotated[str | None, Option("ADDRESS", "Run on a Dask cluster.")]


@panel("Rows")
class Seeded(TypedDict, total=False):
    seed: Annotated[int | None, Whole(
        "S", "The seed of every random draw.", 0, 2**32 - 1, default=0)]


@panel("Rows")
class Measuring(Opening, Seeded, Running, total=False):
    standardize: Annotated[bool | None, Switch(
        "", "Give each feature mean 0 and variance 1.", negatable=True, default=False)]
    sample: Annotated[int | str | None, Whole(
        "N", "Use N random rows; min is the smallest set's size.", 1, word="min", recorded=True)]


@panel("Rows")
class Sampling(Measuring, total=False):
    trials: Annotated[int | None, Whole(
        "K", "Average K draws of --sample, and give error bars.", 1, 10**4,
        default=1, recorded=True)]
    ids: Annotated[Data, Option("SOURCE", "Names for the samples. Default: their numbers.")]


@panel("Scores")
class Scored(TypedDict, total=False):
    score: Annotated[Words, Repeated("NAME", "Scores, repeated or comma-separated.", short="-s")]


@panel("Scores")
class Filtering(TypedDict, total=False):
    max_dim: Annotated[int | None, Whole("K", "The highest homology dimension.", 0, 16, default=1)]
    rescale: Annotated[bool | None, Switch(
        "", "Divide distances by their 0.9 quantile.", negatable=True, default=False)]


@panel("Scores")
class Truncating(Filtering, total=False):
    max_edge: Annotated[float | None, Positive("E", "End the filtration here.", endless=True)]


@panel("Scores")
class Smoothing(TypedDict, total=False):
    bandwidth: Annotated[float | None, Positive(
        "SIGMA", "Of the kernel. Default: the median distance.")]


@panel("Diagram distances")
class Normalizing(TypedDict, total=False):
    dim: Annotated[int | Iterable[int] | None, Wholes(
        "K", "Use only these dimensions. Repeatable.", 0, 1000, default=[])]
    range: Annotated[Sequence[float] | None, Range(
        "LO HI", "The values that map to 0 and 1. Default: the least and the greatest.")]
    infinite: Annotated[str | None, Choice(
        "cap|drop", "Cap infinite deaths at HI, or drop them.", default="cap")]
    level: Annotated[int | None, Whole("L", "Steps along the curve.", 1, 50, default=30)]


@panel("Scores")
class Neighbouring(Scored, total=False):
    neighbours: Annotated[int | None, Whole(
        "K", "How many nearest rows count.", 1, 1024, default=10)]


@panel("Rows")
class Shuffling(Neighbouring, Sampling, total=False):
    permutations: Annotated[int | None, Whole(
        "K", "Shuffle the rows K times for a p-value, or 0 to leave chance out.", 0, 10**5,
        recorded=True)]


@panel("Rows")
class Paired(Filtering, Shuffling, total=False):
    align: Annotated[str | None, Choice(
        "ids|position", "How to match rows where the inputs' ids differ.", recorded=True)]


@panel("Scores")
class Layers(Paired, Normalizing, total=False):
    paired: Annotated[bool | None, Switch("", "Compare only layers of the same name.")]


@panel("Scores")
class Compare(Paired, Plot, total=False):
    summary: Annotated[str | None, Choice(
        "matched|best|last", "The cells of a pair's layers that count: each layer's best partner, "
        "the best of all, or the last layers.", default="matched")]


@panel("Output")
class BySample(Plot, total=False):
    per_sample: Annotated[Target, File("Write figures by sample", TABLES)]


@panel("Output")
class Explained(BySample, total=False):
    barcode: Annotated[Target, File("Write the barcode", TABLES)]


@panel("Rows")
class Drift(Paired, BySample, total=False):
    groups: Annotated[Data, Repeated(
        "LABELS", "Also report each label in this vector. Repeat it to cross several.")]


@panel("Output")
class Curating(Explained, total=False):
    copies: Annotated[Target, File("Write the rows that are copies", TABLES)]


@panel("Rows")
class Mtd(Shuffling, Curating, total=False):
    new_ids: Annotated[Data, Option("SOURCE", "Names for the samples of NEW; --ids is for REAL.")]


@panel("Scores")
class Srtd(Paired, Explained, total=False):
    lite: Annotated[bool | None, Switch("", "Use spanning trees alone, in linear memory.")]


@panel("Scores")
class Pldiv(Scored, Truncating, Smoothing, Sampling, Curating, total=False):
    groups: Annotated[Data, Repeated(
        "LABELS", "Make a set for each label in this vector. Repeat it to cross several.")]
    epsilon: Annotated[float | None, Positive("E", "For pldiv_sparse.", default=0.95)]
    kernel: Annotated[str | None, Choice(
        "auto|gaussian|laplacian", "For vendi and dcscore.", default="auto")]
    temperature: Annotated[float | None, Positive("TAU", "For dcscore.", default=1.0)]
    t_cut: Annotated[float | None, Positive(
        "T", "The last scale of magarea. Default: where magnitude converges.")]
    landscape: Annotated[Target, File("Write the landscapes' corners", TABLES)]
    depth: Annotated[int | None, Whole(
        "K", "Write only the first K landscapes.", 1, panel="Output")]


class Persistence(Truncating, Measuring, Plot, total=False):
    pass


@panel("Scores")
class Dsk(Scored, Filtering, Smoothing, Normalizing, Measuring, Plot, total=False):
    points: Annotated[bool | None, Switch(
        "", "Read two or three columns as points, not as bars.", default=False, recorded=True)]
    matching: Annotated[Target, File("Write a pair's matching", TABLES)]
    kernel: Annotated[Target, File("Write the Gaussian kernel matrix", MATRICES)]
    embedding: Annotated[Target, File("Write the isometric embedding", MATRICES)]
    signature: Annotated[Target, File("Write each diagram's step function", TABLES)]


@panel("Scores")
class Grouping(Scored, Smoothing, Plot, total=False):
    labels: Annotated[Data, Option("SOURCE", "The true labels, to score the result against.")]


@panel("Scores")
class Cluster(Grouping, Seeded, total=False):
    method: Annotated[str | None, Choice(
        "spectral|kmeans|average", "Default: spectral for dsk, else average.")]


@panel("Scores")
class Segment(Grouping, total=False):
    order: Annotated[str | None, Choice(
        "natural|given", "Take the rows in natural order, or as given.")]


@panel("Scores")
class Heatmap(Scored, total=False):
    fit: Annotated[bool | None, Switch("", "Spread the colours over the values that occur.")]
    raw: Annotated[bool | None, Switch("", "Draw the scores, and not their adjusted values.")]


@panel("Model")
class Extract(TypedDict, total=False):
    pool: Annotated[str | None, Choice(
        "mean|first|last", "Over a text's real tokens, or an image.")]
    batch_size: Annotated[int | None, Whole("N", "Inputs to run together.", 1, default=32)]
    max_length: Annotated[int | None, Whole("N", "Tokens to keep. Default: the model's limit.", 4)]
    device: Annotated[str | None, Option("NAME", "Such as cpu. Default: a GPU if there is one.")]


@panel("Gate")
class Check(Scored, total=False):
    baseline: Annotated[Stored | None, Option("FILE", "An earlier result to hold each value to.")]
    atol: Annotated[float | Bounds, Repeated(
        "[SCORE=]V", "Absolute tolerance. Default: twice the score's accuracy.")]
    rtol: Annotated[float | Bounds, Repeated(
        "[SCORE=]V", "Relative tolerance. Default: twice the score's accuracy.")]
    no_worse: Annotated[bool | None, Switch("", "Let a value beat its baseline.")]
    min: Annotated[Bounds, Repeated("SCORE=V", "A lower bound on every cell. Repeatable.")]
    max: Annotated[Bounds, Repeated("SCORE=V", "An upper bound on every cell. Repeatable.")]
    junit: Annotated[Path | None, File("Write a JUnit report", [".xml"])]
    markdown: Annotated[Path | None, File("Write a summary for a pull request", [".md"])]
    output: Annotated[Path | None, File("Write the verdict", [".json", ".csv"], "-o")]
# fmt: on
