"""Follows a page of the manual as a reader would, in a folder that stands for the reader's computer.

`python -m testkit.guides COMMAND ...` is the real command, with the painted model as the shipped one.
"""

import getpass
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, redirect_stderr
from io import StringIO
from pathlib import Path

from leafscout.core.settings_file import read_toml
from testkit.broker import wait_for
from testkit.needs import ROOT, need_program

PAINTED = [sys.executable, "-m", "testkit.guides"]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_SYSTEM_PATH = re.compile(r"(?<![\w/])/(?=etc/|var/)")


def blocks_in(markdown):
    """Return the language and the text of each fenced block."""
    return _BLOCK.findall(markdown)


def commands_in(script):
    """Return each command's words, without `sudo`."""
    lines = (re.sub(r"^sudo (-u leafscout )?", "", line) for line in script.replace("\\\n", " ").splitlines())
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def fault_in(words):
    """Return what the command's own parser says against these arguments, if anything. Nothing is run."""
    from leafscout import cli

    parser = cli._Parser(prog=f"leafscout {words[0]}")
    cli._import_command(words[0]).configure(parser)
    with redirect_stderr(StringIO()) as said:
        try:
            parser.parse_args(words[1:])
        except SystemExit:
            return said.getvalue()
    return None


class Reader(ExitStack):
    """`instead` replaces addresses and names in the guide. `/etc` and `/var` lie in `folder`.

    Commands that would change the system are checked and not run. `systemctl` runs a unit's own command.
    """

    def __init__(self, guide, folder, instead=(), only_parsed=(), command=PAINTED):
        super().__init__()
        self.folder, self.instead, self._only_parsed = Path(folder), dict(instead), only_parsed
        self.passwords, self._running, self._command = {}, {}, command
        parts = re.split(r"^## (.*)\n", (ROOT / "docs" / "guides" / guide).read_text(), flags=re.MULTILINE)
        self.sections = dict(zip(parts[1::2], parts[2::2], strict=True))
        self._left = [title for title, text in self.sections.items() if "```sh" in text]
        paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
        self._env = os.environ | {"PYTHONPATH": paths, "HOME": str(folder), "no_proxy": "*"}

    def __exit__(self, *error):
        super().__exit__(*error)
        assert error[0] or not self._left, f"no test follows {self._left}"

    def follow(self, title):
        """Write a section's files and run its commands. Return what each printed."""
        assert title == self._left.pop(0), "a reader follows the sections in order"
        printed = []
        for language, text in blocks_in(self._here(self.sections[title])):
            if language == "sh":
                printed += [self.run(*words) for words in commands_in(text)]
            elif named := re.match(r"# (Add to )?(\S+\.\w+)\n", text):
                self.write(named[2], text, "a" if named[1] else "w")
        return printed

    def write(self, name, text, mode="w"):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(text)

    def log(self, name):
        """Return what a program that keeps running has printed."""
        return (self.folder / f"{name}.log").read_text()

    def says(self, name, words):
        wait_for(lambda: words in self.log(name) or self._running[name].poll() is not None, words)
        assert words in self.log(name), self.log(name)

    def run(self, *words):
        match words:
            case ["apt", "install", *packages]:
                assert set(packages) <= set(re.findall(r"[\w-]+", (ROOT / ".ci" / "run").read_text()))
            case ["pip", "install", target]:
                extras = read_toml(ROOT / "pyproject.toml")["project"]["optional-dependencies"]
                assert target in (".", *(f".[{extra}]" for extra in extras))
            case ["python3", "-m", "venv", ".venv"] | [".", ".venv/bin/activate"] | ["chown", _, _]:
                pass
            case ["systemd/install.sh"]:  # tests/systemd runs it.
                assert os.access(ROOT / words[0], os.X_OK)
                self.write("etc/leafscout/token", "0123456789abcdef")
            case ["systemctl", "enable", "--now", name]:
                unit = self._here((ROOT / "systemd" / f"{name}.service").read_text())
                self._start(name, [*self._command, *re.search(r"ExecStart=\S+ (.*)", unit)[1].split()])
                self.says(name, "page is at")
            case ["systemctl", "reload", name]:
                self._running[name].send_signal(signal.SIGHUP)
            case ["systemctl", "restart", "mosquitto"]:
                main = f"user {getpass.getuser()}\ninclude_dir {self.folder}/etc/mosquitto/conf.d\n"
                self.write("mosquitto.conf", main)
                self._start("mosquitto", [need_program("mosquitto"), "-c", "mosquitto.conf"])
                self.says("mosquitto", "running")
            case [variable, "python3", script] if "=" in variable:
                self._start(script, ["env", variable, sys.executable, script])
            case ["mosquitto_passwd", *options, file, user]:
                Path(file).parent.mkdir(parents=True, exist_ok=True)
                return self._finish(
                    [need_program(words[0]), "-b", *options, file, user, self.passwords[user]]
                )
            case ["cat" | "install" | "mosquitto_pub", *arguments]:
                return self._finish([need_program(words[0]), *arguments])
            case ["leafscout", *arguments]:
                if " ".join(arguments) not in self._only_parsed:
                    return self._finish([*self._command, *arguments])
                assert fault_in(arguments) is None
            case _:
                raise AssertionError(f"teach the reader how to run {words}")
        return ""

    def _here(self, text):
        for theirs, ours in self.instead.items():
            text = text.replace(theirs, ours)
        return _SYSTEM_PATH.sub(f"{self.folder}/", text)

    def _finish(self, command):
        options = {"capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run(command, cwd=self.folder, env=self._env, check=False, **options)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def _start(self, name, command):
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(command, cwd=self.folder, env=self._env, stdout=log, stderr=log)
        self._running[name] = process
        self.callback(process.wait)
        self.callback(process.kill)


if __name__ == "__main__":
    from leafscout.cli import main
    from leafscout.inference import detector, model
    from testkit.painted import PaintedEngine, painted_model

    model.SHIPPED_MODEL = Path("shipped.leafscout").absolute()
    if not model.SHIPPED_MODEL.exists():
        painted_model(("late_blight", "healthy"), range_px=32).save(model.SHIPPED_MODEL)
    detector.open_engine = lambda opened, *_: PaintedEngine(opened)
    sys.exit(main())
