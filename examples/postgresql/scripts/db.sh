# The server will not run as root.
as_nobody=(chroot --userspec=65534:65534 /)
chown 65534 /data
if [ ! -d /data/db ]; then
  "${as_nobody[@]}" initdb --username=postgres --auth=trust /data/db >/dev/null
  echo "host all all all trust" >>/data/db/pg_hba.conf
fi
# Process ids repeat in a container, so a killed server's lock would look alive.
rm -f /data/db/postmaster.pid
exec "${as_nobody[@]}" postgres -D /data/db -h '*' -k '' -c log_min_messages=fatal -c deadlock_timeout=20ms
