conda: [bash, coreutils, python=3.12]
files:
  /servers: servers
