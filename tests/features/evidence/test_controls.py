"""docs/reference/controls.md points an auditor only to what exists."""

import re

import pytest
from shared_data import ROOT

from kgguard.cli._app import build

PAGE = (ROOT / "docs" / "reference" / "controls.md").read_text()
NAMED = sorted(set(re.findall(r"`kg\s+([^`]+)`", PAGE)))


def test_the_page_names_commands_for_each_of_the_six_frameworks():
    frameworks = [each for each in PAGE.split("\n## ") if "| evidence | your job |" in each]
    assert ["`kg " in each for each in frameworks] == [True] * 6


@pytest.mark.parametrize("line", NAMED)
def test_each_command_and_flag_that_the_page_names_exists(line):
    command, words = build(), line.split()
    while hasattr(command, "commands"):
        assert words[0] in command.commands
        command = command.commands[words.pop(0)]
    flags = {flag for param in command.params for flag in param.opts}
    assert {word for word in words if word.startswith("-")} <= flags
    assert not words or words[0].startswith("-")
