#!/bin/bash
set -euo pipefail

# A model's trace holds threads for as long as it likes, and decides itself when a connection ends.
ticks=10
[[ ! -e /topo/patient ]] || ticks=2000

echo "{{ service.index }}" >/data/myid
cat >/tmp/zoo.cfg <<END
dataDir=/data
clientPort=2181
tickTime=500
initLimit=$((2 * ticks))
syncLimit=$ticks
maxSessionTimeout=60000
4lw.commands.whitelist=srvr
admin.enableServer=false
# A session then takes no transaction, so each zxid is one write, as in the models.
localSessionsEnabled=true
localSessionsUpgradingEnabled=true
# {% for server in groups.zk %}
server.{{ server.index }}={{ server.name }}:2888:3888
# {% endfor %}
END

# Apache's release, as in the official image, or else Debian's packages.
jars=(/apache-zookeeper-*/lib/*.jar /conf)
[[ -e ${jars[0]} ]] ||
  jars=(/usr/share/java/{zookeeper,zookeeper-jute,slf4j-api,slf4j-simple,metrics-core,snappy-java,commons-io,commons-cli,netty-all,netty-handler}.jar)

# A peer's name does not resolve while it is down, and Java would remember that for ten seconds.
echo networkaddress.cache.negative.ttl=0 >/tmp/dns.security
options=(-Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.security.properties=/tmp/dns.security)
options+=(-Dorg.slf4j.simpleLogger.showDateTime=true "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSS")
[[ -z ${TOPO_HOOK:-} ]] || options+=("-javaagent:${BYTEMAN_JAR:-/usr/share/java/byteman.jar}=script:/scripts/points.btm")

exec &>>/var/log/zk/zookeeper.log
echo "Starting ZooKeeper"
exec "${JAVA_HOME:+$JAVA_HOME/bin/}java" "${options[@]}" -cp "$(IFS=: && echo "${jars[*]}")" \
  org.apache.zookeeper.server.quorum.QuorumPeerMain /tmp/zoo.cfg
