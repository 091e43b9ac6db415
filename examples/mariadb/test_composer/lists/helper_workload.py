"""Appends to lists in transactions, at the level that MariaDB calls repeatable read."""

import os

import pymysql

from topo_workload import ListAppend, run

RECORD_CHANGED, DEADLOCK = 1020, 1213


class MariaDB(ListAppend):
    options = {"consistency": "snapshot-isolation"}
    errors = (pymysql.Error,)

    def open(self) -> None:
        self.connection = pymysql.connect(host=self.node, user="root")
        self.cursor = self.connection.cursor()
        self.cursor.execute("set session transaction isolation level repeatable read")
        setting = os.environ.get("SNAPSHOT_ISOLATION", "OFF")
        self.cursor.execute("set session innodb_snapshot_isolation = %s", [setting])

    def close(self) -> None:
        self.connection.close()

    def prepare(self) -> None:
        self.cursor.execute("create database if not exists t")
        self.cursor.execute("create table if not exists t.lists (id int key, elements text)")

    def is_refusal(self, error: Exception) -> bool:
        return error.args[:1] in [(RECORD_CHANGED,), (DEADLOCK,)]

    def begin(self) -> None:
        self.connection.begin()

    def commit(self) -> None:
        self.connection.commit()

    def rollback(self) -> None:
        self.connection.rollback()

    def append(self, key: int, element: int) -> None:
        self.cursor.execute(
            "insert into t.lists values (%s, %s) "
            "on duplicate key update elements = concat(elements, ' ', %s)",
            [key, element, element],
        )

    def read(self, key: int) -> list[str]:
        self.cursor.execute("select elements from t.lists where id = %s", [key])
        row = self.cursor.fetchone()
        return str(row[0]).split() if row else []


run(MariaDB)
