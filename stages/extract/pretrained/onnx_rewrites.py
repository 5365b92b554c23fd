"""Rewrites an exported graph so that it does less work: exactly, and then by quantising its linear layers."""

import math
from typing import Any, NamedTuple

import numpy as np
from onnxscript import ir, optimizer

from pictier.stages.arrays import Array

_RUNTIME_DOMAIN = "com.microsoft"
_HEADS_FIRST = [0, 2, 1, 3]  # the transposition between (1, tokens, heads, width) and attention's own order
_ELEMENTWISE = ("Add", "Sub", "Mul", "Div", "Gelu", "Relu", "Sigmoid", "Tanh", "Erf")
_NORMS = ("LayerNormalization", "RMSNormalization")
_LARGEST_WEIGHT_CODE = 127
_LEAST_PEAK = np.float32(1e-20)
# GELU's negative values are small, so they get only so many of the 256 codes. Chosen on DINOv2-small.
_LOWEST_GELU, _GELU_ZERO = np.float32(-0.1701), 32
# Up to this width a norm's tokens share one step. On photos of five_domains, that saves DINOv2-small (384) a
# seventh of its time at no loss, but would lower SigLIP's (768) cosine with float32 by 0.005.
_WIDEST_EVEN_NORM = 512


def simplify(model: ir.Model) -> None:
    """The graph gives the same values afterwards, up to rounding."""
    for node in list(model.graph):
        if node.op_type == "Attention":
            _drop_idle_mask(node)
            _let_attention_split_heads(node)
        elif node.op_type == "MatMul":
            _fold_output_scale(node)
    optimizer.remove_unused_nodes(model)
    for node in list(reversed(model.graph)):
        if node.op_type == "Gather":
            _compute_only_gathered_token(model.graph, node)
    optimizer.remove_unused_nodes(model)


def quantise(model: ir.Model) -> None:
    """Gives each linear layer int8 weights, with a scale for each output, and an input in uint8."""
    inputs: dict[ir.Value, _Quantised] = {}
    for node in list(model.graph):
        if not (layer := _linear(node)):
            continue
        add, x = _Inserter(node), _operand(node)
        if x not in inputs:
            inputs[x] = _quantised(add, x)
        codes, step, zero, token_steps = inputs[x]
        steps = _weight_steps(layer.weights)
        operands = [codes, np.round(layer.weights / steps).astype(np.int8), step, steps, zero, None]
        if token_steps is None:
            y = add("MatMulIntegerToFloat", *operands, layer.bias, domain=_RUNTIME_DOMAIN)
            _replace(layer.output, y)
        else:
            y = add("MatMulIntegerToFloat", *operands, domain=_RUNTIME_DOMAIN)
            _replace(node.outputs[0], add("Mul", y, token_steps))
    model.opset_imports[_RUNTIME_DOMAIN] = 1
    optimizer.remove_unused_nodes(model)


def serialised(model: ir.Model) -> bytes:
    return bytes(ir.to_proto(model).SerializeToString())


class _Inserter:
    """Adds nodes just before one node. An array among their operands becomes a constant."""

    def __init__(self, before: ir.Node) -> None:
        self._before = before

    def __call__(self, operator: str, *operands: Any, **options: Any) -> ir.Value:
        return self.node(operator, *operands, **options).outputs[0]

    def node(self, operator: str, *operands: Any, domain: str = "", outputs: int = 1, **more: Any) -> ir.Node:
        values = [
            self.constant(each) if isinstance(each, np.ndarray | np.generic) else each for each in operands
        ]
        node = ir.node(operator, values, more, domain=domain, num_outputs=outputs)
        self._before.prepend(node)
        return node

    def constant(self, array: Any) -> ir.Value:
        return self("Constant", value=ir.tensor(np.asarray(array)))


def _operand(node: ir.Node, at: int = 0) -> ir.Value:
    value = node.inputs[at]
    assert value is not None  # only an optional one can be left out
    return value


def _replace(old: ir.Value, new: ir.Value) -> None:
    new.shape, new.type = old.shape, old.type
    old.replace_all_uses_with(new, replace_graph_outputs=True)


