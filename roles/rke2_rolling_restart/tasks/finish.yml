---
- name: Show how each node fared
  noderoll_roll:
    step: report
  run_once: true
  register: rke2_rolling_restart_report

- name: Stop
  when: rke2_rolling_restart_report.stopped
  ansible.builtin.include_tasks: stop.yml
