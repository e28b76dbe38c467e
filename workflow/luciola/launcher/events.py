"""A logger plugin that writes what went wrong in a run as lines of JSON.

`python -m luciola.launcher.events FILE OPTIONS` is Snakemake with this plugin.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from snakemake import cli
from snakemake.logging import logger
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from luciola.parallel import spare_the_collector


def refuse(error: Exception) -> NoReturn:
    """End Snakemake with a message for the user, and no traceback."""
    logger.error(f"luciola: {error}", extra={"refusal": str(error)})
    sys.exit(1)


class LogHandler(LogHandlerBase):
    writes_to_stream = writes_to_file = has_formatter = needs_rulegraph = False
    has_filter = True  # so that --quiet hides nothing from it

    def __post_init__(self) -> None:
        self._wildcards: dict[int, dict[str, str]] = {}

    def emit(self, record: Any) -> None:
        fields = vars(record)
        if (event := fields.get("event")) == "job_info":
            self._wildcards[record.jobid] = record.wildcards
        elif event in ("job_error", "group_error"):
            for job in fields.get("job_error_info", [fields]):
                named = {"rule": job["rule_name"], "wildcards": self._wildcards.get(job["jobid"])}
                # The executor adds the job's final `state`, or the scheduler's `refusal`.
                self._write(named | {"outputs": job["output"], "logs": job["log"]} | job["aux"])
        elif "refusal" in fields:
            self._write({"refusal": record.refusal})

    def _write(self, event: dict[str, Any]) -> None:
        with suppress(OSError), Path(sys.argv[1]).open("a") as stream:  # the disk may be full
            stream.write(json.dumps(event, default=str) + "\n")


if __name__ == "__main__":
    spare_the_collector()
    LoggerPluginRegistry().register_plugin("luciola", sys.modules[__name__])
    parser, arguments = cli.parse_args(sys.argv[2:])
    arguments.logger = [*arguments.logger, "luciola"]
    sys.exit(not cli.args_to_api(arguments, parser))
