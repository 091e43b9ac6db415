import sys

sys.path.append("/servers")

import plumbing

from topo_workload import Set, run


class Elements(Set):
    errors = (plumbing.RefusedError,)
    concurrency, rate, timeout = 3, 20, 2

    def is_refusal(self, error):
        return isinstance(error, (plumbing.RefusedError, ConnectionRefusedError))

    def add(self, key, element):
        plumbing.call(self.node, "add", key, element)

    def read(self, key):
        return plumbing.call(self.node, "read", key)


run(Elements)
