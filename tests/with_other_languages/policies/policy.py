"""Logs what each function of the interface returns. The test writes calls.py from wit/."""

import dataclasses
import json
from collections.abc import Callable
from datetime import datetime
from types import SimpleNamespace

import calls
from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import log
from wit_world.imports.answers import Checklist, Proposals, Rating, Ruling
from wit_world.imports.cluster import Evaluation, Node, PodQuery, Selector
from wit_world.imports.facts import Value_Items, Value_Members, Value_Number
from wit_world.imports.setup import Description, Registration
from wit_world.imports.time import Window, format_time

configured: dict[str, str] = {}


def flat(value: object) -> list[str]:
    """The scalars in a value, which look alike in every language."""
    match value:
        case None:
            return []
        case bool():
            return [str(value).lower()]
        case str() | int() | float():
            return [str(value)]
        case list() | tuple():
            return [scalar for item in value for scalar in flat(item)]
        case Value_Items():
            return flat(["items", value.value])
        case Value_Members():
            return flat(["members", value.value])
    if dataclasses.is_dataclass(value):
        return flat(list(vars(value).values()))
    return [value.name() if hasattr(value, "name") else "handle"]


def say(call: str, result: Callable[[], object]) -> None:
    try:
        scalars = flat(result())
    except Err as error:
        scalars = ["error", error.value]
    log.debug(f"{call} = {'|'.join(scalars)}")


class Plugin(exports.Plugin):
    def describe(self, description: Description) -> None:
        description.identify("policy", "0.1.0")
        description.settings_schema(json.dumps({"required": ["node"]}))

    def configure(self, settings: str, registration: Registration) -> None:
        configured.update(json.loads(settings))
        if not configured["node"]:
            registration.blame("/node")
            raise Err("name a node")
        registration.propose("Conformed")
        registration.veto("Drifted")
        registration.score()
        registration.prepare("Drifted")
        registration.start_successors()
        registration.ask_owners()
        for field in ["pod:/spec/priority", "node:/spec/providerID", "nodepool:/metadata/name"]:
            registration.read_field(field)
        say("read-fact", lambda: registration.read_fact("prices"))
        registration.read_fact("broken")
        registration.remember_troubles(300)


class Reasons(exports.Reasons):
    def reasons(self, evaluation: Evaluation, node: Node, proposals: Proposals) -> None:
        match node.name():
            case "proposed":
                proposals.propose("Conformed", "déjà vu")
            case "failing":
                raise Err("it fails here")
            case "crashing":
                raise ValueError("it crashes here")
            case "uninformed":
                evaluation.fact("broken")
            case _:
                proposals.ask_again_at(evaluation.now() + 600)


class Score(exports.Score):
    def score(self, evaluation: Evaluation, node: Node, reason: str, rating: Rating) -> None:
        rating.set(-7 if node.name() == configured["node"] else 0)
        rating.ask_again_at(evaluation.now() + 600)


class Prepare(exports.Prepare):
    def prepare(
        self, evaluation: Evaluation, node: Node, reason: str, checklist: Checklist
    ) -> None:
        if node.name() == "prepared":
            pod = node.pods(PodQuery())[0]
            checklist.cordon()
            checklist.wait(f"it goes for {reason}", 60)
            checklist.wait_for(pod, 60)
            checklist.ask(pod, 60)
            checklist.start_successor(pod, 1, 60)
            checklist.ask_again_at(evaluation.now() + 600)


class Veto(exports.Veto):
    def veto(self, evaluation: Evaluation, node: Node, reason: str, ruling: Ruling) -> None:
        # The standard library imports its parser only now.
        now = datetime.strptime(format_time(evaluation.now()), "%Y-%m-%dT%H:%M:%S%z")
        time = int(now.timestamp())
        if node.name() == "stopped":
            ruling.stop("it is stopped")
            ruling.ask_again_at(time + 600)
            log.warn("it warns")
        if node.name() != configured["node"]:
            return
        pool, query, fact = node.pool(), PodQuery(), evaluation.fact("prices")
        assert pool
        rollout, price = pool.rollout(), fact.get("/price")
        assert rollout and isinstance(price, Value_Number)
        command = evaluation.command(node, "Drifted")
        assert command
        given = SimpleNamespace(
            command=command,
            launch=command.launches()[0],
            evaluation=evaluation,
            node=node,
            pool=pool,
            rollout=rollout,
            trouble=rollout.troubles()[0],
            pod=node.pods(query)[0],
            disruption=evaluation.history()[0],
            fact=fact,
            window=Window.parse("0 1 * * *", 3600, "Europe/Berlin"),
            selector=Selector(),
            query=query,
            time=time,
            horizon=time + 86400,
            duration=5400,
        )
        calls.call_all(say, given)
        import own

        ruling.deny(f"{own.price.WORDS} {price.value}", time + 60)
