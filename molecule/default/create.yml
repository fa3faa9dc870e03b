---
- name: Start the cluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the harness
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, harness, up, "{{ molecule_ephemeral_directory }}", '{"servers": 2, "agents": 1}']
      changed_when: true

    - name: Add its hosts to the inventory
      ansible.builtin.copy:
        src: "{{ molecule_ephemeral_directory }}/inventory.json"
        dest: "{{ molecule_ephemeral_directory }}/inventory/harness.json"
        mode: "0600"
