"""Retires, keeps or hurries a node by its label."""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import log
from wit_world.imports.answers import Proposals, Rating, Ruling
from wit_world.imports.cluster import Evaluation, Node
from wit_world.imports.setup import Description, Registration

SCHEMA = {
    "type": "object",
    "properties": {"label": {"type": "string", "description": "The node label to read."}},
    "required": ["label"],
    "additionalProperties": False,
    "examples": [{"label": "lifecycle"}],
}

configured: dict[str, str] = {}


def says(node: Node, value: str) -> bool:
    return node.label(configured["label"]) == value


class Plugin(exports.Plugin):
    def describe(self, description: Description) -> None:
        description.identify("lifecycle", "0.1.0")
        description.summary("Retires, keeps or hurries a node by its label")
        description.settings_schema(json.dumps(SCHEMA))

    def configure(self, settings: str, registration: Registration) -> None:
        configured.update(json.loads(settings))
        if not configured["label"]:
            registration.blame("/label")
            raise Err("the label cannot be empty")
        registration.propose("Retired")
        registration.veto("Drifted")
        registration.veto("Underutilized")
        registration.score()


class Reasons(exports.Reasons):
    def reasons(self, evaluation: Evaluation, node: Node, proposals: Proposals) -> None:
        if says(node, "retire"):
            proposals.propose("Retired", "its label says retire")


class Veto(exports.Veto):
    def veto(self, evaluation: Evaluation, node: Node, reason: str, ruling: Ruling) -> None:
        if says(node, "keep"):
            log.debug(f"holding {node.name()} for {reason}")
            ruling.deny("its label says keep", None)


class Score(exports.Score):
    def score(self, evaluation: Evaluation, node: Node, reason: str, rating: Rating) -> None:
        if says(node, "first"):
            rating.set(50)
