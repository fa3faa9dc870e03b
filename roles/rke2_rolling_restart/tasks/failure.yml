---
- name: Note the failure, or find a way round it
  noderoll_roll:
    step: rescue
    task: "{{ ansible_failed_task.name | default('') or ansible_failed_task.action | default('a task') }}"
    hidden: "{{ ansible_failed_task.no_log | default(false) is truthy }}"
    queued: "{{ _rke2_rolling_restart_queued if _rke2_rolling_restart_stage is defined else [] }}"
  register: _rke2_rolling_restart_detour
