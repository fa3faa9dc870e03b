---
# These calls never fail by themselves. The bookkeeping reads their results, and stops the roll for all hosts.
- name: Inspect the host
  noderoll:
    state: inspected
    service: "{{ rke2_rolling_restart_service }}"
    data_dir: "{{ rke2_rolling_restart_data_dir }}"
    apiserver_port: "{{ rke2_rolling_restart_apiserver_port }}"
    _role: {}
  become: "{{ rke2_rolling_restart_member.become }}"
  register: rke2_rolling_restart_inspected
  failed_when: false

- name: See who takes part
  noderoll_roll:
    step: survey
  run_once: true
  register: rke2_rolling_restart_roll

- name: Inspect the hosts that serial brings later
  noderoll: &inspect_outsider
    state: inspected
    service: "{{ rke2_rolling_restart_outsider.service }}"
    data_dir: "{{ rke2_rolling_restart_outsider.data_dir }}"
    apiserver_port: "{{ rke2_rolling_restart_apiserver_port }}"
    _role: {}
  run_once: true
  delegate_to: "{{ rke2_rolling_restart_outsider.host | default(inventory_hostname) }}"
  become: "{{ rke2_rolling_restart_outsider.become | default(false) }}"
  loop: "{{ rke2_rolling_restart_roll.uninspected }}"
  loop_control:
    loop_var: rke2_rolling_restart_outsider
    label: "{{ rke2_rolling_restart_outsider.host }}"
  register: rke2_rolling_restart_later_hosts
  failed_when: false

- name: Look for a live server outside the roll
  noderoll: *inspect_outsider
  run_once: true
  delegate_to: "{{ rke2_rolling_restart_outsider.host | default(inventory_hostname) }}"
  become: "{{ rke2_rolling_restart_outsider.become | default(false) }}"
  loop: "{{ rke2_rolling_restart_roll.spares }}"
  loop_control:
    loop_var: rke2_rolling_restart_outsider
    index_var: rke2_rolling_restart_tries
    label: "{{ rke2_rolling_restart_outsider.host }}"
  # Within a loop, the registered variable holds the previous item's result.
  when: >-
    rke2_rolling_restart_tries == 0
    or not (rke2_rolling_restart_spare is skipped or rke2_rolling_restart_spare.api_ready | default(false))
  register: rke2_rolling_restart_spare
  failed_when: false
