# Replace this with how your server starts. Each node gets its own copy, filled in.
peers={% for peer in groups.node %}{{ peer.name }}=http://{{ peer.name }}:2380,{% endfor %}
exec etcd --name {{ service.name }} --data-dir /data/etcd --initial-cluster "${peers%,}" \
  --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls http://{{ service.name }}:2380 \
  --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://{{ service.name }}:2379
