"""Usage: probes.py roles | ready"""

import sys
import time
from contextlib import suppress

from redis import Redis, RedisError

NODES = ["redis1", "redis2", "redis3"]


def role_of(node: str) -> str:
    with suppress(RedisError), Redis(node, socket_timeout=0.5, retry=None) as server:
        return str(server.info("replication")["role"])
    return "unreachable"


def is_ready() -> bool:
    """There is one master, and every sentinel knows it, the replicas and the other sentinels."""
    with suppress(RedisError):
        views = [Redis(node, 26379, retry=None).sentinel_master("main") for node in NODES]
        masters = [node for node in NODES if role_of(node) == "master"]
        knows_all = all(view["num-slaves"] >= 2 <= view["num-other-sentinels"] for view in views)
        return len(masters) == 1 == len({view["ip"] for view in views}) and knows_all
    return False


while sys.argv[1] == "roles" or not is_ready():
    print("\n".join(f"{node} {role_of(node)}" for node in NODES), flush=True)
    time.sleep(0.3)
