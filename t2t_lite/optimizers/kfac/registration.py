"""Assigns each weight to a block of the Fisher matrix."""

import collections
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from t2t_lite.errors import UserError
from t2t_lite.optimizers.kfac.graph import ForwardPass
from t2t_lite.optimizers.kfac.manual import AmbiguousRegistrationError, Registrations
from t2t_lite.optimizers.kfac.uses import Elementwise, Product, Use, recognise

#: For each weight but a product's bias, its uses: all of them products, or none of them.
Uses = dict[str, list[Use]]

UNRECOGNISED = "unrecognised"


def register(
    logits: tf.Tensor, weights: Mapping[str, tf.Variable], registrations: Registrations
) -> Uses:
    """Returns each weight's uses: those registered by hand, or else those found in the graph."""
    forward = ForwardPass(logits, weights)
    names = {id(weight): name for name, weight in weights.items()}

    def name_of(weight: Any) -> Any:
        """None for a weight that is not trained."""
        return names.get(id(weight)) or names.get(id(getattr(weight, "value", None)))

    given: Uses = collections.defaultdict(list)
    for kernel, bias, product in registrations.products:
        given[name_of(kernel)].append(product._replace(bias=name_of(bias)))
    for name in filter(None, dict.fromkeys(map(name_of, registrations.diagonals))):
        given[name].append(opaque_use("diagonal", weights[name]))
    given = {name: uses for name, uses in given.items() if name}
    taken = given.keys() | _kernels_by_bias(given).keys()
    found = {name: _uses_of(name, w, forward) for name, w in weights.items() if name not in taken}
    links = {
        name_of(kernel): name_of(bias) for kernel, bias in registrations.links if name_of(kernel)
    }
    found = _with_biases(found, forward, {k: b for k, b in links.items() if k in found})
    registered = found | given
    _check(registered)
    biases = _kernels_by_bias(registered)
    return {name: registered[name] for name in weights if name not in biases}


def opaque_use(kind: str, weight: tf.Variable) -> Elementwise:
    """A use about which nothing is known but the weight's gradient for the whole batch."""
    return Elementwise(kind, weight, tf.square)


def _uses_of(name: str, weight: tf.Variable, forward: ForwardPass) -> list[Use]:
    uses = [recognise(*destination, weight) for destination in forward.destinations(name)]
    if not uses or any(use is None for use in uses):
        return [opaque_use(UNRECOGNISED, weight)]
    return [_at_gradient_source(use, forward) for use in uses if use]


def _at_gradient_source(use: Use, forward: ForwardPass) -> Use:
    """A scale has the gradient of the shift that follows it, which may be a custom one."""
    edge = forward.next_operation(use.output) if use.kind == "scale" else None
    if edge and edge.op.type in ("AddV2", "BiasAdd") and edge.result.shape == use.output.shape:
        use = use._replace(output=edge.result)
    return use._replace(output=forward.outside(use.output))


def _with_biases(found: Uses, forward: ForwardPass, links: Mapping[str, str | None]) -> Uses:
    """Joins to each product the weight that shifts its output, and nothing else."""
    shifts = {
        edge.op: name
        for name, uses in found.items()
        if all(use.kind == "shift" for use in uses)
        for edge, _ in forward.destinations(name)
        if edge.tensor.shape.num_elements() and edge.op.type != "Sub"
    }

    def joined(kernel: str, use: Use) -> Use:
        if not isinstance(use, Product) or use.is_transposed or use.kind == "embedding":
            return use
        edge = forward.next_operation(use.output)
        bias = edge and shifts.get(edge.op)
        is_free = links[kernel] == bias if kernel in links else bias not in links.values()
        if edge and bias and is_free and edge.other.shape.num_elements() == use.sides[1]:
            return use._replace(bias=bias)
        return use

    found = {name: [joined(name, use) for use in uses] for name, uses in found.items()}
    for kernel, bias in links.items():
        if not any(isinstance(use, Product) and use.bias == bias for use in found[kernel]):
            raise UserError(
                f"K-FAC finds no product of {kernel} with {bias or 'no bias'}, as link says. "
                "Use register_dense."
            )
    return found


def _kernels_by_bias(registered: Uses) -> dict[str, list[str]]:
    kernels = collections.defaultdict(list)
    for name, uses in registered.items():
        for bias in sorted(biases_of(uses)):
            kernels[bias].append(name)
    return kernels


def biases_of(uses: list[Use]) -> set[str]:
    return {use.bias for use in uses if isinstance(use, Product) and use.bias}


def _check(registered: Uses) -> None:
    def refuse(cause: str, cure: str) -> None:
        raise AmbiguousRegistrationError(
            f"K-FAC cannot tell the blocks apart: {cause}. In the body, call {cure} of "
            "t2t_lite.optimizers.kfac.manual."
        )

    for name, uses in registered.items():
        if len({use.sides if isinstance(use, Product) else None for use in uses}) > 1:
            kinds = " and as ".join(sorted({use.kind for use in uses}))
            refuse(f"{name} is used in different shapes, as {kinds}", "register_diagonal")
        if len(biases := sorted(biases_of(uses))) > 1:
            refuse(f"{name} goes with both {' and '.join(biases)}", "link")
    for bias, kernels in _kernels_by_bias(registered).items():
        if len(kernels) > 1:
            refuse(f"{bias} is the bias of both {' and '.join(kernels)}", "link")
