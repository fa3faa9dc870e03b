---
- name: Refresh apt's lists
  ansible.builtin.apt:
    update_cache: true
  check_mode: false
  changed_when: false

- name: List what is to be upgraded
  ansible.builtin.include_tasks: list_apt.yml
