# 70,000 grey images of clothes in 10 classes.
name: fashion_mnist
_target_: pictier.pipeline.datasets.FashionMnist
root: /usr/share/datasets/fashion-mnist  # where Debian's dataset-fashion-mnist puts the idx files
