"""The parts that a saved model may hold, and the fields of each. Loading builds no others.

Kinds and fields are the file format, and the classes are not: a class may move or be renamed, as
long as its constructor takes these fields. It is also the place to refuse arrays whose shapes
disagree, since compiled loops check no bounds.
"""

from importlib import import_module

# kind: (class, fields)
PARTS = {
    # The training data
    "scale": ("data.scale.Scale", "ploidy origin"),
    "calls": ("data.dosages.PackedDosages", "calls n_lines scale"),
    "dosages": ("data.dosages.DenseDosages", "values scale"),
    "markers": ("models.inputs.MarkerPanel", "names map used missing_share scale means witness"),
    "kernel_columns": ("models.supplied.KernelPanel", "kernels ids positions width"),
    "descent": ("kernels.pedigree.Descent", "sire dam diagonal sampling"),
    "genomic": ("kernels.single_step.Genomic", "samples coding scale shift blend"),
    "relationships": ("kernels.single_step.Relationships", "descent typed genomic"),
    "ancestry": ("models.pedigrees.Ancestry", "ids relationships ploidy inbred markers"),
    "pedigree_members": ("models.pedigrees.PedigreeBasis", "ancestry members"),
    "pedigree": ("models.pedigrees.PedigreePanel", "basis"),
    "pool": ("models.pools.Pool", "name ids dosages markers"),
    "tested_hybrids": ("models.pools.HybridBasis", "pools parents"),
    "hybrids": ("models.hybrids.HybridPanel", "basis columns"),
    "fixed_design": ("data.fixed.FixedDesign", "columns levels kept averages names"),
    # Kernels
    "coding": ("kernels.coding.Coding", "mean slope mean_het bend heterozygote"),
    "kernel": (
        "kernels.functions.Kernel",
        "kind rate_decay degree scale offset coding less_linear",
    ),
    "marker_kernels": ("kernels.basis.MarkerBasis", "lines coding kernels means"),
    "supplied_kernels": ("kernels.basis.SuppliedBasis", "matrices"),
    "features": ("kernels.features.FeatureMap", "coding remainder whitening"),
    # Mixed models
    "mean_errors": ("solvers.conditioning.MeanErrors", "noise design information"),
    "kernel_predictor": (
        "models.mixed.dense.DensePredictor",
        "basis variances dual line_means errors marker_effects refits",
    ),
    "marker_predictor": (
        "models.mixed.marker_space.MarkerSpacePredictor",
        "coding effects error_covariance variance held_out_values",
    ),
    "feature_predictor": (
        "models.mixed.matrix_free.MatrixFreePredictor",
        "feature_map effects directions unexplained common_share fixed_directions variance "
        "fingerprints fingerprint_key own_values own_errors held_out_values",
    ),
    "pedigree_predictor": (
        "models.mixed.sparse.PedigreePredictor",
        "animals dams variances slope design prior precisions y held_out_values",
    ),
    "slot_predictor": (
        "models.multivariate.predictor.SlotPredictor",
        "basis loadings specific overall exact cell_line cell_slot dual cell_means noise "
        "line_noise design information dual_errors",
    ),
    "trait_predictor": ("models.multivariate.predictor.TraitPredictor", "joint slot"),
    # Samplers
    "convergence": ("samplers.diagnostics.Convergence", "table n_chains n_draws remedy"),
    "effect_draws": ("samplers.gibbs.draws.EffectDraws", "coding mean draws unit variance"),
    "linear_draws": ("samplers.netsparse.draws.LinearDraws", "coding mean effects steps"),
    "gap_draws": ("samplers.netsparse.draws.GapDraws", "coding mean effects steps"),
    "sum_draws": ("samplers.netsparse.draws.SumDraws", "coding effects"),
    "pair_draws": (
        "samplers.netsparse.draws.PairDraws",
        "coding markers neurons ends units counts offsets",
    ),
    "pairwise_draws": (
        "samplers.netsparse.draws.PairwiseDraws",
        "kernel duals signs scales offsets",
    ),
    "network_draws": (
        "samplers.netsparse.draws.NetworkDraws",
        "coding included weights steps biases outputs offsets",
    ),
}
_KINDS = {f"krmmpy.{path}": kind for kind, (path, _) in PARTS.items()}


def describe_part(value: object) -> tuple[str, dict[str, object]] | None:
    """Its kind and fields, if it is a part."""
    if (kind := _KINDS.get(f"{type(value).__module__}.{type(value).__name__}")) is None:
        return None
    return kind, {name: getattr(value, name) for name in PARTS[kind][1].split()}


def build_part(kind: str, fields: dict[str, object]) -> object:
    if kind not in PARTS:
        raise ValueError(f"it holds a {kind!r}, which this version of krmmpy does not have")
    path, names = PARTS[kind]
    if sorted(fields) != sorted(names.split()):
        raise ValueError(f"a {kind} must have the fields {names}")
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"krmmpy.{module}"), name)(**fields)
