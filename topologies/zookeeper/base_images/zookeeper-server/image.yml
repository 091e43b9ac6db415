# Debian 12 has ZooKeeper 3.8.0. Python and kazoo are for the probe that model traces use.
debian:
  [bash, coreutils, dash, default-jre-headless, libbyteman-java, libzookeeper-java, python3-kazoo]
env:
  JAVA_HOME: /usr/lib/jvm/default-java
