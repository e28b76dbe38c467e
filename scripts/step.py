"""The entry of every rule: `step.py NAME [WILDCARD ...]`, in the campaign's folder."""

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
from luciola.parallel import spare_the_collector  # noqa: E402

if __name__ == "__main__":  # a calculator's worker processes import this file too
    spare_the_collector()
    words = sys.argv[1:]
    status = warm.serve(int(words[1])) if words[0] == "--serve" else warm.ask(words)
    sys.exit(entry.run_step(words) if status is None else status)
