import numpy as np
from scenes import scene

from pictier.stages.explore.edit_detection import preview_of
from pictier.stages.explore.lookalikes import plainly_differ


def test_another_picture_differs_and_an_edit_or_an_unknown_one_does_not():
    first, other = np.asarray(scene(1)), np.asarray(scene(2))
    images = [first, other, first[3:, 4:], first[:, ::-1], first // 2]
    previews = [*(preview_of(np.ascontiguousarray(image), np.ones(2)) for image in images), None]
    pairs = np.column_stack([np.zeros(5, int), np.arange(1, 6)])
    found = plainly_differ(lambda rows: [previews[row] for row in rows], pairs)
    assert found.tolist() == [True, False, False, False, False]
