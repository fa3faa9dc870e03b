---
# Give the Node as -e node=NAME. It is emptied if it is up, and every job then passes it over.
- name: Take a node out of service for long
  # Not the cluster's group: Ansible passes over a play without hosts, and reports success.
  hosts: all:localhost
  gather_facts: false
  strategy: linear
  run_once: true
  tasks:
    - name: Park the node
      ansible.builtin.import_tasks: tasks/control.yml
      vars:
        noderoll_control_call:
          state: parked
          name: "{{ node | default('', true) }}"
