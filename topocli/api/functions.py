"""The public functions. Each is a command of the same name, with its options as keywords."""

from typing import Annotated, Unpack

from topocli import commands
from topocli.api.call import call
from topocli.api.command import command
from topocli.api.result import Result
from topocli.options import declared
from topocli.options.declared import PICTURES, Data, Path, Stored
from topocli.options.kinds import Argument, File, Whole

_PAIRS = "Compare models on the same inputs"
_SETS = "Measure sets and diagrams"
_RESULTS = "Work with files and results"

_ONE = "One array of activations or distances, as PATH or PATH::NAME."
A = Annotated[Data, Argument("A", _ONE)]
B = Annotated[Data, Argument("B", "Another, with the same samples in the same order.")]
Earlier = Annotated[Stored, Argument("RESULT", "A JSON result.")]
K = Annotated[int, Whole("K", "How many.", 1)]


@command(
    _PAIRS, "compare a.h5 b.h5 -o models.json --plot models.html", offered=["pair"],
    score=["nts_e", "mutual_knn", "cka_debiased"], standardize=True, rescale=True, pool=["mean"],
)  # fmt: skip
def compare(
    *models: Annotated[Data, Argument("M1 M2...", "Each model's layers, on the same samples.")],
    **options: Unpack[declared.Compare],
) -> Result:
    """Which models are alike, and at which depths?

    Returns
    -------
    Result
        Each score as a matrix of the models, and in `grids` the layers of each pair.

    Examples
    --------
    >>> topocli.compare([x, y], [x**2, y**2]).array("mutual_knn", "adjusted")
    """
    return call("compare", commands.models.compare, options, *models)


@command(
    _PAIRS, "drift a.h5 runs/step_1.h5 --ids sentences.txt -o drift.json", offered=["rows", "pair"],
    score=["rms_error", "max_error", "min_cosine", "mutual_knn"], rescale=True,
)  # fmt: skip
def drift(
    reference: Annotated[Data, Argument("REF", "A model's layers, or one array.")],
    *copies: Annotated[Data, Argument("NEW...", "Copies of it, on the same samples.")],
    **options: Unpack[declared.Drift],
) -> Result:
    """What changed in this copy of a model, where, and on which samples?

    Returns
    -------
    Result
        Each score by layer, and for several copies by layer and copy. `cause`, `worst` and
        `pairs` have the same shape.

    Examples
    --------
    >>> assert topocli.drift(x, -x).cause == "scale"
    """
    return call("drift", commands.drift.drift, options, reference, *copies)


@command(
    _PAIRS, "layers a.h5 b.h5 -o sweep.json", "layers 'runs/step_*.h5::layer_6' -s cka",
    offered=["pair", "diagram"], score=["nts_e", "srtd_lite", "cka"], rescale=True,
)  # fmt: skip
def layers(
    a: Annotated[Data, Argument("A", "A container, a group, a folder or a glob of layers.")],
    b: Annotated[Data, Argument("B", "Another, on the same samples.")] = None,
    **options: Unpack[declared.Layers],
) -> Result:
    """Score every layer of A against every layer of B, or of A itself.

    Returns
    -------
    Result
        Each score as a matrix with A's layers as `rows`, or with `paired` as a list.

    Examples
    --------
    >>> topocli.layers({"conv1": x, "conv2": y}, score="cka").array("cka")
    """
    return call("layers", commands.pairs.layers, options, a, b)


@command(
    _PAIRS, "srtd a.h5::layer_3 b.h5::layer_4 --per-sample samples.csv --ids sentences.txt",
    offered=["pair"], score=["srtd"], rescale=True,
)  # fmt: skip
def srtd(a: A, b: B, **options: Unpack[declared.Srtd]) -> Result:
    """Topological divergence: 0 if alike, with the pairs of samples that differ.

    Returns
    -------
    Result
        With `barcode=True` or `per_sample=True`, those tables are in its `tables`.

    Examples
    --------
    >>> topocli.srtd(x, y, per_sample=True).tables["per_sample"]["sample"][:5]
    """
    return call("srtd", commands.pairs.srtd, options, a, b)


