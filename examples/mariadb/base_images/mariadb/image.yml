debian: [bash, coreutils, dash, grep, hostname, mariadb-server-core, sed]
