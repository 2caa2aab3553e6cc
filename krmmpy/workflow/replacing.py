"""Keeping a fit from deleting what it would not replace: other traits' models, a user's file."""

from collections.abc import Collection
from pathlib import Path

from krmmpy.runtime.errors import InputError, some
from krmmpy.runtime.files import matching
from krmmpy.storage.archive import saved_trait
from krmmpy.workflow.layout import MARKERS, MODEL, each_trait


def protect_models(folder: Path, traits: Collection[str]) -> None:
    """Refuse if `folder` holds the model of a trait that is not among these."""
    held = map(_trait, matching(folder, each_trait(MODEL)))
    fitted = {*traits, ", ".join(traits)}  # a joint model names all of its traits
    if others := [name for name in held if name not in fitted and set(name.split(", ")) - fitted]:
        raise InputError(
            f"{folder} holds the models of {some(others)}, which this fit would delete. Choose "
            "another --out, fit those traits too, or give --replace."
        )


def protect_markers(folder: Path) -> None:
    """Users call their own files markers.csv too."""
    for path in matching(folder, each_trait(MARKERS)):
        with path.open("rb") as file:
            if b"marker,chrom,pos,cM,counted,other,frequency,effect" not in file.readline(200):
                raise InputError(
                    f"{path} is no result of krmmpy, and this fit would replace it. Rename it, or "
                    "choose another --out."
                )


def _trait(model: Path) -> str:
    """A model that is damaged, or does not name its trait, goes by its path."""
    try:
        return saved_trait(model) or str(model)
    except InputError:
        return str(model)
