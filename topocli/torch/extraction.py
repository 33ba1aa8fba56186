"""Saving a pretrained model's layers on some texts or images."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from topocli import runtime
from topocli.torch import repeatable
from topocli.torch.image_models import ImageModel
from topocli.torch.pooling import Pool
from topocli.torch.saving import BatchRows, Shapes, save
from topocli.torch.sentence_models import SentenceModel, is_sentence_model
from topocli.torch.text_models import TextModel

# Each gives the `order` in which to run its inputs, and when called on some, their layers.
Model = TextModel | SentenceModel | ImageModel


def text_model(name: str, pool: Pool, device: str | None, max_length: int | None) -> Model:
    kind = SentenceModel if is_sentence_model(name) else TextModel
    return kind(name, pool, device, max_length)


def save_layers(
    model: Model,
    inputs: Sequence[Any],
    ids: Sequence[str],
    path: str | os.PathLike[str],
    pool: Pool,
    batch_size: int,
) -> Shapes:
    order = model.order(inputs)
    ends = dict.fromkeys((order[0], order[-1]))
    _verify(model, [inputs[k] for k in ends][:batch_size])

    def parts() -> Iterator[BatchRows]:
        with runtime.stage("Running the model", len(order)) as advance:
            for start in range(0, len(order), batch_size):
                rows = order[start : start + batch_size]
                yield BatchRows(model([inputs[k] for k in rows]), [ids[k] for k in rows], rows)
                advance(len(rows))

    return save(parts(), path, pool)


def _verify(model: Model, inputs: list[Any]) -> None:
    """Of texts, these are the longest and the shortest, which is then padded as much as any."""
    allowed, together = repeatable.tolerance(model.model), model(inputs)
    repeatable.require_same_again(together, model(inputs), allowed)
    for place in range(len(inputs)) if len(inputs) > 1 else ():
        alone = model([inputs[place]])
        repeatable.require_same_alone(together, alone, place, allowed, "Use --batch-size 1")
