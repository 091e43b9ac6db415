# `tools` and `shell` match mongo-binaries, so the two images share those layers.
conda:
  tools: [bash, coreutils, grep, sed]
  shell:
    packages: [mongodb=5.3.2]
    programs: [mongo]
  python: [python=3.12, pymongo]
env:
  PYTHONUNBUFFERED: "1"
