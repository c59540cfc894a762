"""Looks at every pod, in the plainest way."""

from wit_world import exports
from wit_world.imports.answers import Ruling
from wit_world.imports.cluster import Evaluation, Node, PodQuery
from wit_world.imports.setup import Description, Registration


class Plugin(exports.Plugin):
    def describe(self, description: Description) -> None:
        description.identify("scan", "0.1.0")

    def configure(self, settings: str, registration: Registration) -> None:
        registration.veto("Drifted")


class Veto(exports.Veto):
    def veto(self, evaluation: Evaluation, node: Node, reason: str, ruling: Ruling) -> None:
        for pod in node.pods(PodQuery()):
            if pod.namespace() == "default" and pod.label("app") == "db":
                ruling.deny("it runs a database", None)
