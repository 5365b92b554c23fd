import cv2
import numpy as np
import pytest
from edits import photograph

from pictier.stages.explore.copies.keypoints import strongest_keypoints


# The narrow images have octaves of fewer pixels than a blur reaches across.
@pytest.mark.parametrize("size", [(152, 152), (163, 141), (76, 304), (301, 23)])
def test_the_keypoints_and_descriptors_are_opencvs(size):
    grey = np.asarray(photograph(3, (320, 320)).convert("L").resize(size))
    theirs, their_descriptors = cv2.SIFT_create(contrastThreshold=0.005).detectAndCompute(grey, None)
    points, descriptors = strongest_keypoints(grey, 64, 0.005)
    assert len(points) == min(64, len(theirs)) > 10

    distances = np.linalg.norm(descriptors[:, None] - their_descriptors / 512, axis=2)
    partners = [theirs[number] for number in distances.argmin(axis=1)]
    assert len(set(partners)) == len(points) and np.median(distances.min(axis=1)) < 0.01
    assert distances.min(axis=1).max() < 0.05
    assert np.allclose(points, [each.pt for each in partners], atol=0.02)
    strongest = sorted((each.response for each in theirs), reverse=True)[: len(points)]
    assert np.allclose([each.response for each in partners], strongest, atol=1e-5)


def test_a_plain_image_has_no_keypoints():
    points, descriptors = strongest_keypoints(np.full((60, 90), 255, np.uint8), 64, 0.005)
    assert points.shape == (0, 2) and descriptors.shape == (0, 128)
