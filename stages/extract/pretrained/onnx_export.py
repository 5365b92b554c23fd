"""Turns a tower into an ONNX graph for one image or one text, in float32 or with int8 weights."""

import logging
import warnings
from collections.abc import Container
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from pictier.stages.extract.pretrained.preprocessing import Inputs

# Seven bits, as AVX2's product of bytes saturates with eight. Rounding still varies with the processor.
_LARGEST_CODE = 63
_MOST_PARAMETERS = 500_000_000  # protobuf holds 2 GB
_RUNTIME_DOMAIN = "com.microsoft"


def exported(tower: torch.nn.Module, inputs: Inputs) -> onnx.ModelProto:
    if sum(parameter.numel() for parameter in tower.parameters()) > _MOST_PARAMETERS:
        raise ValueError(f"it has over {_MOST_PARAMETERS // 10**6} million parameters")
    tensors = {name: torch.from_numpy(values) for name, values in inputs.items()}
    return _exported(tower, list(inputs), kwargs=tensors)


def exported_without_weights(
    network: torch.nn.Module, method: str, inputs: Inputs, stored: Container[str]
) -> onnx.ModelProto:
    """The method's `pooler_output`. The graph takes `inputs` and, by name, the network's parameters."""
    weights = {name: parameter.detach().numpy() for name, parameter in network.named_parameters()}
    if missing := [name for name in weights if name not in stored]:
        raise ValueError(f"its files hold no float32 weights named {missing[0]}")

    class Method(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, **given: Any) -> Any:
            return getattr(self.network, method)(**given).pooler_output

    with_weights = Method()

    class WithoutWeights(torch.nn.Module):
        def forward(self, *values: Any) -> Any:
            own = {f"network.{name}": value for name, value in zip(weights, values, strict=False)}
            given = dict(zip(inputs, values[len(weights) :], strict=True))
            return torch.func.functional_call(with_weights, own, kwargs=given)

    named = weights | inputs
    return _exported(WithoutWeights().eval(), list(named), args=tuple(map(torch.from_numpy, named.values())))


def _exported(module: torch.nn.Module, names: list[str], **example: Any) -> onnx.ModelProto:
    silenced = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.onnx.export(module, input_names=names, verbose=False, **example).model_proto
    finally:
        logging.disable(silenced)


def quantise(model: onnx.ModelProto) -> None:
    """Gives each linear layer int8 weights, with a scale for each output.

    The runtime quantises a layer's input with one scale for all tokens, and a few huge tokens then leave the
    others no precision: SigLIP's vectors fall to a cosine of 0.79. So each token is scaled to ±1 first.
    """
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}
    constants = {"last_axis": np.array([-1]), "least_peak": np.array(1e-20, np.float32)}
    nodes, scaled = [], set()
    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in weights:
            nodes.append(node)
            continue
        (x, w), y = node.input, node.output[0]
        values = numpy_helper.to_array(weights[w])
        steps = np.maximum(np.abs(values).max(axis=0), np.float32(1e-20)) / _LARGEST_CODE
        constants |= {f"{w}/codes": np.round(values / steps).astype(np.int8), f"{w}/steps": steps}
        if x not in scaled:
            scaled.add(x)
            nodes += _scale_tokens(x)
        operands = [f"{x}/unit", f"{w}/codes", f"{w}/steps"]
        nodes.append(
            helper.make_node("DynamicQuantizeMatMul", operands, [f"{y}/part"], domain=_RUNTIME_DOMAIN)
        )
        nodes.append(helper.make_node("Mul", [f"{y}/part", f"{x}/peak"], [y]))
    used = {name for node in nodes for name in node.input}
    for name in weights.keys() - used:
        graph.initializer.remove(weights[name])
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    del graph.node[:]
    graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid(_RUNTIME_DOMAIN, 1))


def _scale_tokens(x: str) -> list[onnx.NodeProto]:
    steps = [
        ("ReduceMax", [x, "last_axis"], "high"),
        ("ReduceMin", [x, "last_axis"], "low"),
        ("Neg", [f"{x}/low"], "depth"),
        ("Max", [f"{x}/high", f"{x}/depth", "least_peak"], "peak"),
        ("Reciprocal", [f"{x}/peak"], "factor"),
        ("Mul", [x, f"{x}/factor"], "unit"),
    ]
    return [helper.make_node(operator, operands, [f"{x}/{name}"]) for operator, operands, name in steps]
