"""Letting Keras load our classes after a plain `import tfregress`, which does not import Keras."""

import importlib
from dataclasses import dataclass
from typing import Any

import wrapt

_HOMES = {
    "tfregress.layers": ("Affine", "Categorical", "ElasticNet", "Polynomial", "Standardize"),
    "tfregress.layers.encoder": ("Encoder",),
    "tfregress.layers.family_loss": ("FamilyLoss",),
    "tfregress.layers.features": ("Features",),
    "tfregress.export.raw_model": ("ColumnInput", "LinearPredictor", "RawModel"),
    "tfregress.model": ("LinearModel",),
    "tfregress.training.optimizers": ("InverseScaling",),
}


@dataclass(frozen=True)
class _StandIn:
    """Holds a class's place in Keras's registry until the class is imported and takes it."""

    module: str
    name: str

    def from_config(self, config: dict[str, Any]) -> Any:
        return getattr(importlib.import_module(self.module), self.name).from_config(config)


def register_with_keras() -> None:
    """Register as soon as Keras is imported, or now if it has been."""

    def register(keras: Any) -> None:
        registry = keras.saving.get_custom_objects()
        for module, names in _HOMES.items():
            for name in names:
                registry.setdefault(f"tfregress>{name}", _StandIn(module, name))

    wrapt.register_post_import_hook(register, "keras")
