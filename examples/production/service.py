"""A small HTTP service over a project's model. It has no login, so it listens on this machine only.

python service.py PROJECT [--port 8000] [--workers 2]
"""

import logging
import os
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import cyclopts
import uvicorn
from fastapi import FastAPI, Request
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

import pipeline
from pipeline.errors import DataWarning, UserError

Row = dict[str, str | int | float | bool | None]
Table = list[dict[str, Any]]


class Scoring(BaseModel):
    """Rows under the log's own column names. `history` has answers given since the last update."""

    rows: list[Row] = Field(min_length=1, max_length=1_000)
    history: list[Row] = Field([], max_length=10_000)


class Students(BaseModel):
    students: list[str | int] = Field(min_length=1, max_length=100)
    history: list[Row] = Field([], max_length=10_000)


class Practice(Students):
    n: int = Field(5, ge=1, le=50)
    chance: float = Field(0.7, gt=0, lt=1)


class Served:
    """This worker's model. An update or a rollback replaces the model's folder, and the next request loads it."""

    def __init__(self, project: Path) -> None:
        self.project, self.marker = project, project / "outputs" / "model" / "model.json"
        self.stamp, self.model = self._stamp(), pipeline.load(project, threads=1)

    def _stamp(self) -> tuple[int, int]:
        status = self.marker.stat()
        return status.st_ino, status.st_mtime_ns

    def current(self) -> pipeline.Model:
        try:
            if (stamp := self._stamp()) != self.stamp:
                self.stamp = stamp  # Set first, so that other threads go on with the old model during the load.
                self.model = pipeline.load(self.project, threads=1)
        except (OSError, UserError) as error:
            logging.getLogger("uvicorn.error").warning("Keeping the model that is loaded: %s", error)
        return self.model


@lru_cache
def served() -> Served:
    return Served(Path(os.environ["CHALKBOOST_PROJECT"]))


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    warnings.simplefilter("ignore", DataWarning)  # New students are everyday here.
    served()
    yield


# The interactive docs would load scripts from the internet.
app = FastAPI(title="chalkboost", lifespan=lifespan, docs_url=None, redoc_url=None)
# Otherwise a web page could reach the service through a name of its own that resolves to this machine.
app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])


@app.exception_handler(UserError)
def bad_input(request: Request, error: UserError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=422)


@app.get("/health")
def health() -> dict[str, int]:
    return {"worker": os.getpid(), "answers": served().current().answers}


@app.post("/predict")
def predict(asked: Scoring) -> Table:
    return served().current().predict(asked.rows, asked.history or None).to_dicts()


@app.post("/explain")
def explain(asked: Scoring) -> Table:
    return served().current().explain(asked.rows, asked.history or None).to_dicts()


@app.post("/mastery")
def mastery(asked: Students) -> Table:
    return served().current().mastery(asked.students, asked.history or None).to_dicts()


@app.post("/recommend")
def recommend(asked: Practice) -> Table:
    model = served().current()
    return model.recommend(asked.students, asked.n, asked.history or None, chance=asked.chance).to_dicts()


def main(project: Path, /, *, port: int = 8000, workers: int = 2) -> None:
    """Serve the model of the project in this folder."""
    os.environ["CHALKBOOST_PROJECT"] = str(project.resolve())
    uvicorn.run("service:app", app_dir=str(Path(__file__).parent), host="127.0.0.1", port=port, workers=workers)


if __name__ == "__main__":
    cyclopts.run(main)
