---
# The yardstick of the case `runs`: the least that a playbook can do on each host.
- name: Reach each host once
  hosts: rke2_cluster
  gather_facts: false
  tasks:
    - name: Ping
      ansible.builtin.ping:
