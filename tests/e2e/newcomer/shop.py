"""The repository that the README and the tutorial use as their example."""

from gateway.model.forge import ForgeKind, Project, PullRequestLink
from tests.forge.rigs import ACCOUNT, WRITER
from tests.standins.github_world import SERVER

PROJECT = Project(ForgeKind.GITHUB, SERVER, "acme/shop")
PULL_REQUEST = PullRequestLink(PROJECT, 1)
_CART = "def total(items):\n    return sum(item.price for item in items)\n"


def put_shop_on(github):
    with github.stand_in.lock:
        roles = {ACCOUNT: "write", WRITER: "maintain"}
        github.stand_in.world.add_repository(PROJECT.path, roles).begin("A shop\n")
    github.push(PROJECT, "main", {"cart.py": _CART})
