import os
import re
import subprocess
import sys
from itertools import takewhile

import pytest

from leafscout.cli import DEVICE_COMMANDS, WORKSTATION_COMMANDS
from testkit.guides import blocks_in, commands_in, fault_in
from testkit.needs import ROOT, leafscout


def without(module, *words):
    script = f"import sys; sys.modules[{module!r}] = None; from leafscout.cli import main; sys.exit(main())"
    return subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=False)


def test_help_lists_every_command_without_loading_a_runtime():
    done = without("numpy", "--help")
    assert done.returncode == 0
    assert all(name in done.stdout.split() for name in DEVICE_COMMANDS | WORKSTATION_COMMANDS)


@pytest.mark.parametrize(
    ("module", "words", "extra"),
    [("torch", ["train", "photos", "-o", "a.leafscout"], "train"), ("amqtt", ["demo"], "demo")],
)
def test_a_missing_extra_is_named(module, words, extra):
    done = without(module, *words)
    assert done.returncode == 1
    assert re.fullmatch(rf"leafscout: .*pip install '\.\[{extra}\]'.*\n", done.stderr)


def test_a_damaged_model_is_one_line(tmp_path):
    (tmp_path / "bad.leafscout").write_bytes(b"PK\x03\x04 and no more")
    done = leafscout("detect", ROOT / "docs" / "images", "--model", tmp_path / "bad.leafscout")
    assert done.returncode == 1
    assert re.fullmatch(r"leafscout: .*bad\.leafscout is damaged.*copy or export it again\n", done.stderr)


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    (tmp_path / "blåttro.jpg").write_bytes((ROOT / "docs" / "images" / "page.jpg").read_bytes())
    done = leafscout("detect", tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert r"bl\xe5ttro.jpg" in done.stdout


def test_the_device_package_imports_nothing_from_the_workstation():
    banned = re.compile(r"^\s*(import|from) (torch|timm|leafscout_\w+)", re.MULTILINE)
    assert [path for path in (ROOT / "edge").rglob("*.py") if banned.search(path.read_text())] == []


PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"\]\(.*?\)", "", prose_of(page)))
    return {re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-") for heading in headings}


def test_every_page_is_linked_and_every_link_leads_somewhere():
    linked, broken = set(), []
    for page in PAGES:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", prose_of(page)):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            linked |= {target} - {page}
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []
    assert set(PAGES[1:]) <= linked


def test_every_documented_command_takes_its_arguments():
    scripts = [text for page in PAGES for language, text in blocks_in(page.read_text()) if language == "sh"]
    commands = [words[1:] for text in scripts for words in commands_in(text) if words[0] == "leafscout"]
    alone = [list(takewhile(lambda word: word not in ("|", ">", "&&"), words)) for words in commands]
    assert len(alone) > 40
    assert [(words, fault) for words in alone if (fault := fault_in(words))] == []
