"""The entry of every rule: `step.py NAME [WILDCARD ...]`, in the campaign's folder."""

import gc
import importlib.util
import sys
from pathlib import Path

# Only the package is loaded by its path. Its parent folder may be another environment's
# site-packages, which must not shadow this one's.
root = Path(__file__).resolve().parent.parent
package = root / "workflow/luciola" if (root / "workflow/luciola").exists() else root.parent
spec = importlib.util.spec_from_file_location("luciola", package / "__init__.py")
assert spec is not None and spec.loader is not None
sys.modules["luciola"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["luciola"])

from luciola.launcher import entry, warm  # noqa: E402

gc.set_threshold(100_000)  # imports make many objects, and no garbage
words = sys.argv[1:]
status = warm.serve(int(words[1])) if words[0] == "--serve" else warm.ask(words)
status = entry.run_step(words) if status is None else status
gc.freeze()  # tearing torch down takes longer than a small step's work
sys.exit(status)
