"""From the arguments of a distribution to its node, with any link fused into the density."""

from collections.abc import Sequence

import numpy as np

from jaxbugs.bugs import families, functions, selection, values
from jaxbugs.bugs.families import FAMILIES
from jaxbugs.bugs.program import Node, apply, constant, defer
from jaxbugs.bugs.values import Misfit, Value
from jaxbugs.errors import listing
from jaxbugs.model.distributions.real_line import Normal
from jaxbugs.model.special import Array, log1mexp, namespace
from jaxbugs.model.supports import Shape

_LINK_DEPTH = 12  # steps back in which a link is sought


def shaped_arguments(name: str, arguments: Sequence[Value]) -> list[Value]:
    """Each as the number, vector or matrix that the family takes."""
    domains = FAMILIES[name].arguments
    if len(arguments) != len(domains):
        raise Misfit(f"{name} takes {len(domains)} arguments ({listing(domains)}), but is given {len(arguments)}.")
    shaped = []
    for value, (title, domain) in zip(arguments, domains.items(), strict=True):
        if len(value.event) not in (0, domain.event_ndim):
            wanted = ("one number", "a vector", "a matrix")[domain.event_ndim]
            raise Misfit(f"{name}'s {title} must be {wanted}, but is {values.describe(value.event)}.")
        if value.mask is not None and title != "pi":
            raise Misfit(
                f"{name} does not support a slice whose length varies with the loop, unless its left side's does."
            )
        shaped.append(values.with_rank(values.filled(value, 0), domain.event_ndim))
    if name != "car.normal" and len({size for value in shaped for size in value.event}) > 1:
        found = " and ".join(values.describe(value.event) for value in shaped if value.event)
        raise Misfit(f"The arguments of {name} do not fit together: {found}.")
    return shaped


def event_of(name: str, arguments: Sequence[Value]) -> Shape:
    rank = FAMILIES[name].rank
    return arguments[2 if name == "car.normal" else 0].event[:rank] if rank else ()


def distribution_node(name: str, arguments: Sequence[Value]) -> Node:
    family, nodes = FAMILIES[name], [value.node for value in arguments]
    ranks = tuple(len(value.event) for value in arguments)
    if name == "dhyper":
        if nodes[2].constant is None:
            raise Misfit("dhyper needs the number drawn to be known from the data.")
        nodes, ranks = [*nodes, constant(np.arange(np.nanmax(nodes[2].constant) + 1))], (*ranks, 1)
    linked = family.link and _on_link_scale(family.link, nodes[family.linked_argument], _LINK_DEPTH)
    if linked:
        nodes[family.linked_argument] = linked
    return defer(families.build, nodes, None, name, ranks, bool(linked))


def density_function(kind: str, name: str, point: Value, arguments: Sequence[Value]) -> Value:
    event = event_of(name, arguments)
    if len(point.event) > len(event):
        raise Misfit(
            f"This function takes {values.describe(event)} at a time, but is given {values.describe(point.event)}."
        )
    leading = np.broadcast_shapes(*(value.leading for value in (point, *arguments)))
    full = selection.broadcast(values.with_rank(point, len(event)).node, leading + event)
    node = defer(families.evaluate, [distribution_node(name, arguments), full], leading, kind)
    if all(value.constant is not None for value in (point, *arguments)):
        inner = node.inputs[0]
        distribution = families.build(*inner.options, *(part.constant for part in inner.inputs))
        node = constant(families.evaluate(kind, distribution, full.constant))
    return Value(node, ())


def _probit_to_logit(x: Array) -> Array:
    return Normal().log_cdf(x) - Normal().log_sf(x)


def _cloglog_to_logit(x: Array) -> Array:
    hazard = namespace(x).exp(x)
    return hazard + log1mexp(-hazard)


def _on_link_scale(link: str, node: Node, depth: int) -> Node | None:
    """The log or the logit of a node, if it can be had without undoing an exponential."""
    if depth == 0 or node.operation is None:
        return None
    first, *rest = node.inputs or (node,)
    if node.operation in selection.REARRANGEMENTS:
        inner = _on_link_scale(link, first, depth - 1)
        return inner and apply(node.operation, [inner, *rest], node.shape, *node.options)
    function = node.options[0] if node.operation is functions.call else None
    if (link, function) in (("log", "exp"), ("logit", "ilogit")):
        return first
    if link == "logit" and function in ("phi", "icloglog"):
        return apply(_probit_to_logit if function == "phi" else _cloglog_to_logit, [first], node.shape)
    if link == "log" and function in ("^", "pow") and rest[0].constant is not None:
        inner = _on_link_scale(link, first, depth - 1)
        return inner and apply(functions.call, [inner, *rest], node.shape, "*")
    if link == "log" and function in ("*", "/"):
        logs = [
            apply(functions.call, [part], part.shape, "log")
            if part.constant is not None and not np.any(part.constant < 0)
            else _on_link_scale(link, part, depth - 1)
            for part in node.inputs
        ]
        return apply(functions.call, logs, node.shape, "+" if function == "*" else "-") if all(logs) else None  # type: ignore[arg-type]
    return None
