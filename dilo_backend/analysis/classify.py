"""Classify deformations by their codes."""

import re
import warnings
from collections.abc import Callable

import numpy as np

from dilo_backend.analysis.encoded import Encoded
from dilo_backend.analysis.extra import needs_analysis_extra
from dilo_backend.datasets.split import some
from dilo_backend.errors import InputError

# The classifier compares every two classes, so beyond these it takes minutes and gigabytes.
MAX_EXAMPLES, MAX_CLASSES = 10_000, 1000


def fit_classifier(codes: np.ndarray, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return the predict function of a linear support vector classifier, fitted to codes (N, C) and labels (N,).

    Codes are scaled as a whole to unit variance per number, so that its margin means the same for any model.
    """
    with needs_analysis_extra():
        from sklearn.svm import SVC

    mean, spread = codes.mean(0), np.sqrt(codes.var(0).mean()) + 1e-12
    with warnings.catch_warnings():
        # Few examples of each of many poses look to scikit-learn like a regression problem.
        warnings.filterwarnings("ignore", "The number of unique classes")
        classifier = SVC(kernel="linear").fit((codes - mean) / spread, labels)
    # Each code takes a vote for every pair of classes, so many at once would fill the memory.
    return lambda new: np.concatenate(
        [classifier.predict((chunk - mean) / spread) for chunk in np.split(new, range(1024, len(new), 1024))]
    )


def classes_of(names: np.ndarray) -> np.ndarray:
    """Return the class (N,) of each mesh name. All frames of a clip, walk.npz or walk/frame_07.obj, have one class."""
    return np.array([re.sub(r"/.*|:\d+$", "", name) for name in names])


def label(examples: Encoded, queries: Encoded, source: str) -> np.ndarray:
    """Return the class (N,) that a classifier trained on `examples` gives each query. Errors call them `source`."""
    names = classes_of(examples.names)
    named = some(np.flatnonzero(names != ""), MAX_EXAMPLES)
    if not 2 <= (classes := len(set(names[named]))) <= MAX_CLASSES:
        raise InputError(f"The meshes in {source} must have from 2 to {MAX_CLASSES} different names, not {classes}")
    return fit_classifier(examples.fits.deformation.cpu().numpy()[named], names[named])(
        queries.fits.deformation.cpu().numpy()
    )
