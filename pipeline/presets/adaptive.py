"""Calibrate a bank, compare question-choosing policies, and export the default one."""

from dataclasses import replace

from pipeline.presets._survey import InitRequest, path_from, quote, survey


def render(request: InitRequest) -> str:
    found = survey(replace(request, test=None), half="3_4", simulated=30_000)
    test = "# test: students.csv  # the default is the Eedi download's public students, or a fifth of the log's"
    if request.test:
        test = f"test: {quote(path_from(request.dir, request.test))}"
    return f"""\
{found.header}
stages:
{found.stages}  bank: {{kind: bank, topics: 64, few_answers: 30}}  # for a live test: chalkboost session
  adaptive:
    kind: adaptive
    needs: [bank]
    {test}
    questions: 10
    policies: [default, most_informative, nearest_half, random]  # `network`, the challenge's winner, needs PyTorch
    targets: [hidden, askable]  # whether a policy may ask the questions that it is scored on
    session: {{length: 10}}  # simulated live tests; also precision, cut, min_length, quotas and exposure
    export: default  # the policy in submission_model_task_4.py
"""
