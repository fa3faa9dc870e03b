---
namespace: noderoll
name: k8s
version: 0.3.0
description: Rolling restarts of Kubernetes and RKE2 nodes that check, drain, restart and prove each one
readme: README.md
authors:
  - The noderoll maintainers
license:
  - Apache-2.0
tags: [infrastructure, linux, kubernetes, rke2, k3s]
# Galaxy requires an address here. scripts/dist-pack fills in NODEROLL_REPOSITORY.
repository: ""
# The build does not read .gitignore. The Cargo workspace stays in, for installs that have no binary.
build_ignore:
  # Every hidden file but .cargo.
  - .[!c]*
  - .c[!a]*
  - .cache
  - "*/__pycache__"
  - bench
  - dist
  - molecule
  - scripts
  - target
  - tests/ansible
  - tests/cluster
  - tests/harness
  - tests/lab
  - tests/mutants.py
  - Makefile
  - pyproject.toml
  - requirements-dev.txt
