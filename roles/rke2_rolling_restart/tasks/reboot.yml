---
# In check mode this restarts nothing, and still asks the local etcd about its peers.
- name: Check that etcd can spare this server
  noderoll:
    state: restarted
    _role: "{{ rke2_rolling_restart_host_call }}"
  become: "{{ rke2_rolling_restart_member.become }}"
  check_mode: true
  changed_when: false
  when: rke2_rolling_restart_roll.known[inventory_hostname].server

- name: Say what the reboot waits for
  ansible.builtin.debug:
    msg: "{{ rke2_rolling_restart_place.label }}, rebooting: waiting for {{ inventory_hostname }} to boot and accept logins"

- name: Reboot the host
  ansible.builtin.reboot:
    reboot_command: "{{ rke2_rolling_restart_reboot_command or omit }}"
    reboot_timeout: "{{ rke2_rolling_restart_member.reboot_timeout }}"
  become: "{{ rke2_rolling_restart_member.become }}"
  ignore_unreachable: true
  register: rke2_rolling_restart_rebooted

# Left as unreachable, the host would drop out before the roll has reported.
- name: Fail if the host could not be reached
  ansible.builtin.fail:
    msg: "{{ inventory_hostname }} is unreachable: {{ rke2_rolling_restart_rebooted.msg }}"
  when: rke2_rolling_restart_rebooted is unreachable
