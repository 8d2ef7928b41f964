import os
import pty
import subprocess
import sys

import pytest

from leafscout.service.web import staying
from leafscout.service.web.staying import Stay


@pytest.mark.parametrize(
    ("at_a_prompt", "stay_s", "used", "gone_after_s"),
    [
        (False, None, False, 60),
        (False, None, True, 600),
        (False, 5000, True, 5000),
        (True, 0, True, 0),
        (True, None, False, None),
    ],
)
def test_how_long_the_page_stays(monkeypatch, at_a_prompt, stay_s, used, gone_after_s):
    monkeypatch.setattr(staying, "typed_at_a_prompt", lambda: at_a_prompt)
    now_s = -1000
    stay = Stay(stay_s, lambda: now_s)
    stay.note_use()
    assert stay.goes_on(ended=False) == (stay_s != 0)
    gone = None
    for now_s in range(0, 10_000, 20):
        if not stay.goes_on(ended=True):
            gone = now_s
            break
        if used and now_s == 0:
            stay.note_use()
    assert gone == gone_after_s


@pytest.mark.parametrize(("shell", "typed"), [("-mc", True), ("-c", False)])
def test_a_script_in_a_terminal_is_not_a_prompt(shell, typed):
    """A shell at a prompt has job control, which `-m` turns on."""
    ask = f"import runpy; print(runpy.run_path('{staying.__file__}')['typed_at_a_prompt']())"
    terminal, its_end = pty.openpty()
    command = ["setsid", "-wc", "bash", shell, '"$0" -c "$1"; true', sys.executable, ask]
    told = subprocess.run(command, stdin=its_end, stderr=its_end, stdout=subprocess.PIPE, text=True).stdout
    os.close(terminal)
    os.close(its_end)
    assert told.strip() == str(typed)
