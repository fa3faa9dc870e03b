---
- name: Make a folder that only root can read
  ansible.builtin.file:
    path: "{{ noderoll_folder }}"
    state: directory
    mode: "0700"
  check_mode: false
  changed_when: false
  diff: false
