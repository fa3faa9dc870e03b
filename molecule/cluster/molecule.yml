---
# Five real nodes; see README.md. Each check runs the playbook itself, since most need a fault or a witness around it.
driver:
  name: default
platforms:
  - name: lab
prerun: false
scenario:
  test_sequence: [destroy, create, verify, destroy]
verifier:
  name: testinfra
  directory: checks
  options: {verbose: true, durations: "12", p: "no:cacheprovider"}
