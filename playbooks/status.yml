---
# Changes nothing. See docs/steering.md.
- name: Show the cluster's rolls
  # Not the cluster's group: Ansible passes over a play without hosts, and reports success.
  hosts: all:localhost
  gather_facts: false
  strategy: linear
  run_once: true
  tasks:
    - name: Read the status
      ansible.builtin.import_tasks: tasks/control.yml
      vars:
        noderoll_control_call:
          state: status
