"""Category vectors with some of the object vectors blended in, to form categories by."""

from pictier.stages.arrays import Vectors
from pictier.stages.evaluate import Concatenation

# A codebook learned from few images fits each too closely for them to look alike. The fewer there are,
# the more the object level counts.
_IMAGES_FOR_EQUAL_WEIGHT = 100
_LEAST_WEIGHT = 0.4


def blend_weight(images: int) -> float:
    return min(1.0, max(_LEAST_WEIGHT, _IMAGES_FOR_EQUAL_WEIGHT / images))


def blended(x_category: Vectors, x_object: Vectors, weight: float) -> Vectors:
    """Joined, with the object vectors' spread at `weight` times that of the category vectors."""
    if not weight or x_object is x_category:
        return x_category
    return fit_blend(x_category, x_object, weight).transform(x_category, x_object)


def fit_blend(x_category: Vectors, x_object: Vectors, weight: float) -> Concatenation:
    joining = Concatenation(balanced=True).fit(x_category, x_object)
    joining.scales_[1] *= weight
    return joining
