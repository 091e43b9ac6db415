conda: [bash, coreutils, grep, python=3.12]
files:
  /lab.py: lab.py
  /store.py: store.py
