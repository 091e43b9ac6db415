conda: [bash, mongodb=4.2.6]
