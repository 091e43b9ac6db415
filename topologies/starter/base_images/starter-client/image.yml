conda: { tools: [bash, coreutils, grep, sed], python: [python=3.12] } # Add a driver under `pip`.
env: { PYTHONPATH: /scripts, PYTHONPYCACHEPREFIX: /tmp/bytecode, PYTHONUNBUFFERED: "1" }
