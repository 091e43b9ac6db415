# `tools` and `shell` match mongo-binaries, so the two images share those layers.
conda:
  tools: [bash, coreutils, grep, sed]
  shell:
    packages: [mongodb=5.3.2]
    programs: [mongo]
    without: ["lib/libboost_{graph,locale,log_setup,math,*serialization,unit_test,wave}*", "lib/libicu{io,test,tu}.*"]
  python:
    packages: [python=3.12, pymongo]
    # The interpreter has its own copy of libpython.
    without: [lib/libpython3*]
env:
  PYTHONUNBUFFERED: "1"
