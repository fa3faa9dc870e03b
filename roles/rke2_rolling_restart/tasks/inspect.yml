---
# No task with `_work` fails by itself. A problem is kept, later tasks then do nothing, and the report gives it once.
- name: Inspect the host
  noderoll:
    _work: inspect
    _role: "{{ _rke2_rolling_restart_call }}"
  vars:
    _rke2_rolling_restart_target: {kubeconfig: "", on_controller: false}
  become: "{{ rke2_rolling_restart_become }}"
  register: _rke2_rolling_restart_inspected

- name: Check the hosts and their task files
  noderoll_roll:
    step: check_hosts
  run_once: true
  register: _rke2_rolling_restart_others

- name: Inspect the hosts that serial brings later, and look for a live server
  noderoll:
    _work: inspect_other
    _role: "{{ _rke2_rolling_restart_call }}"
  run_once: true
  delegate_to: "{{ _rke2_rolling_restart_target.host | default(inventory_hostname) }}"
  become: "{{ _rke2_rolling_restart_target.become | default(false) }}"
  loop: "{{ _rke2_rolling_restart_others.targets }}"
  loop_control:
    loop_var: _rke2_rolling_restart_target
    label: "{{ _rke2_rolling_restart_target.host }}"
