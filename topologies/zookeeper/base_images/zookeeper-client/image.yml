conda:
  tools: [bash, coreutils, grep, sed]
  python: [python=3.12]
pip: [kazoo]
env:
  PYTHONUNBUFFERED: "1"
