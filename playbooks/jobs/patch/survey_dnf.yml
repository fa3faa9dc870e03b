---
# The module's own rehearsal gives its packages only as sentences.
- name: Ask dnf what it would upgrade
  ansible.builtin.command:
    argv: [dnf, --assumeyes, --quiet, --refresh, --setopt=*.skip_if_unavailable=false, repoquery, --upgrades, --latest-limit=1, --queryformat, "%{name}\n"]
  check_mode: false
  changed_when: false
  timeout: 900
  register: noderoll_rehearsal

- name: List dnf's updates
  ansible.builtin.set_fact:
    noderoll_updates: "{{ noderoll_rehearsal.stdout.split() }}"
