---
- name: Roll the cluster for one configuration
  hosts: rke2_cluster
  gather_facts: false
  roles:
    - role: rke2_rolling_restart
      rke2_rolling_restart_id: config-1
      rke2_rolling_restart_drain: true
