---
# The two stages of a rollback take the place of the stage in which the turn has stopped.
- name: Queue the rollback
  noderoll_roll:
    step: queue_rollback
  register: _rke2_rolling_restart_rollback

- name: Find out how far the turn got
  ansible.builtin.include_tasks: steps.yml
  vars:
    _rke2_rolling_restart_stage: "{{ _rke2_rolling_restart_rollback.stages[0] }}"
    _rke2_rolling_restart_steps: "{{ _rke2_rolling_restart_stage.steps[inventory_hostname] }}"

- name: Undo it, and bring the node back
  ansible.builtin.include_tasks: hook.yml
  vars:
    _rke2_rolling_restart_stage: "{{ _rke2_rolling_restart_rollback.stages[1] }}"
    _rke2_rolling_restart_steps: "{{ _rke2_rolling_restart_stage.steps[inventory_hostname] }}"
