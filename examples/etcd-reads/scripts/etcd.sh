export ETCD_NAME={{ service.name }} ETCD_DATA_DIR=/data/etcd ETCD_SNAPSHOT_COUNT=1000
export ETCD_LISTEN_PEER_URLS=http://0.0.0.0:2380 ETCD_INITIAL_ADVERTISE_PEER_URLS=http://$ETCD_NAME:2380
export ETCD_LISTEN_CLIENT_URLS=http://0.0.0.0:2379 ETCD_ADVERTISE_CLIENT_URLS=http://$ETCD_NAME:2379
exec etcd --initial-cluster etcd1=http://etcd1:2380,etcd2=http://etcd2:2380,etcd3=http://etcd3:2380
