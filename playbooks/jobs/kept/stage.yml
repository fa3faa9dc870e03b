---
# A turn that is resumed may have replaced the files already, so it needs what the earlier run has kept.
- name: Forget what an earlier job has kept
  ansible.builtin.file:
    path: "{{ noderoll_folder }}/kept"
    state: absent
  changed_when: false
  diff: false
  when: _rke2_rolling_restart_schedule.actions[rke2_rolling_restart_node] != 'resume'

- name: Make a folder that only root can read
  ansible.builtin.file:
    path: "{{ noderoll_folder }}"
    state: directory
    mode: "0700"
  check_mode: false
  changed_when: false
  diff: false
