"""From a command's `context.params`, here called `given`, to a study and a model."""

import ast
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from krmmpy.cli import options
from krmmpy.cli.terminal import say
from krmmpy.models.catalog import make_model
from krmmpy.runtime.errors import InputError, some

if TYPE_CHECKING:
    from krmmpy.models.base import GenomicModel
    from krmmpy.workflow.phenotypes import Phenotypes
    from krmmpy.workflow.study import Study

Given = Mapping[str, Any]


def phenotypes_from(given: Given, set_aside: Sequence[str] = ()) -> "Phenotypes":
    from krmmpy.workflow.phenotypes import Phenotypes

    named = options.values(options.RECORDS + options.SPATIAL + options.PARENTS, given)
    named |= {key: given.get(key) or () for key in ("traits", "environments")}
    return Phenotypes(
        Path(given["pheno"]), set_aside=set_aside, encoding=given["encoding"], **named
    )


def study_from(given: Given, set_aside: Sequence[str] = ()) -> "Study":
    from krmmpy.workflow.study import read_study

    geno = given["geno"] if isinstance(given["geno"], list | tuple) else [given["geno"]]
    files = "pedigree", "kernel_file", "genetic_map"
    reading = {key: given.get(key) and Path(given[key]) for key in files}
    reading |= options.values(options.GENOTYPES, given)
    study = read_study(
        [*map(Path, filter(None, geno))], phenotypes_from(given, set_aside), **reading
    )
    if study.genotypes is None:
        say(f"Read {len(study.ids):,} lines, with {study.relationships}.")
        return study
    lines, markers = study.genotypes.shape
    say(f"Read {lines:,} lines and {markers:,} markers. Coding: {study.genotypes.coding}.")
    return study


def lower_traits(study: "Study", given: Given) -> Collection[str]:
    """The traits whose lowest values are best."""
    from krmmpy.workflow.phenotypes import columns

    names = study.traits
    lower = columns(study.phenotypes, given["lower_traits"] or ())
    if strays := set(lower) - set(names):
        raise InputError(f"--lower-for names {some(strays)}, which is not being fitted.")
    return names if given["lower_is_better"] else lower


def index_from(given: Given) -> dict[str, Any]:
    """The `weights`, `directions` and `scale` of `select`."""
    lower, higher = (given[name] or () for name in ("lower", "higher"))
    if both := set(lower) & set(higher):
        raise InputError(f"--lower-for and --higher-for both name {some(both)}.")
    return {
        "weights": dict(map(_weight, given["weights"])) if given["weights"] else None,
        "directions": dict.fromkeys(lower, "lower") | dict.fromkeys(higher, "higher"),
        "scale": given["scale"],
    }


def _weight(text: str) -> tuple[str, float]:
    trait, _, weight = text.rpartition("=")
    try:
        return trait.strip(), float(weight if trait else "")
    except ValueError:
        raise InputError(f"--weight takes TRAIT=NUMBER, such as yield=1.5, not {text!r}.") from None


def workers_from(given: Given) -> AbstractContextManager[None]:
    from krmmpy.runtime.parallel import using_scheduler, worker_count

    if given["scheduler"] and given["jobs"]:
        raise InputError("Give --jobs or --scheduler, not both: a cluster uses all its workers.")
    worker_count(given["jobs"])  # refuses a bad number before any work is done
    return using_scheduler(given["scheduler"])


def model_from(given: Given) -> "GenomicModel":
    """Without --seed a random model draws one, for the record."""
    settings = {"solver": given["solver"]} if given["solver"] else {}
    seed = secrets.randbits(31) if given["seed"] is None else given["seed"]
    return make_model(given["model"], seed, **settings | read_settings(given["settings"]))


def with_relationships(model: Any) -> Any:
    """The same model, for a relationship matrix."""
    from krmmpy.models.gblup import GBLUP
    from krmmpy.models.trial import TrialModel

    if "model" in model.get_params():  # a joint one
        return model.set_params(model=GBLUP(kernel="precomputed"))
    if not isinstance(model, TrialModel) and not (
        isinstance(model, GBLUP) and model.effects == "A"
    ):
        raise InputError(
            "--pedigree, --parents and --kernel need --model gblup: the others need markers."
        )
    return model.set_params(kernel="precomputed")


def read_settings(texts: Iterable[str] | None) -> dict[str, Any]:
    settings = {}
    for setting in texts or ():
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals or key in ("name", "seed"):
            raise InputError(f"--set takes a setting of the model as NAME=VALUE, not {setting!r}.")
        settings[key.replace("-", "_")] = _value(text)
    if str(settings.get("kernel")).lower() == "precomputed":
        raise InputError("Give a supplied kernel with --kernel FILE.")
    return settings


def _value(text: str) -> Any:
    """A number, a list, true, false or none if the text spells one; otherwise the text."""
    try:
        return ast.literal_eval(text.capitalize())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text
