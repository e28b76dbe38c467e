"""Makes the library beside these scripts importable in any environment.

Only the package is loaded by its path. Its parent folder may be another environment's
site-packages, which must not shadow this one's.
"""

import importlib.util
import sys
from pathlib import Path

root = Path(__file__).resolve().parent.parent
package = root / "workflow/luciola" if (root / "workflow/luciola").exists() else root.parent
spec = importlib.util.spec_from_file_location("luciola", package / "__init__.py")
assert spec is not None and spec.loader is not None
sys.modules["luciola"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["luciola"])
