import socket

from topo_workload import Set, run


class Store(Set):
    rate = 50

    def open(self):
        self.server = socket.create_connection((self.node, 7000)).makefile("rw", 1)

    def ask(self, *words):
        print(*words, file=self.server, flush=True)
        if not (answer := self.server.readline()):
            raise ConnectionResetError
        return answer.split()

    add = read = ask


run(Store)
