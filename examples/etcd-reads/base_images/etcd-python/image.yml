conda: { tools: [bash, coreutils], python: [python=3.12] }
