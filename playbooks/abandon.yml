---
# Lifts the cordons of a roll that has stopped, and proves nothing. With -e node=NAME, only that of one node.
- name: Give up an unfinished roll
  # Not the cluster's group: Ansible passes over a play without hosts, and reports success.
  hosts: all:localhost
  gather_facts: false
  strategy: linear
  run_once: true
  tasks:
    - name: Release its nodes
      ansible.builtin.import_tasks: tasks/control.yml
      vars:
        noderoll_control_call:
          state: released
          name: "{{ node | default('', true) }}"
