debian: [bash, etcd-server]
