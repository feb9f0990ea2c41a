"""What the commands share that may send requests to an endpoint."""

from collections.abc import Mapping
from typing import Any

from absl import flags

from arith_jax.cli.command import Report


def define_dry_run(values: flags.FlagValues) -> None:
    flags.DEFINE_bool(
        "dry_run",
        False,
        "For a model on a server: counts the requests, and sends none.",
        flag_values=values,
    )


def counted(count: dict[str, Any]) -> Report:
    text = (
        "{problems:,} different problems need {requests:,} more requests, if the model takes the "
        "reference's turns. {stored:,} replies are stored. Nothing was sent."
    )
    return Report(count, text.format(**count))


def left_out(result: Mapping[str, Any]) -> list[str]:
    """Returns a line for each kind of problem with no whole reply, and for each confound."""
    causes = {
        "request_failed": "their requests failed. The same command asks for them again",
        "reply_cut_off": "the server cut their replies off. endpoint.spare_tokens may help",
        "no_answer": "the model refused, or its reply had no content. If it reasons first, "
        "endpoint.spare_tokens may help",
        "prompt_cut_off": "the server read only a part of their prompts. Raise its context",
    }
    counts = result.get("unanswered", {})
    lines = [f"{n:,} problems are not scored: {causes[kind]}." for kind, n in counts.items()]
    return lines + [f"This is not the plain experiment. {x}" for x in result.get("confounds", [])]


def any_failed(result: Mapping[str, Any]) -> bool:
    return "request_failed" in result.get("unanswered", {})
