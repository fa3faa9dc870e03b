---
- name: Prove the node and put it back in service
  noderoll:
    state: restored
    name: "{{ rke2_rolling_restart_node }}"
    restarted_at: "{{ rke2_rolling_restart_restarted.restarted_at | default(omit, true) }}"
    expect_reboot: "{{ rke2_rolling_restart_method == 'reboot' }}"
    _role: "{{ rke2_rolling_restart_node_call }}"
  vars:
    rke2_rolling_restart_api: "{{ rke2_rolling_restart_place.api }}"
  delegate_to: "{{ rke2_rolling_restart_api.host }}"
  become: "{{ rke2_rolling_restart_api.become }}"
  register: rke2_rolling_restart_restored

- name: Run your tasks after the restart
  ansible.builtin.include_tasks: "{{ rke2_rolling_restart_member.hooks.after_restart }}"
  when: rke2_rolling_restart_member.hooks.after_restart is truthy
