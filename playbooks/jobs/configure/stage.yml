---
# A turn that is resumed may have replaced the file already, so it needs what the earlier run has kept.
- name: Forget what an earlier job has kept
  ansible.builtin.file:
    path: "{{ noderoll_kept }}"
    state: absent
  changed_when: false
  diff: false
  when: _rke2_rolling_restart_schedule.actions[rke2_rolling_restart_node] != 'resume'

- name: Make room for the way back
  ansible.builtin.import_tasks: ../kept/stage.yml
