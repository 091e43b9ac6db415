conda: { tools: [bash, coreutils], python: [python=3.13, pymongo=4.10] }