@command(
    _PAIRS, "nts a.npy b.npy --standardize --permutations 99",
    offered=["pair"], score=["nts_e", "nts_m"], rescale=True,
)  # fmt: skip
def nts(a: A, b: B, **options: Unpack[declared.Paired]) -> Result:
    """Topological similarity: do the same samples lie close, and merge in the same order?

    Returns
    -------
    Result
        Each score runs from −1 to 1. Unrelated inputs score below 0 on `nts_e`: see `adjusted`.

    Examples
    --------
    >>> topocli.nts(x, y, metric="cosine").scores["nts_e"]
    """
    return call("nts", commands.pairs.one_pair, options, a, b)


@command(
    _PAIRS, "cka a.npy b.npy -s cka,cka_rbf",
    offered=["pair"], score=["cka", "cka_debiased"], rescale=True,
)  # fmt: skip
def cka(a: A, b: B, **options: Unpack[declared.Paired]) -> Result:
    """Centred kernel alignment: do the main directions of variance agree?

    Returns
    -------
    Result
        Each score runs from 0 to 1.

    Examples
    --------
    >>> topocli.cka(x, y, score="cka_rbf").scores
    """
    return call("cka", commands.pairs.one_pair, options, a, b)


@command(
    _SETS, "pldiv a.npy b.npy --sample min", "pldiv a.npy --groups labels.txt --metric cosine",
    offered=["set"], score=["pldiv"], max_dim=0,
)  # fmt: skip
def pldiv(
    *sets: Annotated[Data, Argument("X...", "Sets of embeddings or distances.")],
    **options: Unpack[declared.Pldiv],
) -> Result:
    """The diversity of each set of rows, and the rows that drive it.

    Returns
    -------
    Result
        Each score as a number, or for several sets as a list along `rows`.

    Examples
    --------
    >>> topocli.pldiv(x, y, metric="cosine").scores["pldiv"]
    """
    return call("pldiv", commands.sets.pldiv, options, *sets)


@command(
    _SETS, "mtd a.h5::layer_5 a.h5::layer_6 --per-sample uncovered.csv", offered=["sets"],
    score=["mtd", "precision", "recall", "density", "coverage"], neighbours=5,
)  # fmt: skip
def mtd(
    real: Annotated[Data, Argument("REAL", "The embeddings to be covered.")],
    *new: Annotated[Data, Argument("NEW...", "Other sets in the same space.")],
    **options: Unpack[declared.Mtd],
) -> Result:
    """Does this set cover that one?

    Returns
    -------
    Result
        Each score as a number, or for several new sets as a list. `chance` is what one
        distribution scores against itself.

    Examples
    --------
    >>> topocli.mtd(x[:30], x[30:]).scores["coverage"]
    """
    return call("mtd", commands.coverage.mtd, options, real, *new)


@command(_SETS, "barcode a.npy -o bars.csv --plot bars.png")
def barcode(
    x: Annotated[Data, Argument("X", _ONE)], **options: Unpack[declared.Persistence]
) -> Result:
    """The Vietoris-Rips barcode of one input.

    Returns
    -------
    Result
        The bars are in `bars`, and as columns in `tables["barcode"]`.

    Examples
    --------
    >>> topocli.barcode(x, max_dim=1).tables["barcode"]["death"]
    """
    return call("barcode", commands.sets.barcode, options, x)


@command(
    _SETS, "dsk diagrams/ --kernel kernel.npy", "dsk a.npy b.npy -s dsk,w2 --plot matching.png",
    offered=["diagram"], score=["dsk", "w_gamma"],
)  # fmt: skip
def dsk(
    *diagrams: Annotated[Data, Argument("D...", "Diagrams, or activations to compute them from.")],
    **options: Unpack[declared.Dsk],
) -> Result:
    """Distances between persistence diagrams, for a pair or a collection.

    A list is a collection, but one of several arguments is one diagram by dimension, like
    Ripser's `dgms`.

    Returns
    -------
    Result
        Each score as a number for two diagrams, and as a matrix for more.

    Examples
    --------
    >>> topocli.dsk([x, y, x**2], kernel=True).tables["kernel"]
    """
    return call("dsk", commands.diagrams.dsk, options, *diagrams)


