routes={% for peer in groups.nats %}nats://{{ peer.name }}:6222,{% endfor %}
exec /usr/sbin/nats-server --name {{ service.name }} --jetstream --store_dir /data \
  --cluster_name test --cluster nats://0.0.0.0:6222 --routes "${routes%,}"
