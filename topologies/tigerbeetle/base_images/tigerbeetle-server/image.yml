conda:
  tools: [bash, coreutils, grep, sed]
binaries:
  tigerbeetle: >-
    TigerBeetle publishes it for x86_64 Linux at https://github.com/tigerbeetle/tigerbeetle/releases.
    Or use its image, with --image replica=ghcr.io/tigerbeetle/tigerbeetle:0.16.78
