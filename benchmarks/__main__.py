"""`make bench [ARGS="PART..."]`. With no parts, those that measure speed. Run nothing else meanwhile.

Every command, method and route is timed by `python -m benchmarks.everything`.
"""

import argparse

from benchmarks import (
    app,
    categories,
    classifiers,
    cleaning,
    confidence,
    defaults,
    experiments,
    extraction,
    hierarchy,
    identity,
    large_collections,
    libraries,
    models,
    noise,
    pairs,
    patch_defaults,
    patches,
    saved_models,
    search,
    sources,
    variants,
)
from benchmarks.harness import DATA, FASHION_MNIST, print_rows, print_table

_MODULES = (
    search,
    extraction,
    experiments,
    app,
    categories,
    classifiers,
    cleaning,
    confidence,
    defaults,
    hierarchy,
    identity,
    large_collections,
    libraries,
    models,
    noise,
    pairs,
    patch_defaults,
    patches,
    saved_models,
    sources,
    variants,
)
PARTS = {name: part for module in _MODULES for name, part in module.PARTS.items()}
SPEED = [*search.PARTS, *extraction.PARTS, *experiments.PARTS, "build_time"]


def main() -> None:
    known = [*PARTS, "quality"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(known))
    parts = parser.parse_args().parts or SPEED
    if unknown := set(parts) - set(known):
        parser.error(f"{min(unknown)} is not one of {', '.join(known)}")
    for folder in (DATA, FASHION_MNIST):
        if not folder.is_dir():
            parser.error(f"{folder} is missing; docs/results/speed.md says what to put where")
    if "quality" in parts:
        print_table(categories.QUALITY_HEADER, categories.quality_table())
        print()
    if others := [part for part in parts if part in PARTS]:
        print_rows(row for part in others for row in PARTS[part]())


if __name__ == "__main__":
    main()
