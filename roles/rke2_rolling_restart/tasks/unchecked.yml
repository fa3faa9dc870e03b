---
# For skip_checks: [api]. Nothing can be asked of the cluster until its nodes are restarted.
- name: Run your tasks before the drain
  ansible.builtin.include_tasks: "{{ rke2_rolling_restart_member.hooks.before_drain }}"
  when: rke2_rolling_restart_member.hooks.before_drain is truthy

- name: Restart the node
  ansible.builtin.import_tasks: restart.yml
