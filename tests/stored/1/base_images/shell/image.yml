conda: [bash, coreutils, grep, sed]