@command(_RESULTS, "extract distilbert/distilgpt2 sentences.txt -o gpt.h5", pool="mean")
def extract(
    model: Annotated[Path, Argument("MODEL", "A Hugging Face model's name, or its folder.")],
    inputs: Annotated[
        Data,
        Argument(
            "INPUTS", "A file with a text on each line, TABLE::COLUMN, or a folder of images."
        ),
    ],
    output: Annotated[Path, File("Save the layers", [".h5", ".hdf5"], "-o")],
    **options: Unpack[declared.Extract],
) -> Result:
    """Save a Hugging Face model's layers on some texts or images. Needs the extra torch.

    Returns
    -------
    Result
        `arrays` has a record for each layer that was saved.

    Examples
    --------
    >>> topocli.extract("distilbert/distilgpt2", ["one text", "another"], "gpt.h5")
    """
    return call(
        "extract", commands.extraction.extract, {**options, "output": output}, model, inputs
    )


@command(_RESULTS, "heatmap sweep.json -o sweep.pdf")
def heatmap(
    result: Earlier,
    output: Annotated[
        Path | None, File("Draw, instead of in the terminal,", PICTURES, "-o")
    ] = None,
    **options: Unpack[declared.Heatmap],
) -> Result:
    """Draw a result, or make a page of it to explore and to send.

    Returns
    -------
    Result
        The part that was drawn.

    Examples
    --------
    >>> topocli.heatmap(topocli.layers([x, y]), "layers.pdf")
    """
    return call("heatmap", commands.stored.heatmap, {**options, "output": output}, result)


@command(_RESULTS, "cluster square.json -k 3 --plot tree.png")
def cluster(result: Earlier, k: K, **options: Unpack[declared.Cluster]) -> Result:
    """Find K groups in the square matrix of one collection.

    Returns
    -------
    Result
        `labels` gives each of `rows` its group, from 0.

    Examples
    --------
    >>> topocli.cluster(topocli.layers([x, y, x**2]), 2).labels
    """
    return call("cluster", commands.grouping.cluster, {**options, "k": k}, result)


@command(_RESULTS, "segment square.json -k 3 --plot blocks.png")
def segment(result: Earlier, k: K, **options: Unpack[declared.Segment]) -> Result:
    """Cut an ordered collection into K contiguous runs.

    Returns
    -------
    Result
        `boundaries` has the first index of each later run.

    Examples
    --------
    >>> topocli.segment(topocli.layers([x, x + 1, y]), 2).boundaries
    """
    return call("segment", commands.grouping.segment, {**options, "k": k}, result)


@command(
    _RESULTS, "check sweep.json --min cka=0.05 --junit report.xml",
    "check sweep.json --baseline old.json",
)  # fmt: skip
def check(result: Earlier, **options: Unpack[declared.Check]) -> Result:
    """A gate for CI: fail if a result breaks a bound or leaves its baseline.

    Returns
    -------
    Result
        `passed` is the verdict, and `violations` lists what fails, worst first. A failed check
        is falsy.

    Examples
    --------
    >>> assert topocli.check(topocli.cka(x, 2 * x), min={"cka": 0.99})
    """
    return call("check", commands.stored.check, options, result)


@command(_RESULTS, "info a.h5 --pool mean")
def info(
    *sources: Annotated[Data, Argument("X...", "Sources, as PATH or PATH::NAME.")],
    **options: Unpack[declared.Opening],
) -> Result:
    """List the arrays in a source, and how each would be read.

    Returns
    -------
    Result
        `arrays` has a record for each.

    Examples
    --------
    >>> topocli.info(x).arrays
    """
    return call("info", commands.info.info, options, *sources)
