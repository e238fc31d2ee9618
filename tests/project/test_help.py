from typing import get_args

import click
import pytest

from cel_edge.cli import cli
from cel_edge.inference.prediction import Status

CONTEXT = click.Context(cli)
COMMANDS = {name: cli.get_command(CONTEXT, name) for name in cli.list_commands(CONTEXT)}


def test_the_first_help_gives_whole_summaries_and_explains_the_statuses(run):
    shown = run("--help", terminal_width=60).stdout
    for name, command in COMMANDS.items():
        assert f"{name} {command.get_short_help_str(1000)}" in " ".join(shown.split())
    for term in (*get_args(Status), "MODEL", "DATA", "alpha"):
        assert f"\n    {term} " in shown


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_an_example_and_explains_every_option(run, name):
    assert run(name, "--help").stdout.count(f"cel-edge {name} ") >= 1
    options = [each for each in COMMANDS[name].params if isinstance(each, click.Option)]
    assert [option.name for option in options if not option.help and not option.hidden] == []
