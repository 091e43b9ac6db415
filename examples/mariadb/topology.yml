description: One MariaDB server, whose repeatable read loses updates
services:
  db: { image: mariadb, script: db.sh, port: 3306 }
  workload: { image: mariadb-client }
test_composer: [lists]
