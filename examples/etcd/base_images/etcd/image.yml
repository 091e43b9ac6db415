conda: [bash, coreutils, etcd]
