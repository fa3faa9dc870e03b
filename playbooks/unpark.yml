---
# Give the Node as -e node=NAME. Then run the jobs that it has missed.
- name: Put a parked node back in service
  # Not the cluster's group: Ansible passes over a play without hosts, and reports success.
  hosts: all:localhost
  gather_facts: false
  strategy: linear
  run_once: true
  tasks:
    - name: Unpark the node
      ansible.builtin.import_tasks: tasks/control.yml
      vars:
        noderoll_control_call:
          state: unparked
          name: "{{ node | default('', true) }}"
