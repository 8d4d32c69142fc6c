"""Policies: which calls of which tools are allowed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .client import Client, ask

Fallback = Literal["terminate", "notify", "error"]
Decision = Literal["allow", "forbid"] | Fallback


@dataclass(frozen=True, kw_only=True)
class PolicyRule:
    """`arguments` maps an argument's name to a JSON Schema."""

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    effect: Literal["allow", "forbid"]
    fallback_action: Fallback = "error"


Policy = Sequence[PolicyRule | Mapping[str, Any]]


@dataclass(frozen=True)
class Comparison:
    """How a new policy stands to an old one, and a call that shows it where there is one."""

    relation: Literal["equal", "narrower", "wider", "incomparable", "unknown"]
    witness: Mapping[str, Any] | None


def check(
    policy: Policy, tool: str, arguments: Mapping[str, Any], *, client: Client | None = None
) -> Decision:
    reply = ask(client, "policy_check", policy=policy, tool=tool, arguments=arguments)
    decision: Decision = reply["decision"]
    return decision


def compare(old: Policy, new: Policy, *, client: Client | None = None) -> Comparison:
    reply = ask(client, "policy_compare", old=old, new=new)
    return Comparison(reply["relation"], reply["witness"])
