"""How far a value lies from the others, in a measure that the outliers do not distort."""

import numpy as np

MAD_TO_SD = 1.4826  # for normal values


def robust_scores(values: np.ndarray, least_sd: float) -> np.ndarray:
    """Distances from the median, in standard deviations from the median deviation. NaN stays."""
    known = values[~np.isnan(values)]
    if not known.size:
        return values
    middle = np.median(known)
    return (values - middle) / max(MAD_TO_SD * np.median(np.abs(known - middle)), least_sd)
