---
# Each file sets noderoll_updates. Check mode refreshes the package lists too, or its plan would be out of date.
- name: Check that the package manager is known
  ansible.builtin.assert:
    that: noderoll_package_manager in ['apt', 'dnf', 'zypper']
    fail_msg: The host has neither apt, dnf nor zypper. Name one in ansible_package_use.
    quiet: true

- name: Look for updates
  ansible.builtin.include_tasks: "survey_{{ noderoll_package_manager }}.yml"

- name: Note them
  noderoll_job:
    step: note_updates
    packages: "{{ noderoll_updates | reject('match', noderoll_own_pattern) | unique | list }}"
