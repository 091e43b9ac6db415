conda: [bash, coreutils, etcd] # Replace etcd, or add your own build under `files`.
