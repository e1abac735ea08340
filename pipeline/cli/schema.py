"""`chalkboost schema`."""

import json
from pathlib import Path

from pipeline.cli._options import Flag
from pipeline.planning.plan import Workspace
from pipeline.planning.schema import json_schema, reference_tables


def main(config: Path = Path("stages.yaml"), /, *, markdown: Flag = False) -> None:
    """Print a JSON Schema with which editors complete and check stages.yaml.

    Args:
        config: The feature files beside this YAML file are described too. The file itself need not exist.
        markdown: Print a table of each kind's settings instead.
    """
    schema = json_schema(Workspace(config).root)
    print(reference_tables(schema) if markdown else json.dumps(schema, indent=1))
