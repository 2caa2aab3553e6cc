"""Results that read like R's lists."""

from typing import Any

import numpy as np


class RList(dict[str, Any]):
    """A dict whose fields also read as attributes, with `_` for a dot in the name.

    >>> fit = RList({"yHat": np.zeros(3), "SD.yHat": np.ones(3), "lambda": 2.0})
    >>> fit.SD_yHat is fit["SD.yHat"], fit.lambda_
    (True, 2.0)
    >>> fit
    $ yHat   : array of 3
    $ SD.yHat: array of 3
    $ lambda : 2
    """

    def _field(self, name: str) -> str:
        """A trailing underscore spells a name that Python reserves."""
        bare = name.removesuffix("_")
        return next((field for field in self if field.replace(".", "_") == bare), name)

    def __getattr__(self, name: str) -> Any:
        try:
            return self[self._field(name)]
        except KeyError:
            raise AttributeError(f"No field {name!r}. The fields are: {', '.join(self)}.") from None

    def __setattr__(self, name: str, value: Any) -> None:
        self[self._field(name)] = value

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(field.replace(".", "_") for field in self)]

    def __repr__(self) -> str:
        width = max(map(len, self), default=0)
        return "\n".join(f"$ {field:<{width}}: {_brief(value)}" for field, value in self.items())


def _brief(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return f"list of {len(value)}"
    if getattr(value, "shape", ()):
        return "array of " + " × ".join(map(str, value.shape))
    text = (
        f"{value:.6g}" if isinstance(value, float | np.floating) else " ".join(str(value).split())
    )
    return text if len(text) <= 80 else text[:79] + "…"
