conda: [bash, coreutils, etcd]
files:
  /usr/local/bin: bin
  /opt/antithesis/test/v1: ../../test_composer
