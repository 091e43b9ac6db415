conda:
  tools: [bash, coreutils, grep, sed]
  python: [python=3.12]
# It must be the server's version: `--pip tigerbeetle==VERSION`.
pip: [tigerbeetle==0.16.78]
env:
  PYTHONUNBUFFERED: "1"
