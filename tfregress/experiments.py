"""The lessons, in a clone. There they lie beside this package, in `experiments/`.

An installed copy has them in a folder of this name, which Python prefers to this file.
"""

import importlib.util
import sys
from pathlib import Path

_FIRST = Path(__file__).parent.parent / "experiments" / "__init__.py"
_spec = importlib.util.spec_from_file_location(__name__, _FIRST)
assert _spec is not None and _spec.loader is not None
sys.modules[__name__] = _package = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_package)
