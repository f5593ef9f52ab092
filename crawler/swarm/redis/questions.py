"""Questions for running members, about what only their stores hold."""

import json
import secrets
import time
from collections.abc import Collection
from typing import Any, NamedTuple

from crawler.swarm.redis.client import SwarmClient

_QUESTIONS = "questions"
_WAIT_SECONDS = 10


class Question(NamedTuple):
    id: str
    members: list[str]  # who are to answer
    topic: str
    url: str


def ask(client: SwarmClient, members: Collection[str], topic: str, url: str) -> dict[str, Any]:
    """The answers of those members that answer in time. Each hears of the question with its heartbeat."""
    if not members:
        return {}
    question, deadline = (
        Question(secrets.token_hex(8), [*members], topic, url),
        time.monotonic() + _WAIT_SECONDS,
    )
    client.small("HSET", _QUESTIONS, question.id, json.dumps(question))
    client.small("EXPIRE", _QUESTIONS, _WAIT_SECONDS)
    answers = client.key(f"answers:{question.id}")
    while client.redis.ask("HLEN", answers) < len(members) and time.monotonic() < deadline:
        time.sleep(0.02)
    found = client.redis.ask("HGETALL", answers)
    client.small("HDEL", _QUESTIONS, question.id)
    client.redis.ask("DEL", answers)
    return {name.decode(): json.loads(answer) for name, answer in found.items()}


def reply(client: SwarmClient, question: Question, member: str, answer: object) -> None:
    client.small("HSET", f"answers:{question.id}", member, json.dumps(answer))
    client.small("EXPIRE", f"answers:{question.id}", _WAIT_SECONDS)
