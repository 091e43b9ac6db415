options=(--no-defaults --user=root --datadir=/data --innodb-log-file-size=16M)
[ -d /data/mysql ] || mariadb-install-db "${options[@]}" --force >/dev/null
exec /usr/sbin/mariadbd "${options[@]}" --socket=/tmp/socket --skip-grant-tables --skip-name-resolve
