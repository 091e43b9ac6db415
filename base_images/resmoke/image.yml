# The workload image when --mongo-repo is given. topo adds the checkout and the user's `mongo`.
conda:
  tools: [bash, coreutils, grep, sed]
  # --mongo-bin replaces this.
  shell:
    packages: [mongodb=5.3.2]
    programs: [mongo]
    without: ["lib/libboost_{graph,locale,log_setup,math,*serialization,unit_test,wave}*", "lib/libicu{io,test,tu}.*"]
  python: [python=3.13]
# What resmoke imports. Each gets the version in the checkout's poetry.lock.
pip:
  - boto3
  - distro
  - evergreen-py
  - gitpython
  - googleapis-common-protos
  - jira
  - opentelemetry-exporter-otlp-proto-grpc
  - opentelemetry-sdk
  - packaging
  - pkce
  - psutil
  - pydantic
  - pygithub
  - pymongo
  - pyyaml
  - requests-oauthlib
  - retry
  - shrub-py
  - structlog
  - tenacity
  - typer
env:
  GIT_PYTHON_REFRESH: quiet  # resmoke imports GitPython, and the image has no git
  OTEL_SDK_DISABLED: "true"  # its telemetry is on by default
  PYTHONUNBUFFERED: "1"
