exec mongod --{{ service.vars.role }} --replSet {{ service.replica_set }} --port 27017 --bind_ip_all \
  --dbpath /data --wiredTigerCacheSizeGB 0.25 --oplogSize 100 --quiet \
  --setParameter transactionLifetimeLimitSeconds=10
