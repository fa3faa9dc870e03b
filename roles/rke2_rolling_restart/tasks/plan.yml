---
- name: Line up the nodes
  noderoll_roll:
    step: line_up
  run_once: true
  register: rke2_rolling_restart_roll

# One call, unless hosts have options of their own.
- name: Plan the roll
  noderoll:
    state: planned
    nodes: "{{ rke2_rolling_restart_roll.nodes }}"
    _role:
      on_controller: "{{ rke2_rolling_restart_api.on_controller }}"
      diagnostics_dir: "{{ rke2_rolling_restart_diagnostics_dir }}"
      options:
        - "{{ rke2_rolling_restart_plan_call.options }}"
        - "{{ rke2_rolling_restart_connection }}"
  vars:
    rke2_rolling_restart_api: "{{ rke2_rolling_restart_roll.api_hosts | first | default({}) }}"
  run_once: true
  delegate_to: "{{ rke2_rolling_restart_api.host | default(inventory_hostname) }}"
  become: "{{ rke2_rolling_restart_api.become | default(false) }}"
  loop: "{{ rke2_rolling_restart_roll.plan_calls }}"
  loop_control:
    loop_var: rke2_rolling_restart_plan_call
    label: "{{ rke2_rolling_restart_plan_call.for | length }} nodes"
  register: rke2_rolling_restart_planned
  failed_when: false

- name: Show the plan
  noderoll_roll:
    step: schedule
  run_once: true
  register: rke2_rolling_restart_roll
