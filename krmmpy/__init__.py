"""Genomic prediction for plant and animal breeders.

Names load on first use, so importing the package starts neither NumPy nor R.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "InputError": "runtime.errors",
    "SetupError": "runtime.errors",
    "Note": "runtime.errors",
    "Genotypes": "data.genotypes",
    "read_genotypes": "data.readers.genotypes",
    "read_phenotypes": "data.readers.phenotypes",
    "read_kernel": "data.readers.kernel",
    "simulate": "simulation.scenarios",
    "GBLUP": "models.gblup",
    "RKHS": "models.rkhs",
    "BayesianRegression": "models.bayesian",
    "NetSparse": "models.netsparse",
    "LinSparse": "models.netsparse",
    "Lasso": "models.lasso",
    "SVR": "models.svr",
    "Kernel_Ridge_MM": "mirror.krmm.functions",
    "Predict_kernel_Ridge_MM": "mirror.krmm.functions",
    "Tune_kernel_Ridge_MM": "mirror.krmm.functions",
    "EM_REML_MM": "mirror.krmm.functions",
    "BGLR": "mirror.bglr.function",
    "Multitrait": "mirror.bglr.multitrait",
    "BLRXy": "mirror.bglr.crossproducts",
    "BLRCross": "mirror.bglr.crossproducts",
    "krmm": "mirror.krmm.current",
    "predict_krmm": "mirror.krmm.current",
    "tune_krmm": "mirror.krmm.current",
    "em_reml_mm": "mirror.krmm.current",
    "Ensemble": "models.ensemble",
    "compare": "evaluate.comparison",
    "LineKFold": "evaluate.schemes",
    "RandomSplits": "evaluate.schemes",
    "LeaveFamilyOut": "evaluate.schemes",
    "LeaveEnvironmentOut": "evaluate.schemes",
    "ForwardByYear": "evaluate.schemes",
    "CV1": "evaluate.schemes",
    "CV2": "evaluate.schemes",
    "GivenFolds": "evaluate.schemes",
    "cross_check": "checks.cross_check",
    "read_bglr": "mirror.bglr.saved",
    "load_bglr_data": "bridge.datasets",
    "TrialModel": "models.trial",
    "JointModel": "models.joint",
    "read_pedigree": "data.readers.pedigree",
    "pedigree_matrix": "kernels.relationships",
    "genomic_matrix": "kernels.relationships",
    "single_step_matrix": "kernels.relationships",
    "Pedigree": "models.pedigrees",
    "Hybrids": "models.hybrids",
    "adjusted_means": "breeding.means",
    "qc": "quality.samples",
    "select": "breeding.selection",
    "read_map": "data.readers.genetic_map",
    "marker_table": "models.markers",
    "crosses": "breeding.crosses",
    "mating_plan": "breeding.plan",
    "save": "storage.archive",
    "load": "storage.archive",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'krmmpy' has no attribute {name!r}")
    return getattr(import_module(f"krmmpy.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
