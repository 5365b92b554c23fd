"""A folder of images, labelled by the names of its subfolders."""

from pathlib import Path

from pictier.pipeline.datasets.item import SPLIT_SPELLINGS, Item, validation_as_test
from pictier.pipeline.datasets.scanning import data_folder, scan_folder
from pictier.pipeline.files import encodable
from pictier.stages.errors import PictierError


class Folder:
    """The label is the folder `label_depth` levels down, not counting train/ and test/; 0 gives none."""

    def __init__(self, root: str | Path | None, label_depth: int = 1) -> None:
        self.root = root
        self.label_depth = label_depth

    def items(self) -> list[Item]:
        depth = self.label_depth
        if type(depth) is not int or depth < 0:
            raise PictierError(f"dataset.label_depth={depth} must be a whole number, 0 or more.")
        root = data_folder(self.root, "images, in one subfolder per class if they have labels")
        scan = scan_folder(root)
        self.skipped = scan.skipped
        self.notes = [f"{name}/ holds a collection or runs, so it was not searched." for name in scan.outputs]
        if not scan.images:
            cause = " ({}: {})".format(*scan.skipped[0]) if scan.skipped else ""
            raise PictierError(f"The folder {encodable(str(root))} holds no images{cause}.")

        names = [encodable("/".join(path.parts[len(root.parts) :])) for path in scan.images]
        splits = _split_folders({name.partition("/")[0] for name in names if "/" in name})
        items, outside = [], 0
        for name, path in zip(names, scan.images, strict=True):
            folders, split = name.split("/")[:-1], None
            if splits and folders and folders[0] in splits:
                folders, split = folders[1:], splits[folders[0]]
            elif splits:
                folders, split, outside = [], "train", outside + 1
            items.append(Item(name, path, folders[depth - 1] if 0 < depth <= len(folders) else None, split))

        if outside:
            self.notes.append(
                f"Images outside {', '.join(f'{name}/' for name in sorted(splits))} "
                f"join the training split without labels: {outside:,}."
            )
        shallow = sum(item.label is None for item in items) - outside
        if shallow and (shallow + outside < len(items) or depth > 1):
            self.notes.append(
                f"Images with no folder at dataset.label_depth={depth} have no label "
                f"and are not scored: {shallow:,}."
            )
        return validation_as_test(items, self.notes)


def _split_folders(top_folders: set[str]) -> dict[str, str]:
    """The split that each split folder stands for. A lone train/ among others is a class, of trains."""
    splits = {name: SPLIT_SPELLINGS[name.lower()] for name in top_folders if name.lower() in SPLIT_SPELLINGS}
    kinds = set(splits.values())
    return splits if "train" in kinds and (len(kinds) > 1 or len(splits) == len(top_folders)) else {}
