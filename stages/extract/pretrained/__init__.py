"""Pretrained models of transformers and timm. Their libraries are imported only when a model is run."""
