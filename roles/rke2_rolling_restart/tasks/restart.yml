---
- name: Run your tasks before the restart
  ansible.builtin.include_tasks: "{{ rke2_rolling_restart_member.hooks.before_restart }}"
  when: rke2_rolling_restart_member.hooks.before_restart is truthy

- name: Restart the service
  noderoll:
    state: restarted
    restart_command: "{{ rke2_rolling_restart_restart_command or omit }}"
    _role: "{{ rke2_rolling_restart_host_call }}"
  become: "{{ rke2_rolling_restart_member.become }}"
  when: rke2_rolling_restart_method != 'reboot'
  register: rke2_rolling_restart_restarted

- name: Reboot instead
  ansible.builtin.include_tasks: reboot.yml
  when: rke2_rolling_restart_method == 'reboot'
