description: One PostgreSQL 12.3 server, whose serializable level is not
services:
  db: { image: postgresql-12, script: db.sh, healthcheck: [pg_isready, --host=localhost] }
  workload: { image: postgresql-client }
test_composer: [lists]
