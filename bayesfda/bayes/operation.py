"""Compiled terms of the log density, each as one node of a PyTensor graph."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayesfda.bayes.alignment import alignment
from bayesfda.bayes.marginal import log_likelihood

_SOURCES = ("alignment.py", "lanes.py", "marginal.py", "operation.py", "panel.py")


def _likelihood(*inputs: Any) -> tuple[Any, ...]:
    mean, covariance, noise, starts, functions, values, places, design, weights, binary = inputs
    total, by_mean, by_covariance, by_noise = log_likelihood(
        np.ascontiguousarray(mean),
        np.ascontiguousarray(covariance),
        np.ascontiguousarray(noise),
        np.ascontiguousarray(starts),
        np.ascontiguousarray(functions),
        np.ascontiguousarray(values),
        np.ascontiguousarray(places),
        np.ascontiguousarray(design),
        np.ascontiguousarray(weights),
        binary[0] != 0,
    )
    return np.asarray(total), by_mean, by_covariance, by_noise


def _alignment(along: Any, firmness: Any) -> tuple[Any, ...]:
    total, gradient = alignment(np.ascontiguousarray(along), np.ascontiguousarray(firmness))
    return np.asarray(total), gradient


_TERMS: dict[str, Any] = {"likelihood": _likelihood, "alignment": _alignment}


class Compiled(Op):
    """A named term, then its gradients in the first ``varying`` inputs. The others are data."""

    __props__ = ("term", "varying")

    def __init__(self, term: str, varying: int) -> None:
        self.term, self.varying = term, varying

    def value(self, *inputs: Any) -> Any:
        return self.make_node(*inputs).outputs[0]

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(x) for x in inputs]
        return Apply(self, tensors, [pt.dscalar(), *(x.type() for x in tensors[: self.varying])])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        for storage, result in zip(output_storage, _TERMS[self.term](*inputs), strict=True):
            storage[0] = result

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]
    ) -> list[Any]:
        gradients = [cotangents[0] * gradient for gradient in outputs[1:]]
        return gradients + [disconnected_type() for _ in inputs[self.varying :]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[k < self.varying] + [False] * self.varying for k in range(len(node.inputs))]


@register_funcify_default_op_cache_key(Compiled)
def _funcify(op: Compiled, **_: Any) -> tuple[Any, int]:
    # PyTensor keeps compiled code under this number, so it must change whenever the source does.
    source = b"".join(Path(__file__).with_name(name).read_bytes() for name in _SOURCES)
    return numba_njit(_TERMS[op.term]), zlib.crc32(source)