def _constant(value: ir.Value | None) -> Array | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def _dimensions(value: ir.Value | None) -> tuple[int, ...]:
    """Empty where the exporter did not work them out."""
    shape = None if value is None else value.shape
    return shape.numpy() if shape is not None and shape.is_static() else ()


def _made_by(value: ir.Value | None, *operators: str) -> ir.Node | None:
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type in operators else None


def _only_user(value: ir.Value, operator: str) -> ir.Node | None:
    users = value.consumers()
    return (
        users[0] if len(users) == 1 and users[0].op_type == operator and not value.is_graph_output() else None
    )


def _swaps_heads(node: ir.Node) -> bool:
    return list(node.attributes.get_ints("perm", ())) == _HEADS_FIRST


def _drop_idle_mask(attention: ir.Node) -> None:
    """transformers gives an image model a mask that hides nothing."""
    mask = _constant(attention.inputs[3]) if len(attention.inputs) == 4 else None
    if mask is not None and (mask.all() if mask.dtype == bool else not mask.any()):
        attention.resize_inputs(3)


def _let_attention_split_heads(attention: ir.Node) -> None:
    """Its operands are then (1, tokens, heads * width), as the linear layers give and take them."""
    before = [node for operand in attention.inputs[:3] if (node := _made_by(operand, "Transpose"))]
    after = _only_user(attention.outputs[0], "Transpose")
    shapes = [_dimensions(value) for value in (*attention.inputs[:3], attention.outputs[0])]
    if len(before) < 3 or after is None or not all(map(_swaps_heads, [*before, after])) or not all(shapes):
        return
    add = _Inserter(attention)
    joined = [(batch, tokens, heads * width) for batch, heads, tokens, width in shapes]
    operands = [_reshaped(add, _operand(node), shape) for node, shape in zip(before, joined, strict=False)]
    heads = {"q_num_heads": shapes[0][1], "kv_num_heads": shapes[1][1]}
    y = add("Attention", *operands, *attention.inputs[3:], **dict(attention.attributes) | heads)
    y.shape, y.type = ir.Shape(joined[-1]), attention.outputs[0].type
    end = (_only_user(after.outputs[0], "Reshape") or after).outputs[0]
    _replace(end, _reshaped(add, y, _dimensions(end)))


def _reshaped(add: _Inserter, x: ir.Value, shape: tuple[int, ...]) -> ir.Value:
    if reshape := _made_by(x, "Reshape"):
        x = _operand(reshape)
    return x if _dimensions(x) == shape else add("Reshape", x, np.array(shape))


class _Linear(NamedTuple):
    weights: Array  # (inputs, outputs)
    bias: Array | None
    output: ir.Value  # after the bias


def _linear(node: ir.Node) -> _Linear | None:
    weights = _constant(node.inputs[1]) if node.op_type == "MatMul" else None
    if weights is None or weights.ndim != 2:
        return None
    return _Linear(weights, *_by_channel(node.outputs[0], "Add", weights.shape[1]))


def _by_channel(x: ir.Value, operator: str, channels: int) -> tuple[Array | None, ir.Value]:
    """If all that happens to x is this operation with a constant for each channel: those, and the result."""
    if node := _only_user(x, operator):
        for values in map(_constant, node.inputs):
            if values is not None and values.shape == (channels,):
                return values, node.outputs[0]
    return None, x


def _fold_output_scale(node: ir.Node) -> None:
    """LayerScale, which follows a linear layer, becomes part of its weights."""
    if not (layer := _linear(node)):
        return
    scale, end = _by_channel(layer.output, "Mul", layer.weights.shape[1])
    if scale is not None:
        add = _Inserter(node)
        y = add("MatMul", node.inputs[0], layer.weights * scale)
        y.shape, y.type = end.shape, end.type
        _replace(end, y if layer.bias is None else add("Add", y, layer.bias * scale))


