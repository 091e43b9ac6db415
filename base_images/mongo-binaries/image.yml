conda:
  tools: [bash, coreutils, grep, sed]
  # The last release on conda-forge that has a shell.
  shell:
    packages: [mongodb=5.3.2]
    programs: [mongo]
    without: ["lib/libboost_{graph,locale,log_setup,math,*serialization,unit_test,wave}*", "lib/libicu{io,test,tu}.*"]
  # A topology's `version` replaces this one.
  server:
    packages: [mongodb=8.0.23]
    programs: [mongod, mongos]
