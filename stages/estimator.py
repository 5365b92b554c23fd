"""scikit-learn's estimator interface, with learned state as plain arrays.

These stand in for `sklearn.base`, whose import takes longer than a whole search.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from pictier.stages.arrays import Array, Image, Vectors

_OF_THE_INPUT = ("n_features_in_", "feature_names_in_")


class Estimator:
    """A base class with scikit-learn's interface, whose learned state can be stored without a pickle.

    As in scikit-learn, a constructor only stores its arguments, and the names of learned attributes end in
    an underscore.

    Attributes
    ----------
    version : int
        Raise it whenever the algorithm's values change, so that nothing cached from it is used again.

    Examples
    --------
    >>> import numpy as np
    >>> from pictier.stages.estimator import Estimator
    >>> class Centre(Estimator):
    ...     def __init__(self, scale: float = 1.0):
    ...         self.scale = scale
    ...
    ...     def fit(self, x):
    ...         self.mean_ = np.mean(x, axis=0)
    ...         return self
    >>> Centre().fit([[0, 2], [2, 4]]).get_state()
    {'mean_': array([1., 3.])}
    """

    # Raised whenever the algorithm's values change, so that nothing cached from it is used again.
    version: ClassVar[int] = 1
    requires_fit: ClassVar[bool] = True

    def check(self) -> None:
        """Raise a `PictierError` if a parameter is wrong. pictier calls this before any work starts."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the constructor's arguments.

        Parameters
        ----------
        deep : bool
            Whether to include the parameters of nested estimators, as `part__name`.

        Returns
        -------
        dict
            The values by name.
        """
        params = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        nested = {
            f"{name}__{inner}": value
            for name, part in params.items()
            if deep and hasattr(part, "get_params") and not isinstance(part, type)
            for inner, value in part.get_params().items()
        }
        return params | nested

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments.

        Parameters
        ----------
        **params
            The new values by name. `part__name` reaches into a nested estimator.

        Returns
        -------
        Estimator
            This estimator.
        """
        known = self.get_params(deep=False)
        # A part is replaced before its own parameters are set.
        for key in sorted(params, key=len):
            name, _, inner = key.partition("__")
            if name not in known:
                raise ValueError(f"{type(self).__name__} has no parameter {name!r}")
            if inner:
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def get_state(self) -> dict[str, Array]:
        """Get what was learned, as arrays that need no pickle.

        Override this and `set_state` if a learned attribute is neither an array nor a number.

        Returns
        -------
        dict of str to ndarray
            The attributes whose names end in an underscore, except those that are None.
        """
        return {
            name: np.asarray(value)
            for name, value in vars(self).items()
            if name.endswith("_") and name[0] != "_" and name not in _OF_THE_INPUT and value is not None
        }

    def set_state(self, state: Mapping[str, Array]) -> Self:
        """Restore what was learned.

        Parameters
        ----------
        state : mapping of str to ndarray
            The result of `get_state`, from an estimator with the same parameters.

        Returns
        -------
        Estimator
            This estimator.
        """
        for name, value in state.items():
            setattr(self, name, value.item() if value.ndim == 0 else value)
        return self

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.get_params(deep=False).items())
        return f"{type(self).__name__}({settings})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(None, TargetTags(required=False), requires_fit=self.requires_fit)

    def _validated(self, x: Any, fitting: bool = False) -> Vectors:
        """Finite float32 rows. scikit-learn is imported only to convert other input, or to refuse it."""
        is_ready = type(x) is np.ndarray and x.dtype == np.float32 and x.ndim == 2 and x.size > 0
        if is_ready and np.isfinite([x.min(), x.max()]).all():
            if fitting:
                self.n_features_in_ = x.shape[1]
            if x.shape[1] == getattr(self, "n_features_in_", x.shape[1]):
                return x
        from sklearn.utils.validation import validate_data

        return validate_data(self, x, reset=fitting, dtype=np.float32)

    def _require_fitted(self, attribute: str) -> None:
        if not hasattr(self, attribute):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")


class Transformer(Estimator):
    def fit(self, x: Any, y: object = None) -> Self:
        raise NotImplementedError

    def transform(self, x: Any) -> Vectors:
        raise NotImplementedError

    def fit_transform(self, x: Any, y: object = None) -> Vectors:
        return self.fit(x).transform(x)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float32"])
        return tags


class ImageTransformer(Transformer):
    """A descriptor: it takes a sequence of images, which may differ in size."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


class FixedDescriptor(ImageTransformer):
    """A descriptor that learns nothing."""

    requires_fit = False

    def fit(self, x: Sequence[Image], y: object = None) -> Self:
        self.check()
        return self
