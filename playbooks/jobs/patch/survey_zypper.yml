---
# Ansible itself has no module for zypper.
- name: Ask zypper what it would upgrade
  ansible.builtin.command:
    argv: [zypper, --non-interactive, --xmlout, "{{ item }}"]
  loop: [refresh, list-updates]
  check_mode: false
  changed_when: false
  timeout: 900
  register: noderoll_rehearsal

- name: List zypper's updates
  ansible.builtin.set_fact:
    noderoll_updates: "{{ noderoll_rehearsal.results[-1].stdout | regex_findall('<update (?:[^>]* )?name=.([^\"]+)') }}"
