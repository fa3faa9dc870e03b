---
- name: Hand the claims over to the next run
  noderoll:
    state: halted
    reason: "{{ rke2_rolling_restart_report.reason | truncate(500) }}"
    timeout: 30
    _role:
      on_controller: "{{ rke2_rolling_restart_api.on_controller }}"
      options: ["{{ rke2_rolling_restart_connection }}"]
  vars:
    rke2_rolling_restart_api: "{{ rke2_rolling_restart_report.api }}"
  run_once: true
  delegate_to: "{{ rke2_rolling_restart_api.host }}"
  become: "{{ rke2_rolling_restart_api.become }}"
  when: rke2_rolling_restart_report.has_claims
  register: rke2_rolling_restart_halted
  # The claims then expire instead. The roll's own failure is the one to report.
  ignore_errors: true

- name: Fail, since the roll stopped
  ansible.builtin.fail:
    msg: "{{ rke2_rolling_restart_report.summary }} The reason is under the table above."
