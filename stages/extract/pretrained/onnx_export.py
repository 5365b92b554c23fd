"""Turns a tower into an ONNX graph for one image or one text."""

import logging
import warnings
from collections.abc import Container
from typing import Any

import onnx
import torch
from onnxscript import ir

from pictier.stages.extract.pretrained.preprocessing import Inputs

_MOST_PARAMETERS = 500_000_000  # protobuf holds 2 GB
_OPSET_WITH_ATTENTION = 23


def exported(tower: torch.nn.Module, inputs: Inputs) -> ir.Model:
    if sum(parameter.numel() for parameter in tower.parameters()) > _MOST_PARAMETERS:
        raise ValueError(f"it has over {_MOST_PARAMETERS // 10**6} million parameters")
    tower.requires_grad_(False)  # or attention with a learned bias, as in BEiT, fails to export
    tensors = {name: torch.from_numpy(values) for name, values in inputs.items()}
    return _exported(tower, list(inputs), kwargs=tensors, opset_version=_OPSET_WITH_ATTENTION).model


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
    example = tuple(map(torch.from_numpy, named.values()))
    return _exported(WithoutWeights().eval(), list(named), args=example).model_proto


def _exported(module: torch.nn.Module, names: list[str], **options: Any) -> Any:
    silenced = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.onnx.export(module, input_names=names, verbose=False, **options)
    finally:
        logging.disable(silenced)