def _compute_only_gathered_token(graph: ir.Graph, gather: ir.Node) -> None:
    """A model often keeps one token of (1, tokens, width). Its last layer then needs only that query."""
    x, index = gather.inputs[0], _constant(gather.inputs[1])
    if len(_dimensions(x)) != 3 or gather.attributes.get_int("axis") != 1 or index is None or index.size != 1:
        return
    tokens = _dimensions(x)[1]
    # The nodes that work on that token alone, each with the places of the operands that it needs it of.
    narrowed = {gather: [0]}

    def is_needed_whole(value: ir.Value) -> bool:
        uses = value.uses()
        return (
            value.is_graph_output() or not uses or any(at not in narrowed.get(user, ()) for user, at in uses)
        )

    for node in reversed(graph):
        if (
            len(node.outputs) == 1
            and not is_needed_whole(node.outputs[0])
            and (operands := _operands_by_token(node, tokens))
        ):
            narrowed[node] = operands
    for node, operands in narrowed.items():
        for at in operands:
            if (value := _operand(node, at)).producer() not in narrowed:
                token = _Inserter(node)("Gather", value, index.reshape(1), axis=1)
                token.shape, token.type = _of_one_token(value), value.type
                node.replace_input_with(at, token)
    for node in narrowed.keys() - {gather}:
        node.outputs[0].shape = _of_one_token(node.outputs[0])
    gather.replace_input_with(1, _Inserter(gather).constant(np.zeros_like(index)))


def _of_one_token(value: ir.Value) -> ir.Shape:
    batch, _, width = _dimensions(value)
    return ir.Shape([batch, 1, width])


def _operands_by_token(node: ir.Node, tokens: int) -> list[int]:
    """The places of the operands of which each token bears only on the same token of the result."""
    shapes = list(map(_dimensions, node.inputs))
    if not _dimensions(node.outputs[0]):
        return []
    if node.op_type in _ELEMENTWISE:
        others = [
            at for at, value in enumerate(node.inputs) if (own := _constant(value)) is None or own.ndim > 1
        ]
        return others if all(len(shapes[at]) == 3 and shapes[at][1] == tokens for at in others) else []
    attributes = node.attributes
    is_by_token = (
        _linear(node)
        or (node.op_type in _NORMS and attributes.get_int("axis", -1) in (-1, 2))
        or (node.op_type == "Attention" and len(shapes) == 3 and not attributes.get_int("is_causal"))
    )
    return [0] if is_by_token and len(shapes[0]) == 3 else []


def _weight_steps(weights: Array) -> Array:
    """For each output. Without VNNI, x86 adds two neighbouring inputs' products in 16 bits, and saturates.

    Those fit as long as the two weights' codes add up to at most 128, which leaves 1 for their rounding.
    """
    pairs = np.add.reduceat(weights, np.arange(0, len(weights), 2))
    peaks = np.maximum(np.abs(weights).max(axis=0), np.abs(pairs).max(axis=0))
    return np.maximum(peaks, _LEAST_PEAK) / _LARGEST_WEIGHT_CODE


class _Quantised(NamedTuple):
    """The values are (codes - zero) * step, times `token_steps` if there are any."""

    codes: ir.Value
    step: Any
    zero: Any
    token_steps: ir.Value | None = None


def _quantised(add: _Inserter, x: ir.Value) -> _Quantised:
    """With one step for all tokens, a few huge ones leave the others no precision, so each gets its own."""
    if not (shape := _dimensions(x)) or _has_even_tokens(x):
        return _Quantised(*add.node("DynamicQuantizeLinear", x, outputs=3).outputs)
    last_axis = np.array([-1])
    lowest: ir.Value | np.float32
    if _made_by(x, "Gelu"):
        zero, lowest = _GELU_ZERO, _LOWEST_GELU
    else:
        zero, lowest = 128, add("ReduceMin", x, last_axis)
    above = add("Div", add("ReduceMax", x, last_axis), np.float32(255 - zero))
    steps = add("Max", above, add("Div", lowest, np.float32(-zero)), _LEAST_PEAK)
    rows, zeros = add("Reshape", x, np.array([-1, shape[-1]])), np.full(math.prod(shape[:-1]), zero, np.uint8)
    codes = add("QuantizeLinear", rows, add("Reshape", steps, last_axis), zeros, axis=0)
    return _Quantised(add("Reshape", codes, np.array(shape)), np.float32(1), np.uint8(zero), steps)


def _has_even_tokens(x: ir.Value) -> bool:
    """Attention averages its tokens, and a norm keeps each value within the square root of the width."""
    return bool(
        _made_by(x, "Attention") or (_made_by(x, *_NORMS) and _dimensions(x)[-1] <= _WIDEST_EVEN_NORM)
    )
