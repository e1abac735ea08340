"""With this folder on PYTHONPATH, every process that a test starts knows the toy stage kinds."""

from pathlib import Path

import pipeline.stages

pipeline.stages.__path__.append(str(Path(__file__).with_name("kinds")))
