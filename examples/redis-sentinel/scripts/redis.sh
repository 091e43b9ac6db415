# Both programs rewrite their files, and so remember a failover when they start again.
cd /data
if [ ! -e sentinel.conf ]; then
  master={{ groups.redis[0].name }}
  printf '%s\n' "protected-mode no" "appendonly yes" "repl-diskless-sync-delay 0" >redis.conf
  [ {{ service.name }} = $master ] || echo "replicaof $master 6379" >>redis.conf
  printf '%s\n' "sentinel resolve-hostnames yes" "sentinel monitor main $master 6379 2" \
    "sentinel down-after-milliseconds main 1000" "sentinel failover-timeout main 3000" >sentinel.conf
fi
redis-server redis.conf &
redis-server sentinel.conf --sentinel &
wait -n
