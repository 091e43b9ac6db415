conda: [bash, coreutils, etcd]
files:
  /usr/local/bin/: client.sh
  /opt/antithesis/test/v1: ../../test_composer
