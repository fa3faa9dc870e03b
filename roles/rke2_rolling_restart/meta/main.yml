---
galaxy_info:
  author: The noderoll maintainers
  description: Restart the nodes of an RKE2 or k3s cluster, safely and in order
  license: Apache-2.0
  min_ansible_version: "2.15"
allow_duplicates: true
dependencies: []
