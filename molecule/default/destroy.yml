---
- name: Stop the cluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the harness
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, harness, down, "{{ molecule_ephemeral_directory }}"]
      changed_when: true
