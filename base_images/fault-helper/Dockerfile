FROM debian:12-slim
RUN apt-get update \
  && apt-get install -y --no-install-recommends e2fsprogs iptables nftables python3 tcc \
  && rm -rf /var/lib/apt/lists
COPY agent /agent
RUN python3 -m compileall -q /agent
