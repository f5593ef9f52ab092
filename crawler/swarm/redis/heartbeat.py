"""A member's heartbeat: what it asks of the swarm several times a second, and the answer."""

import json
from dataclasses import dataclass, field
from typing import Any

from crawler.frontier.steering import Steering
from crawler.swarm.redis.client import GENERATION, SwarmClient
from crawler.swarm.redis.connection import script
from crawler.swarm.redis.questions import Question


@dataclass
class Beat:
    name: str
    process: str  # new at each start
    run: int
    lease: float  # seconds
    max_pages: int | None
    slots: list[int] = field(default_factory=list)  # that it wants to have; it gives up any other
    takes_from_absent: bool = True  # also the slots whose last owner is not running
    tokens: int = 0  # the page requests that it wants to be allowed in this process, in all
    addresses: list[tuple[str, float]] = field(default_factory=list)  # that it wants a turn at, with delays
    best: int | None = None  # the rank of its best page that could be requested now
    idle: int | None = None  # the `activity` up to which it has read everything, if it has nothing to do
    has_news: bool = False  # it has added to other members' logs
    is_first: bool = False
    is_leaving: bool = False
    was_cut_off: bool = False


@dataclass
class Answer:
    activity: int  # grows whenever a member may have got something to do
    has_ended: bool
    others: dict[str, int | None]  # the other members that hold a lease, each with its `best`
    owned: set[int]
    gained: set[int]  # just now
    abandoned: set[int]  # those of them that their last owner did not give up
    tokens: int
    left: int | None  # of `max_pages`, which no member holds
    turns: list[tuple[float, float]]  # for each address: from and until how many seconds from now
    added: list[str]  # the batches of `opic add`
    steering: Steering
    forgotten: dict[str, float]
    questions: list[Question]


def send(client: SwarmClient, beat: Beat) -> Answer:
    values = {name: False if value is None else value for name, value in vars(beat).items()}
    values |= {"generation": client.generation, "partitions": client.partitions}
    [text] = client.redis.evaluate(script("beat"), [(client.key(GENERATION), json.dumps(values))])
    found: dict[str, Any] = json.loads(text)
    # Lua has one kind of empty table, and false for nothing.
    return Answer(
        found["activity"],
        found["has_ended"],
        {name: None if best is False else best for name, best in (found["others"] or {}).items()},
        owned=set(found["owned"]),
        gained=set(found["gained"]),
        abandoned=set(found["abandoned"]),
        tokens=found["tokens"],
        left=None if found["left"] is False else found["left"],
        turns=list(found["turns"]),
        added=sorted(found["added"]),
        steering=Steering.of(json.loads(found["steering"] or "{}")),
        forgotten=json.loads(found["forgotten"] or "{}"),
        questions=[Question(*json.loads(one)) for one in found["questions"]],
    )
