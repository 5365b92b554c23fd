import subprocess
import sys
from pathlib import Path

import pytest
from running import PICTIER, QUICK


@pytest.mark.slow
def test_commands_that_break_off_lose_nothing():
    script = Path(__file__).parents[2] / "crashing.py"
    done = subprocess.run([sys.executable, script, "6"], capture_output=True, text=True)
    assert "Nothing was lost at 6 moments" in done.stdout, done.stderr
    assert "broke off" in done.stdout


@pytest.mark.slow
def test_two_sweeps_at_once_on_an_empty_folder_both_finish_and_log_once(photos):
    from pictier.pipeline.tracking.store import Store

    command = [PICTIER, "run", "-m", "--images", photos, *QUICK, "lsa.k=3,4"]
    sweeps = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for _ in "ab"
    ]
    printed = "".join(sweep.communicate()[0] for sweep in sweeps)
    assert [sweep.returncode for sweep in sweeps] == [0, 0], printed
    assert printed.count("Extracting gist") == 1
    assert sorted(run.info.run_name for run in Store("runs").runs_of_kind("result")) == [
        *(f"GG {k}-100 r=1.5" for k in (3, 4)),
        "flat gist",
        *(f"flat gist {k}-100" for k in (3, 4)),
    ]
