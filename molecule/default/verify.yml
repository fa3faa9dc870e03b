---
- name: Check the roll
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Ask the harness what it saw
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, harness, call, "{{ molecule_ephemeral_directory }}", "{{ item }}"]
      loop: [restarts, monitor.report]
      register: seen
      changed_when: false

    - name: Check that each node was restarted once, in order, drained and alone
      vars:
        restarts: "{{ seen.results[0].stdout | from_json | sort(attribute='at') }}"
        report: "{{ seen.results[1].stdout | from_json }}"
      ansible.builtin.assert:
        that:
          - restarts | map(attribute='node') | list == ['server-1', 'server-2', 'agent-1']
          - restarts | map(attribute='cordoned') is all
          - restarts | map(attribute='pods') | flatten == []
          - report.most_out == 1
          - report.lowest_ready['app=web'] == 2
          - report.cordoned + report.claimed == []
