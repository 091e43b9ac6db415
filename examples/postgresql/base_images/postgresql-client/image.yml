conda: { tools: [bash, coreutils], python: [python=3.12] }
pip: [psycopg2-binary]
