# Written by topo. `docker build --platform linux/amd64 .` gives the config image's content.
FROM scratch
COPY docker-compose.yaml /docker-compose.yml
COPY docker-compose.yaml /docker-compose.yaml
COPY ["data", "/data"]
COPY ["debug", "/debug"]
COPY ["logs", "/logs"]
COPY ["scripts", "/scripts"]
