"""The installer, in a folder that stands for /. Programs that would change a system only note each call."""

import os
import subprocess

import pytest

from leafscout.farm.settings import load_farm_config
from testkit.gpu.boards import ORIN, PI, write_files
from testkit.needs import ROOT, need_program

INSTALLER = ROOT / "systemd" / "install.sh"
NOTE = '#!/bin/sh\necho "$(basename "$0") $*" >> "$DESTDIR/calls"\n'
PYTHON = (
    NOTE
    + """case "$*" in
*numpy.__version__*) echo "$NUMPY" ;;
*"import $ABSENT") exit 1 ;;
*"-m venv"*) for venv; do :; done; mkdir -p "$venv/bin" && cp "$0" "$venv/bin/python" ;;
*pycuda*) command -v nvcc >> "$DESTDIR/calls" ;;
esac
"""
)
SYSTEM = {
    **{f"bin/{name}": NOTE for name in ("apt-get", "chown", "systemctl", "usermod")},
    "bin/useradd": NOTE + 'touch "$DESTDIR/user"',
    "bin/userdel": NOTE + 'rm "$DESTDIR/user"',
    "bin/getent": '#!/bin/sh\nif [ "$1" = passwd ]; then [ -e "$DESTDIR/user" ]; else [ "$2" != render ]; fi',
    "bin/dpkg-query": '#!/bin/sh\n[ "$3" != python3-venv ] && printf installed',
    "bin/id": '#!/bin/sh\necho "${USER_ID:-0}"',
    "bin/uname": '#!/bin/sh\necho "${MACHINE:-aarch64}"',
    "run/systemd/system/booted": "",
    "usr/bin/python3": PYTHON,
    "usr/local/cuda/bin/nvcc": NOTE,
}


@pytest.fixture
def root(tmp_path):
    write_files(tmp_path / "the root", SYSTEM)
    return tmp_path / "the root"


def install(root, *words, **variables):
    (root / "calls").write_text("")
    path = f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}"
    variables = {"DESTDIR": str(root), "PATH": path, "NUMPY": "1.21.5", "ABSENT": "nothing"} | variables
    done = subprocess.run([INSTALLER, *words], env=variables, capture_output=True, text=True, check=False)
    return done, (root / "calls").read_text()


@pytest.mark.parametrize(
    ("board", "numpy", "wanted"),
    [
        (ORIN, "1.21.5", "numpy>=1.24,<2"),
        (ORIN, "1.26.4", "numpy==1.26.4"),
        (PI, "1.24.2", "numpy==1.24.2"),
        (PI, "2.2.4", "numpy==2.2.4"),
    ],
)
def test_it_keeps_the_systems_libraries(root, board, numpy, wanted):
    write_files(root, board)
    done, calls = install(root, NUMPY=numpy)
    assert done.returncode == 0, done.stderr
    assert "venv --system-site-packages" in calls and f"pip install {wanted} {ROOT}[" in calls
    assert "apt-get install --yes --no-install-recommends python3-venv\n" in calls
    assert (str(root / "usr/local/cuda/bin/nvcc") in calls) == (board is ORIN)
    assert "--groups video" in calls and "--groups render" not in calls
    for name in ("leafscout", "leafscout-farm"):
        assert (root / f"etc/systemd/system/{name}.service").read_text().startswith("[Unit]")
    for name in ("leafscout.toml", "farm.toml", "token"):
        path = root / "etc/leafscout" / name
        assert path.stat().st_mode & 0o777 == 0o640 and f"chown root:leafscout {path}\n" in calls
    assert load_farm_config(root / "etc/leafscout/farm.toml", {"web": {"token_file": str(path)}}).web.secret()


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_an_ordinary_computer_gets_its_libraries_from_pip_and_a_state_directory(root, machine):
    done, calls = install(root, MACHINE=machine)
    assert done.returncode == 0, done.stderr
    assert "--system-site-packages" not in calls and f"pip install {ROOT}[farm,mavlink]\n" in calls
    state = root / "var/lib/leafscout"
    assert state.stat().st_mode & 0o777 == 0o750 and f"chown leafscout:leafscout {state} " in calls


def test_it_can_be_run_twice_and_undone(root):
    write_files(root, ORIN)
    install(root)
    kept = {"etc/leafscout/leafscout.toml": "mine", "var/lib/leafscout/outbox": "findings"}
    kept |= {"etc/leafscout/farm.toml": "ours", "var/lib/leafscout-farm/farm.sqlite3": "records"}
    write_files(root, kept)
    kept["etc/leafscout/token"] = (root / "etc/leafscout/token").read_text()
    done, calls = install(root)
    assert done.returncode == 0 and "useradd" not in calls and "try-restart" in calls
    for _ in range(2):
        assert install(root, "--uninstall")[0].returncode == 0
    assert {name: (root / name).read_text() for name in kept} == kept
    assert {str(path.relative_to(root)) for path in root.rglob("leafscout*") if not path.is_dir()} == {
        "etc/leafscout/leafscout.toml"
    }
    assert install(root, "--purge")[0].returncode == 0
    assert not [*root.rglob("leafscout*"), *root.glob("user")]


@pytest.mark.parametrize(
    ("board", "variables", "said"),
    [
        (ORIN, {"USER_ID": "1000"}, "sudo"),
        (ORIN, {"ABSENT": "tensorrt"}, "apt install nvidia-jetpack"),
        ({"etc/nv_tegra_release": "# R35 (release), REVISION: 4.1"}, {}, "JetPack 6 or 7"),
        (PI, {"MACHINE": "armv7l"}, "64-bit"),
    ],
)
def test_an_unfit_system_is_refused_before_anything_changes(root, board, variables, said):
    write_files(root, board)
    done, calls = install(root, **variables)
    assert done.returncode == 1 and said in done.stderr
    assert "apt-get" not in calls and not list(root.rglob("leafscout*"))


def test_shellcheck():
    subprocess.run([need_program("shellcheck"), INSTALLER], check=True)
