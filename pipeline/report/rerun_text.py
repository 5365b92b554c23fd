"""What `pictier rerun` says."""

from pictier.pipeline.experiment.rerun import Rerun
from pictier.pipeline.runtime.console import counted, printable, terminal_table


def rerun_text(rerun: Rerun) -> str:
    name, scores, differing = printable(rerun.name), counted(len(rerun.scores), "score"), rerun.disagreeing
    if differing:
        cells = [[score, *(f"{value:.6g}" for value in rerun.scores[score])] for score in differing]
        table = terminal_table([["score", "logged", "now"], *cells], (1, 2))
        lines = [f"{name} differs in {len(differing)} of {scores}:", table]
    else:
        lines = [f"{name} agrees in all {scores}."]
    for subject, differences in rerun.differences.items():
        lines += [f"{subject.capitalize()}: {printable(text)}." for text in differences or ["the same"]]
    return "\n".join([*lines, ""])
