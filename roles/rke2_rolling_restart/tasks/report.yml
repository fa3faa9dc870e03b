---
- name: Choose where the roll is closed
  noderoll_roll:
    step: choose_closing_server
  run_once: true
  register: _rke2_rolling_restart_closer

- name: Record how the roll ended, and show how each node fared
  noderoll:
    _work: close
    _role: "{{ _rke2_rolling_restart_call }}"
  vars:
    _rke2_rolling_restart_target: "{{ _rke2_rolling_restart_closer }}"
  run_once: true
  delegate_to: "{{ _rke2_rolling_restart_target.host }}"
  become: "{{ _rke2_rolling_restart_target.become }}"
  register: _rke2_rolling_restart_closed

- name: Keep the report for your own tasks
  ansible.builtin.set_fact:
    rke2_rolling_restart_report: "{{ _rke2_rolling_restart_closed.report }}"
  run_once: true

- name: Give the report to AWX
  ansible.builtin.set_stats:
    data:
      noderoll_report: "{{ _rke2_rolling_restart_closed.of_all_rounds }}"
    aggregate: false
  run_once: true

- name: Fail if the roll stopped
  ansible.builtin.fail:
    msg: "{{ _rke2_rolling_restart_closed.messages.get(inventory_hostname, _rke2_rolling_restart_closed.message) }}"
  when: _rke2_rolling_restart_closed.message is truthy
