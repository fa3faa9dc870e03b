---
- name: Give the cluster work
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start a budgeted workload, and watch its ready pods
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, harness, call, "{{ molecule_ephemeral_directory }}", "{{ item.key }}", "{{ item.value | to_json }}"]
      loop: "{{ calls | dict2items }}"
      vars:
        calls:
          workload: {name: web, replicas: 3, budget: {maxUnavailable: 1}}
          monitor.track: {selector: app=web}
      changed_when: true
