"""Rewritten graphs against torch, on a small transformer block."""

from collections import Counter

import numpy as np
import pytest
from tiny_models import torch

from pictier.stages.extract.pretrained.onnx_export import exported
from pictier.stages.extract.pretrained.onnx_rewrites import _weight_steps, quantise, serialised, simplify
from pictier.stages.extract.pretrained.onnx_runner import disable_telemetry, session_of

pytestmark = pytest.mark.slow

TOKENS, WIDTH, HEADS = 5, 32, 2


class Block(torch.nn.Module):
    def __init__(self, mask, keep, is_causal=False):
        super().__init__()
        self.mask, self.keep, self.is_causal = mask, keep, is_causal
        self.norm, self.scale = torch.nn.LayerNorm(WIDTH), torch.nn.Parameter(torch.randn(WIDTH))
        self.q, self.k, self.v, self.out, self.up, self.down = (
            torch.nn.Linear(WIDTH, WIDTH) for _ in "123456"
        )

    def forward(self, x):
        normal = self.norm(x)
        heads = [own(normal).view(1, TOKENS, HEADS, -1).transpose(1, 2) for own in (self.q, self.k, self.v)]
        mixed = torch.nn.functional.scaled_dot_product_attention(*heads, self.mask, is_causal=self.is_causal)
        x = x + self.scale * self.out(mixed.transpose(1, 2).flatten(2))
        return self.keep(x + self.down(torch.nn.functional.gelu(self.up(x))))


def run(model, x):
    disable_telemetry()
    return session_of(serialised(model)).run(None, {"x": x.numpy()})[0]


def rows_multiplied(model):
    return Counter(node.outputs[0].shape[1] for node in model.graph if node.op_type == "MatMul")


ALL = torch.ones(1, 1, TOKENS, TOKENS, dtype=torch.bool)


@pytest.mark.parametrize(
    ("mask", "keep", "is_causal", "layers_on_one_token"),
    [
        (ALL, lambda x: x[:, 2], False, 4),
        (ALL.triu(), lambda x: x[:, 2], False, 3),
        (None, lambda x: x[:, -1], True, 3),
        (None, lambda x: torch.cat([x[:, 0], x[:, 1:].flatten(1)], dim=1), False, 0),
    ],
    ids=["one token", "masked", "causal", "patches too"],
)
def test_only_what_the_output_needs_is_computed(mask, keep, is_causal, layers_on_one_token):
    torch.manual_seed(0)
    block, x = Block(mask, keep, is_causal).eval(), torch.randn(1, TOKENS, WIDTH)
    simplify(model := exported(block, {"x": x.numpy()}))
    expected = block(x).detach().numpy()
    np.testing.assert_allclose(run(model, x), expected, atol=1e-5)
    assert rows_multiplied(model) == Counter({1: layers_on_one_token, TOKENS: 6 - layers_on_one_token})
    assert not {"Transpose", "Mul", "Softmax"} & {node.op_type for node in model.graph}

    quantise(model)
    assert not rows_multiplied(model)
    assert 1e-4 < np.linalg.norm(run(model, x) - expected) / np.linalg.norm(expected) < 0.02


def test_a_huge_token_costs_the_others_no_precision():
    class Layers(torch.nn.Sequential):
        def forward(self, x):
            return super().forward(x)

    torch.manual_seed(0)
    layers = Layers(torch.nn.Linear(64, 64, bias=False), torch.nn.GELU(), torch.nn.Linear(64, 64, bias=False))
    x = torch.randn(1, TOKENS, 64)
    x[0, 0] *= 1e4
    x[0, 4] = 0
    quantise(model := exported(layers.eval(), {"x": x.numpy()}))
    expected = layers(x).detach().numpy()
    assert (np.linalg.norm(run(model, x) - expected, axis=2) <= 0.03 * np.linalg.norm(expected, axis=2)).all()


def test_weights_use_the_eighth_bit_and_still_cannot_saturate_without_vnni():
    weights = np.random.default_rng(0).standard_t(3, (64, 500)).astype(np.float32)
    codes = np.round(weights / _weight_steps(weights)).astype(int)
    for sign in (1, -1):  # the worst input has 255 where the weights have that sign, and 0 elsewhere
        assert 255 * (sign * codes).clip(0).reshape(32, 2, -1).sum(axis=1).max() < 2**15
    assert np.abs(codes).max() == 127
