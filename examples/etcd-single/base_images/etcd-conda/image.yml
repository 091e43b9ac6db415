conda: [bash, etcd=3.4.16]
