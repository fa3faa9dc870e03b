---
# Ansible runs looped includes in the order in which it first meets them, and `throttle` makes the hosts answer in the
# play's order. stages.py relies on both.
- name: Take one turn after another
  throttle: 1
  block:
    - name: Queue the turns
      ansible.builtin.include_tasks: "{{ _rke2_rolling_restart_stage.file }}"
      loop: "{{ _rke2_rolling_restart_schedule.stages.get(inventory_hostname, []) }}"
      loop_control:
        loop_var: _rke2_rolling_restart_stage
        label: "{{ _rke2_rolling_restart_stage.name }}"
