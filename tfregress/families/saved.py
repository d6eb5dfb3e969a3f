"""A family of the user's own, as a run folder keeps it."""

from typing import Any

from tfregress.errors import SettingError
from tfregress.families.arrays import Array
from tfregress.families.family import Family


class Saved(Family):
    """A name and a link, which are enough to predict. A run folder holds no code, so no loss."""

    score = None

    def __init__(self, saved: dict[str, Any]) -> None:
        self._saved = saved
        vars(self)["link"] = saved["link"]

    @property
    def name(self) -> str:
        return str(self._saved["name"])

    @property
    def parameters(self) -> dict[str, float]:
        return dict(self._saved["parameters"])

    def loss(self, target: Array, eta: Array) -> Array:
        raise SettingError(
            f"A run folder does not keep the loss of {self.name}. To fit again, pass that family."
        )

    def mean(self, eta: Array) -> Array:
        if self._saved.get("own_mean"):
            raise SettingError(
                f"{self.name} defines its own mean, and only the SavedModel holds that. "
                "Predict with tfregress serve or tf.saved_model.load."
            )
        return super().mean(eta)

    def to_json(self) -> dict[str, Any]:
        return self._saved

    def __repr__(self) -> str:
        return f"{self.name}()"
