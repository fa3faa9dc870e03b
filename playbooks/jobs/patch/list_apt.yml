---
- name: Ask apt what it would upgrade
  ansible.builtin.apt:
    upgrade: dist
  check_mode: true
  diff: false
  changed_when: false
  register: noderoll_rehearsal

- name: List apt's updates
  ansible.builtin.set_fact:
    noderoll_updates: "{{ noderoll_rehearsal.stdout | regex_findall('^Inst ([^ ]+) [^(]', multiline=true) }}"
